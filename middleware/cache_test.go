package middleware_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// counters returns a read-only and a writing tool that say how often either has run.
func counters() []handlers.Definition {
	type in struct {
		N int `json:"n" default:"1"`
	}
	var runs atomic.Int32
	count := func(_ context.Context, in in) (string, error) {
		if n := runs.Add(1); in.N < 0 {
			return "", handlers.Failf("run %d.", n)
		}
		return fmt.Sprintf("run %d.", runs.Load()), nil
	}
	return []handlers.Definition{
		handlers.Tool[in, string]{Name: "look", Annotations: protocol.ToolAnnotations{ReadOnly: true}, Func: count},
		handlers.Tool[in, string]{Name: "write", Func: count},
	}
}

func TestCacheIsPerCaller(t *testing.T) {
	cache := middleware.NewCache(middleware.CacheOptions{TTL: time.Hour})
	scribble := func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			result, err := next.ServeMCP(ctx, req)
			if call, ok := result.(*protocol.CallToolResult); ok {
				call.Content[0].Text += "!"
			}
			return result, err
		})
	}
	hideOnRequest := func(_ context.Context, req *pipeline.Request) (pipeline.View, error) {
		return func(pipeline.Target) bool { return req.Header().Get("Hide") == "" }, nil
	}
	// The cache stands before auth and the filter, and must still honour both.
	f := serve(t, scribble, cache.Middleware, auth, middleware.Filter(hideOnRequest))
	f.MustAdd(counters()...)
	user := bearer("user")
	f.Call("look", nil, user...).Want(200, `"run 1.!"`)
	f.Call("look", object{"n": "1"}, user...).Want(200, `"run 1.!"`)
	f.Call("look", object{"n": 2}, user...).Want(200, "run 2.")
	f.Call("look", nil, bearer("other")...).Want(200, "run 3.")
	f.Call("look", nil, bearer("refreshed")...).Want(200, "run 4.") // other scopes
	f.Call("look", nil).Want(401)
	f.Call("look", nil, append(user, "Hide", "yes")...).Want(200, "unknown tool")
	f.Call("write", nil, user...).Want(200, "run 5.")
	f.Call("write", nil, user...).Want(200, "run 6.")
	f.Call("look", object{"n": -1}, user...).Want(200, "run 7.")
	f.Call("look", object{"n": -1}, user...).Want(200, "run 8.")
	cache.Clear()
	f.Call("look", nil, user...).Want(200, "run 9.")
}

func TestCacheAndAnonymousCallers(t *testing.T) {
	f := serve(t, middleware.NewCache(middleware.CacheOptions{TTL: time.Hour}).Middleware)
	f.MustAdd(counters()...)
	f.Call("look", nil).Want(200, "run 1.")
	f.Call("look", nil).Want(200, "run 2.")

	byLanguage := func(req *pipeline.Request) string { return req.Header().Get("Accept-Language") }
	f = serve(t, middleware.NewCache(middleware.CacheOptions{TTL: time.Hour, Vary: byLanguage}).Middleware)
	f.MustAdd(counters()...)
	f.Call("look", nil, "Accept-Language", "de").Want(200, "run 1.")
	f.Call("look", nil, "Accept-Language", "fr").Want(200, "run 2.")
	f.Call("look", nil, "Accept-Language", "de").Want(200, "run 1.")
	f.read("notes://a/all").Want(200, "notes of a")
	f.read("notes://b/all").Want(200, "notes of b")
}

func TestCacheHitsPassEveryGuard(t *testing.T) {
	var closed atomic.Bool
	guard := middleware.When(func(*pipeline.Request) bool { return closed.Load() }, middleware.RequireScopes("none"))
	byOrg := middleware.VerifierFunc(func(_ context.Context, token string) (*pipeline.Caller, error) {
		return &pipeline.Caller{Subject: "u1", Claims: map[string]any{"org": token, "jti": pipeline.NewID()}}, nil
	})
	f := serve(t, middleware.NewCache(middleware.CacheOptions{TTL: time.Hour}).Middleware, middleware.Auth(middleware.AuthOptions{Verifier: byOrg}))
	f.MustAdd(handlers.Group{Use: []pipeline.Middleware{guard}, Items: counters()})
	f.Call("look", nil, bearer("a")...).Want(200, "run 1.")
	f.Call("look", nil, bearer("a")...).Want(200, "run 1.")
	f.Call("look", nil, bearer("b")...).Want(200, "run 2.")
	for _, want := range []string{"run 3.", "run 4."} {
		session := append(bearer("a"), protocol.HeaderSession, f.Post(initialize, bearer("a")...).Header.Get(protocol.HeaderSession))
		f.Post(callOf("look"), session...).Want(200, want)
		f.Post(callOf("look"), session...).Want(200, want)
	}
	closed.Store(true)
	f.Call("look", nil, bearer("a")...).Want(403)
}

func TestAnnouncingDropsCachedReads(t *testing.T) {
	var reads atomic.Int32
	f := serve(t, auth, middleware.NewCache(middleware.CacheOptions{TTL: time.Hour}).Middleware)
	f.MustAdd(handlers.Resource[string]{URI: "count://it", Func: func(context.Context) (string, error) { return fmt.Sprint("read ", reads.Add(1)), nil }})
	for _, want := range []string{"read 1", "read 2"} {
		f.read("count://it", bearer("user")...).Want(200, want)
		f.read("count://it", bearer("user")...).Want(200, want)
		if err := f.Announce(t.Context(), "count://it"); err != nil {
			t.Fatal(err)
		}
	}
}
