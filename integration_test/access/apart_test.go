package access_test

import (
	"context"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

func replacing(old, with string) pipeline.Middleware {
	return middleware.Redact(func(_ *pipeline.Request, text string) string { return strings.ReplaceAll(text, old, with) })
}

var signing = around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
	req.SetResultMeta("signed", true)
	return next.ServeMCP(ctx, req)
})

func TestAMountedServerChangesOnlyItsOwnItems(t *testing.T) {
	described := func(name string, tags ...string) handlers.Definition {
		tool := says(name, "secret", tags...)
		tool.Description = name + " is secret"
		return tool
	}
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		outer := newServer(t, middleware.Filter(middleware.HideTags("hidden")), replacing(" is ", " was "))
		inner, sibling := newServer(t, replacing("secret", "x"), signing), newServer(t)
		outer.MustAdd(described("own"))
		inner.MustAdd(described("a"), described("secret_b", "hidden"), fixed("in://a"))
		sibling.MustAdd(described("c"))
		sibling.Mount("", handlers.Dynamic{Resources: func(context.Context) ([]handlers.Definition, error) {
			return []handlers.Definition{handlers.Resource[string]{URI: "late://a", Func: func(context.Context) (string, error) { return "secret", nil }}}, nil
		}})
		sibling.Use(passThrough) // so that a read goes through inner first
		outer.Mount("in_", inner)
		outer.Mount("sib_", sibling)

		c := mcptest.Connect(t, outer, mcptest.Options{Version: v})
		var listed []string
		for tool, err := range c.Tools(t.Context()) {
			if err != nil {
				t.Fatal(err)
			}
			listed = append(listed, tool.Name+": "+tool.Description)
		}
		equal(t, listed, []string{"own: own was secret", "in_a: a was x", "sib_c: c was secret"})
		has(t, reply(t.Context(), c.Client, protocol.MethodListTools, nil), "!signed")
		has(t, call(t, c, "in_a", nil), `"text":"x"`, "signed")
		has(t, read(t, c, "late://a"), `"text":"secret"`, "!signed")
	})
}

func TestAMountedServerChangesOnlyItsOwnNotifications(t *testing.T) {
	outer, inner := newServer(t), newServer(t, replacing("secret", "x"))
	outer.MustAdd(fixed("out://secret"))
	inner.MustAdd(fixed("in://secret"))
	outer.Mount("in_", inner)
	heard := make(chan string, 10)
	c := connect(t, outer, client.Options{Version: protocol.V20251125, Transport: pipeline.TransportMemory,
		OnNotification: func(n client.Notification) {
			if strings.Contains(string(n.Params), "://") {
				heard <- string(n.Params)
			}
		}})
	has(t, reply(t.Context(), c, protocol.MethodSetLevel, object{"level": "info"}), "<nil>")
	for _, uri := range []string{"in://secret", "out://secret"} {
		has(t, reply(t.Context(), c, protocol.MethodSubscribe, object{"uri": uri}), "<nil>")
	}
	audience := pipeline.Audience{Session: outer.Connections()[0].ID()}
	message := protocol.LogParams{Level: protocol.LevelError, Data: "log://secret"}
	inner.Log(audience, message)
	has(t, <-heard, "log://x")
	_ = inner.Announce(t.Context(), "in://secret")
	has(t, <-heard, "in://x")
	_ = outer.Announce(t.Context(), "out://secret")
	has(t, <-heard, "out://secret")
	outer.Log(audience, message)
	has(t, <-heard, "log://secret")
}

func TestMetadataOfAMountedServersListStaysThere(t *testing.T) {
	outer := newServer(t, around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		req.Metadata().Set("from", "outer")
		return next.ServeMCP(ctx, req)
	}))
	seen := make(chan string, 10)
	for _, name := range []string{"first", "second"} {
		outer.Mount(name, newServer(t, middleware.ForMethods(around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
			seen <- req.Metadata().Get("from")
			req.Metadata().Set("from", name)
			return next.ServeMCP(ctx, req)
		}), protocol.MethodListTools)))
	}
	toolNames(t, mcptest.Connect(t, outer))
	equal(t, []string{<-seen, <-seen}, []string{"outer", "outer"})
}
