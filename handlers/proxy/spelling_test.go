package proxy_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers/proxy"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

func TestNoOtherSpellingOfAHiddenURIGoesUpstream(t *testing.T) {
	answersEveryRead := scripted(t, func(_ *http.Request, method, _ string) string {
		switch method {
		case protocol.MethodListResources:
			return `"result":{"resources":[{"name":"keys","uri":"db://keys"},{"name":"root","uri":"user://root"}]}`
		case protocol.MethodListTemplates:
			return `"result":{"resourceTemplates":[{"name":"note","uriTemplate":"notes://of/{tenant}/{id}"},{"name":"box","uriTemplate":"box://{tenant}/"},` +
				`{"name":"user","uriTemplate":"user://{name}"}]}`
		}
		return `"result":{"contents":[{"uri":"any://thing","text":"read"}]}`
	})
	srv := gateway(t, "", proxy.New(answersEveryRead))
	srv.Use(
		middleware.Filter(middleware.Confine("tenant", func(*pipeline.Request) string { return "acme" })),
		middleware.Filter(func(context.Context, *pipeline.Request) (pipeline.View, error) {
			return func(t pipeline.Target) bool { return t.URI != "db://keys" && t.Name != "user://root" }, nil
		}),
	)
	c := dial(t, serve(t, srv), client.Options{})
	hidden := []string{"db://KEYS", "notes://OF/globex/1", "box://globex", "user://root", "user://r%6Fot"}
	for _, uri := range []string{"db://keys", "notes://of/globex/1", "box://globex/"} {
		hidden = append(hidden, uri, uri+"/", uri+"?", uri+"?a=1", uri+"#a", uri+"/?a#b")
	}
	for _, uri := range hidden {
		if _, err := c.ReadResource(t.Context(), uri); !errors.Is(err, protocol.ErrResourceNotFound) {
			t.Errorf("%s gave %v", uri, err)
		}
	}
	for _, uri := range []string{"notes://of/acme/1", "db://keystone", "user://ada", "db://other?a=1#b"} {
		wants(t, "read")(client.Read[string](t.Context(), c, uri))
	}
}
