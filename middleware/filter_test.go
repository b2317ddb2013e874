package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/wiretest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

func viewOf(view pipeline.View) pipeline.Filter {
	return func(context.Context, *pipeline.Request) (pipeline.View, error) { return view, nil }
}

func TestViewsNeverMix(t *testing.T) {
	f := serve(t, auth, middleware.Filter(middleware.TagNeedsRole("admin", "admin"), viewOf(nil)))
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() { f.Do("tools/list", nil, bearer("admin")...).Want(200, "wipe", `"cacheScope":"private"`) })
		callers.Go(func() { f.Do("tools/list", nil, bearer("user")...).Want(200, "whoami").Lacks("wipe") })
	}
	callers.Wait()
	f.Call("wipes", nil, bearer("admin")...).Want(200, "did you mean")
	f.Call("wipes", nil, bearer("user")...).Want(200, "unknown tool").Lacks("did you mean")
}

func TestFaultyFilterFailsTheRequest(t *testing.T) {
	for name, filter := range map[string]pipeline.Filter{
		"error": func(context.Context, *pipeline.Request) (pipeline.View, error) {
			return nil, errors.New("flags are down")
		},
		"panic": func(context.Context, *pipeline.Request) (pipeline.View, error) { panic("flags are down") },
		"panic at the last item": viewOf(func(t pipeline.Target) bool {
			if t.Name == "wipe" {
				panic("flags are down")
			}
			return true
		}),
	} {
		t.Run(name, func(t *testing.T) {
			f := serve(t, middleware.Filter(middleware.LogDecisions(name, filter)))
			status, message := 200, "internal error"
			if name == "error" {
				status, message = 503, "try again"
			}
			f.Do("server/discover", nil).Want(200, "capabilities")
			f.Do("tools/list", nil).Want(status, message).Lacks("whoami")
			f.Call("wipe", nil).Want(status, message).Lacks("flags")
			wantText(t, f.log.String(), "flags are down")
		})
	}
}

func TestCallCostIgnoresCatalogSize(t *testing.T) {
	var setups, verdicts atomic.Int32
	f := serve(t, middleware.Filter(func(context.Context, *pipeline.Request) (pipeline.View, error) {
		setups.Add(1)
		return func(pipeline.Target) bool { return verdicts.Add(1) > 0 }, nil
	}))
	f.Call("whoami", nil).Want(200, "anonymous")
	few := verdicts.Swap(0)
	for i := range 10_000 {
		f.MustAdd(tool(fmt.Sprint("filler", i), whoami))
	}
	f.Call("whoami", nil).Want(200, "anonymous")
	if setups.Load() != 2 || verdicts.Load() != few {
		t.Errorf("%d set-ups for 2 calls; %d verdicts among many tools, %d among few", setups.Load(), verdicts.Load(), few)
	}
}

func TestConfine(t *testing.T) {
	f := serve(t, auth, middleware.Filter(middleware.Confine("tenant", middleware.ByTenant)))
	f.MustAdd(notes("search://notes{?tenant}"))
	user := bearer("user")
	f.Do("resources/templates/list", nil, user...).Want(200, "notes://{tenant}/all", "search://")
	for _, uri := range []string{"notes://acme/all", "notes://%61cme/all", "search://notes?tenant=acme"} {
		f.read(uri, user...).Want(200, "notes of acme")
	}
	for _, uri := range []string{"notes://globex/all", "notes://ACME/all", "notes://acme%2F..%2Fglobex/all", "search://notes",
		"search://notes?tenant=", "search://notes?tenant=acme&tenant=globex"} {
		f.read(uri, user...).Want(200, "resource not found").Lacks("notes of")
	}
	f.Do("completion/complete", object{"ref": object{"type": "ref/resource", "uri": "notes://{tenant}/all"},
		"argument": object{"name": "tenant", "value": ""}}, user...).Want(200, `"values":["acme"]`, `"total":1`)
}

func TestHiddenTemplateDoesNotFallThrough(t *testing.T) {
	f := serve(t, middleware.Filter(middleware.HideTags("admin")))
	f.MustAdd(notes("docs://{+tenant}"), notes("docs://private/{tenant}", "admin"))
	f.read("docs://public/a").Want(200, "notes of public/a")
	for _, uri := range []string{"docs://private/a", "docs://%70rivate/a"} {
		f.read(uri).Want(200, "resource not found")
	}
}

func TestLogDecisions(t *testing.T) {
	f := serve(t, middleware.Filter(middleware.LogDecisions("no admin", middleware.HideTags("admin"))))
	f.Do("tools/list", nil).Want(200)
	wantText(t, f.log.String(), `"level":"debug"`, `"filter":"no admin","kind":"tool","item":"wipe","visible":false`, `"item":"open","visible":true`)
}

func TestFilterCache(t *testing.T) {
	var runs atomic.Int32
	var cache *middleware.FilterCache
	cache = middleware.NewFilterCache(func(ctx context.Context, req *pipeline.Request) (pipeline.View, error) {
		runs.Add(1)
		if req.Header().Get("Race") != "" {
			cache.Invalidate()
		}
		return middleware.TagNeedsRole("admin", "admin")(ctx, req)
	}, middleware.ByCaller, time.Hour, 2)
	f := serve(t, auth, middleware.Filter(cache.Filter))
	call := func(token, reply string, total int32, headers ...string) {
		t.Helper()
		if f.Call("wipe", nil, append(bearer(token), headers...)...).Want(200, reply); runs.Load() != total {
			t.Fatalf("the filter has run %d times, want %d", runs.Load(), total)
		}
	}
	call("admin", "you are", 1)
	call("user", "unknown tool", 2)
	call("admin", "you are", 2)
	call("other", "unknown tool", 3) // pushes user out
	call("user", "unknown tool", 4)
	cache.Invalidate((&pipeline.Caller{Subject: "u1", Tenant: "acme"}).Key())
	call("user", "unknown tool", 5, "Race", "yes") // invalidated while it was computed
	call("user", "unknown tool", 6)
	call("user", "unknown tool", 6)
}

func TestFilterOnAnItemStillGuardsIt(t *testing.T) {
	hide := middleware.Filter(middleware.HideTags("own", "tagged"))
	f := serve(t, middleware.ForTags(hide, "tagged"), middleware.ForTags(middleware.RequireScopes("x"), "tagged"))
	f.MustAdd(notes("tagged://{tenant}", "tagged"),
		handlers.Group{Tags: []string{"own"}, Use: []pipeline.Middleware{hide, middleware.Confirm}, Items: []handlers.Definition{notes("own://{tenant}"), tool("own", whoami)}})
	f.read("own://a").Want(200, "resource not found")
	f.read("tagged://a").Want(200, "resource not found")
	f.Call("own", nil).Want(200, "unknown tool")
	wantText(t, f.log.String(), "cannot hide it from lists")
}

func TestFilterCacheBoundsTheRequestsThatViewsKeep(t *testing.T) {
	requests := make(chan weak.Pointer[pipeline.Request], 20)
	cache := middleware.NewFilterCache(func(_ context.Context, req *pipeline.Request) (pipeline.View, error) {
		requests <- weak.Make(req)
		return func(pipeline.Target) bool { return req.Header().Get("User") != "" }, nil
	}, func(req *pipeline.Request) string { return req.Header().Get("User") }, time.Hour, 100)
	f := serve(t, middleware.Filter(cache.Filter))
	large := wiretest.Object{"_meta": wiretest.Object{"padding": strings.Repeat("x", 500<<10)}}
	for i := range cap(requests) {
		f.Do(protocol.MethodListTools, large, "User", strconv.Itoa(i)).Want(200)
	}
	close(requests)
	runtime.GC()
	kept := 0
	for request := range requests {
		if request.Value() != nil {
			kept++
		}
	}
	if kept == 0 || kept > 5 { // three fit, and the last ones may still be in use
		t.Errorf("%d requests of 500 KiB are kept", kept)
	}
	runtime.KeepAlive(cache)
}
