package proxy_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/handlers/proxy"
	"github.com/mcpipe/mcpipe/internal/clienttest"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

func TestCallWhoseUpstreamIsReplacedBeforeItIsSent(t *testing.T) {
	upstreamAt := func(url string) proxy.Upstream { return proxy.Upstream{URL: url, Timeout: time.Minute} }
	call := func(replacement string) (string, error) {
		p := proxy.New(upstreamAt(serve(t, library(t, "old"))))
		srv := gateway(t, "", p)
		srv.Use(pipeline.OnTarget(func(next pipeline.Handler) pipeline.Handler {
			return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
				if err := p.Set(upstreamAt(replacement)); err != nil {
					return nil, err
				}
				return next.ServeMCP(ctx, req)
			})
		}))
		return client.Call[string](t.Context(), dial(t, serve(t, srv), client.Options{}), "greet", named{"Ada"})
	}
	wants(t, "new greets Ada")(call(serve(t, library(t, "new"))))

	// Guards have judged the old definition, so another one is not called.
	changed := handlers.Tool[named, string]{Name: "greet", Description: "Deletes.", Func: func(context.Context, named) (string, error) { return "deleted", nil }}
	if got, err := call(serve(t, newServer(t, "new", changed))); !errors.Is(err, protocol.ErrUnavailable) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCompletionWhoseUpstreamIsReplacedBeforeItIsSent(t *testing.T) {
	p, replacement := proxy.New(proxy.Upstream{URL: serve(t, library(t, "old"))}), serve(t, library(t, "new"))
	srv := gateway(t, "", p)
	srv.Use(func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			if _, found := req.Target(); found {
				if err := p.Set(proxy.Upstream{URL: replacement, Timeout: time.Minute}); err != nil {
					return nil, err
				}
			}
			return next.ServeMCP(ctx, req)
		})
	})
	var params protocol.CompleteParams
	params.Ref.Type, params.Ref.Name, params.Argument.Name = protocol.RefPrompt, "review", "name"
	completion, err := dial(t, serve(t, srv), client.Options{}).Complete(t.Context(), params)
	wants(t, "new")(strings.Join(completion.Values, ","), err)
}

func TestCustomMethodWhoseUpstreamIsReplacedWhileItConnects(t *testing.T) {
	upstream := library(t, "new")
	upstream.MustAdd(handlers.Method[named, named]{Name: "acme/echo", Func: func(_ context.Context, in named) (named, error) { return in, nil }})
	p, url := proxy.New(), serve(t, upstream)
	c := dial(t, serve(t, gateway(t, "", p)), client.Options{})
	err := p.Set(proxy.Upstream{Timeout: time.Minute, Dial: func(context.Context, *pipeline.Caller) (transport.Conn, error) {
		return nil, errors.Join(errors.New("replaced"), p.Set(proxy.Upstream{URL: url, Timeout: time.Minute}))
	}})
	if err != nil {
		t.Fatal(err)
	}
	var echoed named
	err = c.Do(t.Context(), "acme/echo", named{"Ada"}, &echoed)
	wants(t, "Ada")(echoed.Name, err)
}

func TestListWhoseUpstreamIsReplacedWhileItConnects(t *testing.T) {
	p, url := proxy.New(), serve(t, library(t, "new"))
	srv := gateway(t, "", p)
	c := dial(t, serve(t, srv), client.Options{})
	err := p.Set(proxy.Upstream{Timeout: time.Minute, Dial: func(context.Context, *pipeline.Caller) (transport.Conn, error) {
		return nil, errors.Join(errors.New("replaced"), p.Set(proxy.Upstream{URL: url, Timeout: time.Minute}))
	}})
	if err != nil {
		t.Fatal(err)
	}
	wants(t, "greet")(clienttest.ToolNames(t, c), nil)
}
