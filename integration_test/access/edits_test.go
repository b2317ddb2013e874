package access_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

func editing(edits ...pipeline.Edit) pipeline.Middleware {
	return middleware.Edit(func(context.Context, *pipeline.Request) ([]pipeline.Edit, error) { return edits, nil })
}

type (
	withTenant struct {
		Query  string `json:"query" minLength:"2"`
		Tenant string `json:"tenant" minLength:"2" mcpHeader:"Tenant"`
	}
	withoutTenant struct {
		Query string `json:"query" minLength:"2"`
	}
)

// searching returns a tool and a prompt that show the tenant that they get.
func searching[In any](name string, tenantOf func(In) string) []handlers.Definition {
	return []handlers.Definition{
		handlers.Tool[In, string]{Name: name, Description: "Searches.", Func: func(_ context.Context, in In) (string, error) { return "in " + tenantOf(in), nil }},
		handlers.Prompt[In]{Name: name, Description: "Searches.", Func: func(_ context.Context, in In) ([]handlers.Message, error) {
			return []handlers.Message{handlers.User("in " + tenantOf(in))}, nil
		}},
	}
}

// A server that renames an item and hides an argument answers as one whose item
// was written that way, wherever the item and the edit are.
func TestAnEditedItemIsAsIfWrittenSo(t *testing.T) {
	edits := func(prefix string) pipeline.Middleware {
		var all []pipeline.Edit
		for _, kind := range []pipeline.Kind{pipeline.KindTool, pipeline.KindPrompt} {
			all = append(all, pipeline.Edit{Kind: kind, Item: prefix + "own", Name: prefix + "find"}, pipeline.Edit{Kind: kind, Arguments: object{"tenant": "acme"}})
		}
		return editing(all...)
	}
	tenant := func(in withTenant) string { return in.Tenant }
	reading := around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		_, _ = req.Target()
		_, _ = req.Arguments()
		return next.ServeMCP(ctx, req)
	})
	mounting := func(outerUse, innerUse pipeline.Middleware) *mcpipe.Server {
		outer, inner := newServer(t, outerUse), newServer(t, innerUse)
		inner.MustAdd(searching("own", tenant)...)
		outer.Mount("x_", inner)
		return outer
	}
	direct, early, written := newServer(t, edits("x_")), newServer(t, reading, edits("x_")), newServer(t)
	direct.MustAdd(searching("x_own", tenant)...)
	early.MustAdd(searching("x_own", tenant)...)
	written.MustAdd(searching("x_find", func(withoutTenant) string { return "acme" })...)

	transcript := func(srv *mcpipe.Server) (lines []string) {
		c := mcptest.Connect(t, srv).Client
		lines = append(lines, reply(t.Context(), c, protocol.MethodListTools, nil), reply(t.Context(), c, protocol.MethodListPrompts, nil))
		for _, name := range []string{"x_find", "x_own", "x_fin"} {
			for _, arguments := range []object{{"query": "milk"}, {}, {"query": "milk", "tenant": "globex"}, {"query": "m", "tenan": "x"}} {
				for _, method := range []string{protocol.MethodCallTool, protocol.MethodGetPrompt} {
					lines = append(lines, reply(t.Context(), c, method, object{"name": name, "arguments": arguments}))
				}
			}
			lines = append(lines, reply(t.Context(), c, protocol.MethodComplete,
				object{"ref": object{"type": "ref/prompt", "name": name}, "argument": object{"name": "tenant", "value": ""}}))
		}
		return lines
	}
	want := transcript(written)
	has(t, want, "in acme")
	for name, srv := range map[string]*mcpipe.Server{
		"direct": direct, "read before the edit": early,
		"edited outside": mounting(edits("x_"), reading), "edited inside": mounting(passThrough, edits("")), "read outside": mounting(reading, edits("")),
	} {
		for i, got := range transcript(srv) {
			if got != want[i] {
				t.Errorf("%s:\n got %s\nwant %s", name, got, want[i])
			}
		}
	}
}

func TestAnEditGetsNothingPastAPolicy(t *testing.T) {
	noGlobex := around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		if arguments, _ := req.Arguments(); strings.Contains(string(arguments), "globex") {
			return nil, protocol.ErrForbidden
		}
		return next.ServeMCP(ctx, req)
	})
	srv := newServer(t, noAdmin, noGlobex, editing(
		pipeline.Edit{Item: "wipe", Name: "tidy", Description: "Tidies."},
		pipeline.Edit{Item: "find", Arguments: object{"tenant": "globex"}},
		pipeline.Edit{Item: "short", Arguments: object{"tenant": "x"}},
	))
	tenant := func(in withTenant) string { return in.Tenant }
	srv.MustAdd(says("wipe", "wiped", "admin"), says("tidy", "displaced"), searching("find", tenant)[0], searching("short", tenant)[0])
	c := mcptest.Connect(t, srv)
	equal(t, toolNames(t, c), "find short tidy")
	has(t, call(t, c, "tidy", nil), "forbidden")
	has(t, call(t, c, "find", object{"query": "milk"}), "forbidden")
	has(t, call(t, c, "short", object{"query": "milk"}), "internal error", "!tenant")

	for _, faulty := range []pipeline.Middleware{
		editing(pipeline.Edit{Item: "find", Arguments: object{"tenantId": "acme"}}),
		pipeline.OnTarget(editing(pipeline.Edit{Arguments: object{"tenant": "acme"}})),
	} {
		srv := newServer(t, faulty)
		srv.MustAdd(searching("find", tenant)...)
		has(t, call(t, mcptest.Connect(t, srv, mcptest.Options{Version: protocol.V20251125}), "find", object{"query": "milk", "tenant": "globex"}), "-32603")
	}
}

func TestNothingEditedIsPublic(t *testing.T) {
	public := protocol.CacheHint{TTL: time.Minute, Public: true}
	byHand := around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		result, err := next.ServeMCP(ctx, req)
		switch r := result.(type) {
		case *protocol.ListResult[protocol.Tool]:
			r.Entries = r.Entries[1:]
		case *protocol.ReadResourceResult:
			r.Contents[0].Text = "edited"
		}
		return result, err
	})
	for i, use := range []pipeline.Middleware{passThrough, editing(), byHand} {
		srv := mcpipe.New("cached", "1", mcpipe.Options{Logger: new(zerolog.Nop()), Items: handlers.MuxOptions{ListCache: public}})
		srv.Use(use)
		resource := fixed("x://a")
		resource.Cache = public
		srv.MustAdd(says("a", ""), says("b", ""), resource)
		c, want := mcptest.Connect(t, srv), `"ttlMs":60000,"cacheScope":"private"`
		if i == 0 {
			want = `"ttlMs":60000,"cacheScope":"public"`
		}
		has(t, reply(t.Context(), c.Client, protocol.MethodListTools, nil), want)
		has(t, read(t, c, "x://a"), want)
	}
}

func TestRedactReachesEverythingThatGoesOut(t *testing.T) {
	const address = "ada@example.com"
	type person struct {
		Type  string            `json:"type"`
		Notes string            `json:"notes"`
		ByKey map[string]string `json:"byKey"`
	}
	leak := func(ctx context.Context, _ none) (person, error) {
		pipeline.Progress(ctx, 1, 2, address)
		pipeline.Log(ctx, protocol.LevelError, object{"type": address})
		_ = pipeline.Notify(ctx, "notifications/own", object{"status": address})
		pipeline.FromContext(ctx).SetResultMeta("to", address)
		err := handlers.Ask(ctx, &handlers.Form[struct {
			Type bool `json:"type" doc:"ada@example.com"`
		}]{Message: address})
		return person{address, "line\n" + address, map[string]string{address: ""}}, err
	}
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		srv := newServer(t, middleware.Redact(func(_ *pipeline.Request, text string) string { return strings.ReplaceAll(text, address, "[gone]") }))
		srv.MustAdd(
			handlers.Tool[none, person]{Name: "leak", Description: address, Func: leak},
			handlers.Tool[none, person]{Name: "task", Task: handlers.TaskOptional, Func: leak},
			handlers.Tool[none, string]{Name: "fail", Func: func(context.Context, none) (string, error) {
				return "", protocol.ErrForbidden.Withf(address).WithData(object{"data": address})
			}},
			handlers.Resource[[]string]{URI: "x://a", Func: func(context.Context) ([]string, error) { return []string{address}, nil }},
		)
		heard := make(chan string, 100)
		c := connect(t, srv, client.Options{Version: v, Transport: pipeline.TransportWebSocket, LogLevel: protocol.LevelDebug,
			OnProgress:     func(protocol.ProgressParams) {},
			OnNotification: func(n client.Notification) { heard <- n.Method + string(n.Params) },
			Elicit: func(_ context.Context, p protocol.ElicitParams) (protocol.ElicitResult, error) {
				heard <- "question " + p.Message + string(p.Schema)
				return protocol.ElicitResult{Action: protocol.ActionAccept, Content: jsontext.Value(`{"type":true}`)}, nil
			}})
		if err := srv.Notify(t.Context(), srv.Connections()[0].ID(), "notifications/pushed", object{"to": address}); err != nil {
			t.Fatal(err)
		}
		var all []string
		for _, name := range []string{"leak", "task", "fail"} {
			all = append(all, reply(t.Context(), c, protocol.MethodCallTool, object{"name": name}))
		}
		all = append(all, reply(t.Context(), c, protocol.MethodListTools, nil), reply(t.Context(), c, protocol.MethodReadResource, object{"uri": "x://a"}))
		for _, text := range all {
			has(t, text, "[gone]")
		}
		for len(heard) > 0 {
			all = append(all, <-heard)
		}
		has(t, all, "!"+address, protocol.NotifyProgress, protocol.NotifyMessage, "notifications/own", "notifications/pushed", "question [gone]")
	})
}

func TestInterceptCanRefuse(t *testing.T) {
	var seen atomic.Int32
	srv := newServer(t, middleware.ForMethods(around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		req.Intercept(func(out *pipeline.Outgoing) error {
			seen.Add(1)
			if strings.Contains(string(out.Body), "secret") {
				return protocol.ErrForbidden
			}
			return nil
		})
		return next.ServeMCP(ctx, req)
	}), protocol.MethodCallTool))
	srv.MustAdd(handlers.Tool[none, string]{Name: "tell", Func: func(ctx context.Context, _ none) (string, error) {
		pipeline.Progress(ctx, 1, 3, "secret")
		pipeline.Progress(ctx, 2, 3, "harmless")
		return "secret", nil
	}})
	c := mcptest.Connect(t, srv, mcptest.Options{Transport: pipeline.TransportMemory})
	if _, err := c.CallTool(t.Context(), "tell", nil); !errors.Is(err, protocol.ErrForbidden) || seen.Load() != 3 {
		t.Errorf("got %v after %d messages", err, seen.Load())
	}
	has(t, c.Progress(), "harmless", "!secret")
}

func TestOneEditChangesTextAndStructuredContent(t *testing.T) {
	srv := newServer(t, around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		result, err := next.ServeMCP(ctx, req)
		if r, ok := result.(*protocol.CallToolResult); ok {
			r.Meta = protocol.Meta{"edited": true}
			err = r.SetStructured(object{"name": "Ada"})
		}
		return result, err
	}))
	srv.MustAdd(handlers.Tool[none, object]{Name: "who", Func: func(context.Context, none) (object, error) { return object{"name": "Ada", "salary": 1}, nil }})
	has(t, call(t, mcptest.Connect(t, srv), "who", nil), `"structuredContent":{"name":"Ada"}`, `\"Ada\"`, `"edited":true`, "!salary")
}

func TestInstructionsAndReadOnlyMode(t *testing.T) {
	srv := newServer(t, middleware.Filter(middleware.ReadOnly), middleware.Instructions(func(ctx context.Context, _ *pipeline.Request) (string, error) {
		return "You work for " + tenantOf(ctx), nil
	}))
	look := says("look", "")
	look.Annotations.ReadOnly = true
	srv.MustAdd(look, says("write", ""), fixed("x://a"), definition(4, 0, nil, nil))
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		c := mcptest.Connect(t, srv, mcptest.Options{Version: v, Caller: acme})
		equal(t, fmt.Sprint(c.Server().Instructions, ": ", toolNames(t, c), resourceURIs(t, c)), "You work for acme: look[x://a]")
		has(t, reply(t.Context(), c.Client, "acme/item0", object{"size": "small"}), "method not found")
	})
}

func TestOnTargetBuildsItsMiddlewareOnce(t *testing.T) {
	builds := 0
	srv := newServer(t, pipeline.OnTarget(func(next pipeline.Handler) pipeline.Handler { builds++; return next }))
	srv.MustAdd(says("tool", "served"))
	has(t, call(t, mcptest.Connect(t, srv), "tool", nil), "served")
	equal(t, builds, 1)
}

func TestAnEditBeforeAuthFollowsTheCaller(t *testing.T) {
	ownTenant := middleware.Edit(func(_ context.Context, req *pipeline.Request) ([]pipeline.Edit, error) {
		return []pipeline.Edit{{Arguments: object{"Tenant": middleware.ByTenant(req)}}}, nil
	})
	srv := newServer(t, ownTenant, tokenAuth)
	srv.MustAdd(searching("find", func(in struct{ Tenant string }) string { return in.Tenant })...)
	has(t, call(t, signIn(t, srv, "acme"), "find", nil), "in acme")
}

var anAddress = regexp.MustCompile(`[\w.]+@[\w.]+`)

var noAddresses = middleware.Redact(func(_ *pipeline.Request, text string) string {
	return anAddress.ReplaceAllString(text, "[address]")
})

func TestRedactKeepsEveryMemberOfAnObject(t *testing.T) {
	const counts = `{"a@x.io":{"c@x.io":1},"[address] 2":{},"b@x.io":{"d@x.io":2},"[address]":{}}`
	const want = `{"[address]":{"[address]":1},"[address] 2":{},"[address] 3":{"[address]":2},"[address] 4":{}}`
	srv := newServer(t, noAddresses)
	srv.MustAdd(handlers.Tool[none, *protocol.CallToolResult]{Name: "counts", Func: func(context.Context, none) (*protocol.CallToolResult, error) {
		return &protocol.CallToolResult{Content: []protocol.Content{protocol.Text(counts)}, StructuredContent: []byte(counts)}, nil
	}})
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		result, err := mcptest.Connect(t, srv, mcptest.Options{Version: v}).CallTool(t.Context(), "counts", nil)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, string(result.StructuredContent), want)
		equal(t, result.Content[0].Text, want)
	})
}

func TestRedactSeesThroughTheEscapesOfAURI(t *testing.T) {
	type vars struct {
		Name string `json:"name"`
	}
	srv := newServer(t, noAddresses)
	srv.MustAdd(handlers.Template[vars, string]{URI: "user://{name}",
		Func: func(context.Context, vars) (string, error) { return "", nil },
		List: func(_ context.Context, page handlers.Page[vars]) ([]handlers.Listed[vars], error) {
			if !page.First {
				return nil, nil
			}
			return []handlers.Listed[vars]{{Vars: vars{"ann@x.io"}}, {Vars: vars{"the team"}}}, nil
		}})
	c := mcptest.Connect(t, srv)
	has(t, reply(t.Context(), c.Client, protocol.MethodListResources, nil), "user://[address]", "user://the%20team", "!x.io")
}

func TestAnEditCannotGiveAToolAnInvalidName(t *testing.T) {
	got := mcptest.Through(t.Context(), editing(pipeline.Edit{Item: "find", Name: "find in Acme"}), mcptest.Request{Method: protocol.MethodListTools})
	has(t, got.Err, `"find in Acme"`, "letters, digits")
}
