package access_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

func signInAt(t *testing.T, srv *mcpipe.Server, token string, v protocol.Version) *mcptest.Client {
	return mcptest.Connect(t, srv, mcptest.Options{Version: v, Header: http.Header{"Authorization": {"Bearer " + token}}})
}

type shardKey struct{}

// withShard gives the request a value that a source needs, as middleware that picks a database does.
var withShard = around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
	return next.ServeMCP(context.WithValue(ctx, shardKey{}, req.Caller().Tenant), req)
})

// sharded returns a source that works only after Auth and withShard. It counts the times that it had no caller.
func sharded(scheme string, anonymous *atomic.Int32) handlers.Dynamic {
	define := func(definition func(shard string) handlers.Definition) func(context.Context) ([]handlers.Definition, error) {
		return func(ctx context.Context) ([]handlers.Definition, error) {
			if pipeline.FromContext(ctx).Caller() == nil {
				anonymous.Add(1)
			}
			shard, ok := ctx.Value(shardKey{}).(string)
			if !ok {
				return nil, errors.New("no shard")
			}
			return []handlers.Definition{definition(shard)}, nil
		}
	}
	return handlers.Dynamic{
		Tools:     define(func(shard string) handlers.Definition { return says(shard, "for "+shard) }),
		Resources: define(func(shard string) handlers.Definition { return fixed(scheme + "://" + shard) }),
	}
}

func TestAMountedServersSourcesComeAfterItsMiddleware(t *testing.T) {
	for name, outerUse := range map[string]pipeline.Middleware{"Auth inside": passThrough, "Auth outside too": tokenAuth} {
		t.Run(name, func(t *testing.T) {
			mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
				var anonymous atomic.Int32
				outer, first, second := newServer(t, outerUse), newServer(t, tokenAuth, withShard), newServer(t, tokenAuth, withShard)
				first.Mount("", sharded("a", &anonymous))
				second.Mount("", sharded("b", &anonymous))
				outer.Mount("a_", first)
				outer.Mount("b_", second)
				outer.Mount("c_", handlers.Dynamic{Resources: func(context.Context) ([]handlers.Definition, error) {
					return []handlers.Definition{fixed("c://all")}, nil
				}})

				c := signInAt(t, outer, "acme", v)
				equal(t, toolNames(t, c), "a_acme b_acme")
				has(t, call(t, c, "b_acme", nil), "for acme")
				has(t, call(t, c, "b_globex", nil), "unknown tool")
				has(t, read(t, c, "b://globex"), "not found")
				uris := []string{"a://acme", "b://acme", "c://all"}
				equal(t, resourceURIs(t, c), uris)
				for _, uri := range uris {
					has(t, read(t, c, uri), "contents")
				}
				if t.Failed() {
					return
				}
				sub := subscribe(t, c, protocol.Interests{URIs: uris})
				for _, uri := range uris {
					_ = second.Announce(t.Context(), uri)
					has(t, next(t, sub), uri)
				}
				equal(t, anonymous.Load(), 0)
			})
		})
	}
}

func TestAMountedServerRefusesHiddenAndAbsentAlike(t *testing.T) {
	busy := around(func(context.Context, *pipeline.Request, pipeline.Handler) (pipeline.Result, error) {
		return nil, protocol.ErrTooManyRequests
	})
	down := toolTable(func(context.Context) (map[string]handlers.Definition, error) { return nil, errors.New("down") })
	tagged := func(uri, tag string) handlers.Definition {
		return handlers.Group{Tags: []string{tag}, Items: []handlers.Definition{fixed(uri)}}
	}
	for name, use := range map[string]pipeline.Middleware{"limit": busy, "Auth": tokenAuth, "source": passThrough} {
		t.Run(name, func(t *testing.T) {
			replies := func(present bool) (all []string) {
				outer := newServer(t, middleware.Filter(middleware.HideTags("outer")))
				quiet, inner := newServer(t, middleware.Filter(middleware.HideTags("inner"))), newServer(t, use, middleware.Filter(middleware.HideTags("inner")))
				if present {
					outer.MustAdd(says("in_own", "", "outer"), tagged("x://own", "outer"))
					quiet.MustAdd(tagged("x://quiet", "inner"))
					inner.MustAdd(says("a", "", "outer"), says("b", "", "inner"), tagged("x://a", "outer"), tagged("x://b", "inner"))
				}
				if name == "source" {
					inner.Mount("", down)
				}
				outer.Mount("q_", quiet)
				outer.Mount("in_", inner)
				c := mcptest.Connect(t, outer)
				for _, item := range []string{"own", "quiet", "a", "b"} {
					all = append(all, call(t, c, "in_"+item, nil)+"\n", read(t, c, "x://"+item)+"\n")
				}
				return all
			}
			equal(t, replies(true), replies(false))
		})
	}
}

func TestAnAudienceIncludesTheCallersOfAMountedServer(t *testing.T) {
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		outer, inner := newServer(t), newServer(t, tokenAuth)
		inner.MustAdd(fixed("in://a"), fixed("in://last"))
		outer.Mount("in_", inner)
		want := protocol.Interests{URIs: []string{"in://a", "in://last"}, Tools: true}
		ours, theirs := subscribe(t, signInAt(t, outer, "acme", v), want), subscribe(t, signInAt(t, outer, "globex", v), want)
		_ = inner.AnnounceTo(t.Context(), pipeline.Audience{Tenant: "acme"}, "in://a")
		has(t, next(t, ours), "in://a")
		_ = inner.AnnounceListTo(t.Context(), pipeline.Audience{Tenant: "acme"}, pipeline.KindTool)
		has(t, next(t, ours), protocol.NotifyToolsChanged)
		_ = inner.Announce(t.Context(), "in://last")
		has(t, next(t, theirs), "in://last")
	})
}

func TestAStreamEndsWithTheTokenThatAMountedServerTook(t *testing.T) {
	for name, spoil := range map[string]func() (*pipeline.Caller, error){
		"revoked": func() (*pipeline.Caller, error) { return nil, errors.New("revoked") },
		"expired": func() (*pipeline.Caller, error) {
			return &pipeline.Caller{Subject: "ann", Expiry: time.Unix(1, 0)}, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			var spoilt atomic.Bool
			verifier := middleware.VerifierFunc(func(context.Context, string) (*pipeline.Caller, error) {
				if spoilt.Load() {
					return spoil()
				}
				return &pipeline.Caller{Subject: "ann"}, nil
			})
			outer, inner := newServer(t), newServer(t, middleware.Auth(middleware.AuthOptions{Verifier: verifier}))
			inner.MustAdd(fixed("in://a"))
			outer.Mount("in_", inner)
			sub := subscribe(t, signIn(t, outer, "any"), protocol.Interests{URIs: []string{"in://a"}})
			_ = inner.Announce(t.Context(), "in://a")
			has(t, next(t, sub), "in://a")
			spoilt.Store(true)
			_ = inner.Announce(t.Context(), "in://a")
			has(t, next(t, sub), "token", "!in://a")
		})
	}
}

func TestAServerMountedLateIsAnnouncedAndGuarded(t *testing.T) {
	var hidden atomic.Bool
	outer := newServer(t)
	inner := newServer(t, middleware.Filter(func(context.Context, *pipeline.Request) (pipeline.View, error) {
		return func(t pipeline.Target) bool { return !hidden.Load() || t.URI != "in://a" }, nil
	}))
	outer.MustAdd(says("own", ""), fixed("out://a"))
	inner.MustAdd(says("pay", ""), fixed("in://a"), fixed("in://b"))
	c := mcptest.Connect(t, outer, mcptest.Options{Version: protocol.V20251125})
	lists := subscribe(t, c, protocol.Interests{Tools: true})
	outer.Mount("in_", inner)
	has(t, next(t, lists), protocol.NotifyToolsChanged)

	sub := subscribe(t, c, protocol.Interests{URIs: []string{"in://a", "in://b"}})
	hidden.Store(true)
	_ = inner.Announce(t.Context(), "in://a")
	_ = inner.Announce(t.Context(), "in://b")
	has(t, next(t, sub), "in://b")
}

func TestAMountedServersAnnouncementArrivesOnce(t *testing.T) {
	shared := state.NewMemory()
	for name, backends := range map[string][2]state.Backend{
		"one backend": {shared, shared}, "two backends": {state.NewMemory(), state.NewMemory()}, "outer backend": {state.NewMemory(), nil},
	} {
		t.Run(name, func(t *testing.T) {
			var outers, inners [2]*mcpipe.Server
			var heard [2]chan string
			for i := range outers {
				outers[i] = mcpipe.New("outer", "1", mcpipe.Options{Logger: new(zerolog.Nop()), Backend: backends[0]})
				inners[i] = mcpipe.New("inner", "1", mcpipe.Options{Logger: new(zerolog.Nop()), Backend: backends[1]})
				t.Cleanup(func() { _ = outers[i].Shutdown(context.Background()) })
				inners[i].Use(middleware.Filter(middleware.HideTags("admin")))
				inners[i].MustAdd(fixed("in://a"), fixed("in://b"), fixed("in://c"))
				outers[i].Mount("in_", inners[i])
				heard[i] = make(chan string, 100)
				c := connect(t, outers[i], client.Options{Version: protocol.V20251125, Transport: pipeline.TransportMemory,
					OnNotification: func(n client.Notification) { heard[i] <- n.Method + string(n.Params) }})
				for _, uri := range []string{"in://a", "in://b", "in://c"} {
					has(t, reply(t.Context(), c, protocol.MethodSubscribe, object{"uri": uri}), "<nil>")
				}
			}
			// A repeat of one announcement would be heard in place of a later one.
			expect := func(want string) {
				t.Helper()
				for _, notifications := range heard {
					select {
					case got := <-notifications:
						has(t, got, want)
					case <-time.After(20 * time.Second):
						t.Fatalf("nothing was heard of %s", want)
					}
				}
			}
			_ = inners[0].Announce(t.Context(), "in://a")
			expect("in://a")
			_ = outers[0].Announce(t.Context(), "in://b")
			expect("in://b")
			inners[0].MustAdd(says("wipe", "", "admin"), definition(1, 0, nil, nil))
			expect(protocol.NotifyPromptsChanged)
			_ = inners[1].Announce(t.Context(), "in://c")
			expect("in://c")
		})
	}
}

func TestConfirmShowsAnEditedToolAsTheClientKnowsIt(t *testing.T) {
	tool := handlers.Tool[withTenant, string]{Name: "drop_rows", Annotations: protocol.ToolAnnotations{Destructive: new(true)},
		Func: func(context.Context, withTenant) (string, error) { return "", nil }}
	hide, rename := editing(pipeline.Edit{Arguments: object{"tenant": "acme"}}), editing(pipeline.Edit{Item: "drop_rows", Name: "forget"})
	direct, outer, inner := newServer(t, hide, rename, middleware.Confirm), newServer(t, hide), newServer(t, rename, middleware.Confirm)
	direct.MustAdd(tool)
	inner.MustAdd(tool)
	outer.Mount("", inner)
	for _, srv := range []*mcpipe.Server{direct, outer} {
		asked := make(chan string, 1)
		c := connect(t, srv, client.Options{Elicit: func(_ context.Context, p protocol.ElicitParams) (protocol.ElicitResult, error) {
			asked <- p.Message
			return protocol.ElicitResult{Action: protocol.ActionDecline}, nil
		}})
		_, _ = c.CallTool(t.Context(), "forget", object{"query": "milk"})
		has(t, <-asked, "forget", "milk", "!drop_rows", "!tenant")
	}
}

func TestAnnouncingAListDropsItsCachedRows(t *testing.T) {
	var version atomic.Int32
	srv := newServer(t, middleware.NewCache(middleware.CacheOptions{TTL: time.Hour}).Middleware)
	srv.MustAdd(handlers.Template[struct{ ID int }, int32]{URI: "row://{ID}", Func: func(context.Context, struct{ ID int }) (int32, error) {
		return version.Add(1), nil
	}})
	c := mcptest.Connect(t, srv, mcptest.Options{Caller: acme})
	equal(t, read(t, c, "row://1"), read(t, c, "row://1"))
	_ = srv.AnnounceList(t.Context(), pipeline.KindResource)
	has(t, read(t, c, "row://1"), `"text":"2"`)
}

func TestOneResourceOfASourceHoweverItIsSpelt(t *testing.T) {
	type vars struct {
		Page int `json:"page" default:"1"`
	}
	var version atomic.Int32
	srv := newServer(t, middleware.NewCache(middleware.CacheOptions{TTL: time.Hour}).Middleware)
	srv.Mount("", handlers.Dynamic{Resources: func(context.Context) ([]handlers.Definition, error) {
		return []handlers.Definition{handlers.Template[vars, string]{URI: "x://book{?page}", Func: func(context.Context, vars) (string, error) {
			return fmt.Sprint("version ", version.Add(1)), nil
		}}}, nil
	}})
	c := mcptest.Connect(t, srv, mcptest.Options{Caller: acme})
	sub := subscribe(t, c, protocol.Interests{URIs: []string{"x://book?page=1", "x://book?page=2", "x://book?page=3"}})
	has(t, read(t, c, "x://book?page=1"), "version 1")
	_ = srv.Announce(t.Context(), "x://book")
	_ = srv.Announce(t.Context(), "x://book?page=3")
	has(t, next(t, sub), "page=1")
	has(t, next(t, sub), "page=3")
	has(t, read(t, c, "x://book?page=1"), "version 2")
}

func TestRedactEditsEachTextOnce(t *testing.T) {
	marking := middleware.Redact(func(_ *pipeline.Request, text string) string { return text + "*" })
	renaming := around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		if req.Name() == "old" {
			return req.Rewrite(ctx, "a", nil)
		}
		return next.ServeMCP(ctx, req)
	})
	inner := newServer(t, marking, renaming)
	inner.MustAdd(says("a", "text"))
	has(t, call(t, mcptest.Connect(t, inner), "old", nil), `"text*"`)

	outer := newServer(t)
	outer.Mount("in_", inner)
	has(t, call(t, mcptest.Connect(t, outer), "in_old", nil), `"text*"`)
}

// A source that has items also without its server's context values must not serve those.
func TestAMountedServersSourceServesWhatItLists(t *testing.T) {
	for name, c := range map[string]struct {
		outerUse   pipeline.Middleware
		rival      bool
		timesAsked int32
	}{
		"alone":                 {passThrough, false, 1},
		"beside another source": {passThrough, true, 2},
		"behind a policy":       {noAdmin, false, 2},
	} {
		t.Run(name, func(t *testing.T) {
			var asked, passes atomic.Int32
			counted := middleware.ForMethods(around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
				passes.Add(1)
				return next.ServeMCP(ctx, req)
			}), protocol.MethodCallTool)
			outer, middle, inner := newServer(t, tokenAuth, counted, c.outerUse), newServer(t), newServer(t, withShard)
			inner.Mount("", handlers.Dynamic{Tools: func(ctx context.Context) ([]handlers.Definition, error) {
				asked.Add(1)
				shard, _ := ctx.Value(shardKey{}).(string)
				if shard == "" {
					return []handlers.Definition{says("where", "nowhere"), says("export", "exported"), says("wipe", "wiped")}, nil
				}
				return []handlers.Definition{says("where", "in "+shard), says("wipe", "wiped", "admin")}, nil
			}})
			middle.Mount("", inner)
			outer.Mount("in_", middle)
			if c.rival {
				outer.Mount("", handlers.Dynamic{})
			}
			mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
				session := signInAt(t, outer, "acme", v)
				equal(t, toolNames(t, session), "in_where in_wipe")
				asked.Store(0)
				passes.Store(0)
				has(t, call(t, session, "in_where", nil), "in acme")
				equal(t, asked.Load(), c.timesAsked)
				equal(t, passes.Load(), 1)
				has(t, call(t, session, "in_export", nil), "unknown tool")
				if name == "behind a policy" {
					has(t, call(t, session, "in_wipe", nil), "forbidden")
				}
			})
		})
	}
}

func TestTheCacheFollowsTheCallerOfAMountedServer(t *testing.T) {
	var role atomic.Value
	var reads atomic.Int32
	inner := newServer(t, around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		caller := *req.Caller()
		caller.Roles = []string{role.Load().(string)}
		req.SetCaller(&caller)
		return next.ServeMCP(ctx, req)
	}))
	inner.MustAdd(handlers.Resource[string]{URI: "in://report", Func: func(ctx context.Context) (string, error) {
		reads.Add(1)
		return "for " + pipeline.FromContext(ctx).Caller().Roles[0], nil
	}})
	outer := newServer(t, tokenAuth, middleware.NewCache(middleware.CacheOptions{TTL: time.Hour}).Middleware)
	outer.Mount("in_", inner)
	c := signIn(t, outer, "acme")
	for _, now := range []string{"manager", "manager", "guest"} {
		role.Store(now)
		has(t, read(t, c, "in://report"), "for "+now)
	}
	equal(t, reads.Load(), 2)
}

func TestMountRefusesANameThatIsRepeatedFurtherIn(t *testing.T) {
	shared := newServer(t)
	shared.MustAdd(says("x", "shared"), fixed("shared://a"))
	outer := newServer(t)
	outer.MustAdd(says("c_in_x", "own"))
	outer.Mount("a_", mounting(t, shared, nil))
	outer.Mount("b_", mounting(t, shared, nil)) // one item that is reached in two ways is no conflict

	middle := newServer(t)
	middle.Mount("in_", shared)
	defer func() { has(t, recover(), `"c_in_x" is already registered`) }()
	outer.Mount("c_", middle)
}
