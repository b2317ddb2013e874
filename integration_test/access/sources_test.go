package access_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/wiretest"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/middleware/otel"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

// A table is a source as one would write it over a database: it has definitions by kind and name.
type table struct {
	rows  func(ctx context.Context, kind pipeline.Kind) (map[string]handlers.Definition, error)
	finds atomic.Int32
}

func (s *table) Find(ctx context.Context, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	s.finds.Add(1)
	rows, err := s.rows(ctx, kind)
	if rows[name] == nil {
		return nil, err
	}
	return handlers.NewEntry(ctx, rows[name])
}

func (s *table) List(ctx context.Context, kind pipeline.Kind, after string) iter.Seq2[*pipeline.Entry, error] {
	return func(yield func(*pipeline.Entry, error) bool) {
		rows, err := s.rows(ctx, kind)
		if err != nil {
			yield(nil, err)
		}
		for _, name := range slices.Sorted(maps.Keys(rows)) {
			if name > after && !yield(handlers.NewEntry(ctx, rows[name])) {
				return
			}
		}
	}
}

func toolTable(tools func(ctx context.Context) (map[string]handlers.Definition, error)) *table {
	return &table{rows: func(ctx context.Context, kind pipeline.Kind) (map[string]handlers.Definition, error) {
		if kind != pipeline.KindTool {
			return nil, nil
		}
		return tools(ctx)
	}}
}

func tenantOf(ctx context.Context) string { return middleware.ByTenant(pipeline.FromContext(ctx)) }

func toolNames(t *testing.T, c *mcptest.Client) string {
	var names []string
	for tool, err := range c.Tools(t.Context()) {
		if err != nil {
			return err.Error()
		}
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

func resourceURIs(t *testing.T, c *mcptest.Client) (uris []string) {
	t.Helper()
	for resource, err := range c.Resources(t.Context()) {
		if err != nil {
			t.Fatal(err)
		}
		uris = append(uris, resource.URI)
	}
	return uris
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func ownTools(ctx context.Context) (map[string]handlers.Definition, error) {
	tenant := pipeline.FromContext(ctx).Caller().Tenant
	return map[string]handlers.Definition{tenant: says(tenant, "for "+tenant), "wipe": says("wipe", "wiped", "admin")}, nil
}

func TestASourceIsAskedOnceAndAfterAuth(t *testing.T) {
	source := toolTable(ownTools)
	srv := newServer(t, otel.Trace(nil), middleware.Log(middleware.LogOptions{Arguments: true}), tokenAuth, noAdmin, middleware.Confirm)
	srv.Mount("t_", source)
	c := signIn(t, srv, "acme")
	has(t, call(t, c, "t_acme", nil), "for acme")
	equal(t, source.finds.Load(), 1)
	has(t, call(t, c, "t_globex", nil), "unknown tool")
	has(t, call(t, c, "t_acme", object{"extra": 1}), "extra", "isError")
	has(t, call(t, c, "t_wipe", nil), "forbidden")
	has(t, call(t, c, "t_acm", nil), `did you mean "t_acme"`)
	equal(t, toolNames(t, signIn(t, srv, "globex")), "t_globex t_wipe")

	source.finds.Store(0)
	wiretest.Serve(t, srv).Call("t_acme", nil).Want(401)
	equal(t, source.finds.Load(), 0)
}

func TestAPolicyBeforeAuthStillGuardsASource(t *testing.T) {
	srv := newServer(t, noAdmin, tokenAuth, middleware.RateLimit("calls", middleware.Rate{Limit: 3, Per: time.Hour}))
	srv.Mount("", toolTable(ownTools))
	c := signIn(t, srv, "acme") // this takes the first of the three
	has(t, call(t, c, "wipe", nil), "forbidden")
	has(t, call(t, c, "acme", nil), "for acme")
}

func TestASourceThatFailsIsNotEmpty(t *testing.T) {
	srv := newServer(t, middleware.Filter(middleware.HideTags("admin")))
	srv.MustAdd(says("own", "served"), says("hidden", "", "admin"))
	srv.Mount("", toolTable(func(context.Context) (map[string]handlers.Definition, error) {
		return nil, errors.New("the database is down")
	}))
	c := mcptest.Connect(t, srv)
	has(t, toolNames(t, c), "try again", "!database")
	has(t, call(t, c, "absent", nil), "try again")
	has(t, call(t, c, "hidden", nil), "try again")
	has(t, call(t, c, "own", nil), "served")
}

func TestOneSourceAnswersForAName(t *testing.T) {
	same := func(text string) *table {
		return toolTable(func(context.Context) (map[string]handlers.Definition, error) {
			return map[string]handlers.Definition{"a": says("a", text), "b": says("b", text), text: says(text, text)}, nil
		})
	}
	srv := newServer(t)
	srv.MustAdd(says("a", "own"))
	srv.Mount("", same("first"))
	srv.Mount("", same("second"))
	c := mcptest.Connect(t, srv)
	equal(t, toolNames(t, c), "a b first second")
	has(t, call(t, c, "a", nil)+call(t, c, "b", nil), "own", "first", "!second")

	inner := newServer(t)
	inner.MustAdd(says("x", ""))
	srv.Mount("in_", inner)
	has(t, srv.Add(says("in_x", "")), "already registered")
	srv.MustAdd(says("other_x", ""))
	for want, mount := range map[string]func(){
		"another source has that prefix": func() { srv.Mount("in_", same("")) },
		`"other_x" is already`:           func() { srv.Mount("other_", inner) },
		"inside itself":                  func() { inner.Mount("out_", srv) },
	} {
		func() {
			defer func() { has(t, recover(), want) }()
			mount()
		}()
	}
}

func TestTheCacheTasksAndAnnouncementsHoldForASource(t *testing.T) {
	var version, runs atomic.Int32
	backend := state.NewMemory()
	replica := func() *mcpipe.Server {
		srv := mcpipe.New("replica", "1", mcpipe.Options{Backend: backend})
		t.Cleanup(func() { _ = srv.Shutdown(context.Background()) })
		srv.Use(tokenAuth, middleware.NewCache(middleware.CacheOptions{TTL: time.Hour}).Middleware)
		srv.Mount("d_", handlers.Dynamic{Tools: func(ctx context.Context) ([]handlers.Definition, error) {
			text := fmt.Sprint(tenantOf(ctx), " version ", version.Load())
			task := says("task", text)
			task.Task = handlers.TaskRequired
			return []handlers.Definition{task, handlers.Tool[none, string]{Name: "read", Annotations: protocol.ToolAnnotations{ReadOnly: true},
				Func: func(context.Context, none) (string, error) { runs.Add(1); return text, nil }}}, nil
		}})
		return srv
	}
	here, there := replica(), replica()
	ours, theirs := signIn(t, here, "acme"), signIn(t, here, "globex")
	has(t, call(t, ours, "d_read", nil)+call(t, ours, "d_read", nil)+call(t, theirs, "d_read", nil), "acme version 0", "globex version 0")
	equal(t, runs.Load(), 2)
	has(t, fmt.Sprint(client.Call[string](t.Context(), ours.Client, "d_task", nil)), "acme version 0")
	noTasks := mcptest.Connect(t, here, mcptest.Options{Caller: acme, NoTasks: true})
	has(t, call(t, noTasks, "d_task", nil), "-32021")

	want := protocol.Interests{Tools: true, Prompts: true}
	ourChanges, theirChanges := subscribe(t, ours, want), subscribe(t, theirs, want)
	version.Add(1)
	if err := errors.Join(there.AnnounceListTo(t.Context(), pipeline.Audience{Tenant: "acme"}, pipeline.KindTool), there.AnnounceList(t.Context(), pipeline.KindPrompt)); err != nil {
		t.Fatal(err)
	}
	has(t, next(t, ourChanges), protocol.NotifyToolsChanged)
	has(t, next(t, theirChanges), protocol.NotifyPromptsChanged)
	has(t, call(t, ours, "d_read", nil), "acme version 1")
}

type rowVars struct {
	Tenant string `json:"tenant"`
	ID     int    `json:"id"`
}

// rows returns a template with twelve rows, which belong to acme and to globex in turn.
func rows(use ...pipeline.Middleware) handlers.Template[rowVars, int] {
	return handlers.Template[rowVars, int]{URI: "row://{tenant}/{id}", Use: use,
		Func: func(_ context.Context, vars rowVars) (int, error) { return vars.ID, nil },
		List: func(_ context.Context, page handlers.Page[rowVars]) (listed []handlers.Listed[rowVars], _ error) {
			for id := page.After.ID + 1; id <= 12 && len(listed) < page.Limit; id++ {
				listed = append(listed, handlers.Listed[rowVars]{Vars: rowVars{[]string{"acme", "globex"}[id%2], id}})
			}
			return listed, nil
		}}
}

func TestListedRowsPassFiltersAndGuards(t *testing.T) {
	not8 := around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		if target, _ := req.Target(); target.Vars.Get("id") == "8" {
			return nil, protocol.ErrForbidden
		}
		return next.ServeMCP(ctx, req)
	})
	for _, mounted := range []bool{false, true} {
		srv := newServer(t, middleware.Filter(middleware.Confine("tenant", middleware.ByTenant)))
		owner := srv
		if mounted {
			owner = newServer(t)
			srv.Mount("in_", owner)
		}
		owner.MustAdd(fixed("a://first"), fixed("row://acme/4"), rows(not8, middleware.RateLimit("reads", middleware.Rate{Limit: 1, Per: time.Hour})))
		equal(t, resourceURIs(t, mcptest.Connect(t, srv, mcptest.Options{Caller: acme})),
			[]string{"a://first", "row://acme/4", "row://acme/2", "row://acme/6", "row://acme/10", "row://acme/12"})
	}
}

func TestFilesAreListed(t *testing.T) {
	fsys := fstest.MapFS{}
	names := []string{".github/ci.yml", "a/b/c.txt", "a/d.txt", "a b.txt", "a.txt", "odd #1?%41+.txt", "z/æ.txt"}
	for _, name := range append(names, ".env", ".git/config", "a/.secret") {
		fsys[name] = &fstest.MapFile{Data: []byte(name)}
	}
	for _, template := range []string{"file:///{path}", "docs://{+path}"} {
		srv := newServer(t)
		srv.MustAdd(handlers.Files(template, fsys, handlers.FilesOptions{DotNames: []string{".github"}}))
		c := mcptest.Connect(t, srv)
		var got []string
		for _, uri := range resourceURIs(t, c) {
			text, err := client.Read[string](t.Context(), c.Client, uri)
			if err != nil {
				t.Error(err)
			}
			got = append(got, text)
		}
		equal(t, got, names)
	}
}

func TestAMountedServerKeepsItsOwn(t *testing.T) {
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		var mu sync.Mutex
		var trace []string
		note := func(text string) {
			mu.Lock()
			defer mu.Unlock()
			trace = append(trace, text)
		}
		traced := func(place string) pipeline.Middleware {
			return middleware.ForMethods(around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
				target, _ := pipeline.FromContext(ctx).Target()
				value, _ := state.Get[string](ctx)
				note(place + ":" + target.Name + ":" + value)
				return next.ServeMCP(ctx, req)
			}), protocol.MethodCallTool)
		}
		outer := newServer(t, pipeline.OnTarget(traced("outer target")), traced("outer"))
		inner := newServer(t, pipeline.OnTarget(traced("inner target")), traced("inner"), middleware.Filter(middleware.HideTags("admin")))
		state.Set(outer.State(), "o")
		state.Set(inner.State(), "i")
		inner.OnStart(func(context.Context) error { note("start"); return nil })
		inner.OnShutdown(func(context.Context) error { note("stop"); return nil })
		secret := fixed("in://secret")
		secret.Tags = []string{"admin"}
		inner.MustAdd(fixed("in://a"), secret, handlers.Tool[none, string]{Name: "pay", Task: handlers.TaskOptional, Use: []pipeline.Middleware{traced("item")},
			Func: func(ctx context.Context, _ none) (string, error) {
				form := handlers.Form[struct{ Amount int }]{Message: "How much?"}
				err := handlers.Ask(ctx, &form)
				return fmt.Sprint("paid ", form.Answer.Amount), err
			}})
		outer.Mount("billing_", inner)

		c := mcptest.Connect(t, outer, mcptest.Options{Version: v, Answers: []mcptest.Answer{mcptest.Accept("", object{"Amount": 5})}})
		has(t, fmt.Sprint(client.Call[string](t.Context(), c.Client, "billing_pay", nil)), "paid 5")
		equal(t, resourceURIs(t, c), []string{"in://a"})

		sub := subscribe(t, c, protocol.Interests{URIs: []string{"in://a"}, Tools: true, Prompts: true})
		_ = inner.Announce(t.Context(), "in://a")
		has(t, next(t, sub), "in://a")
		inner.MustAdd(says("wipe", "", "admin"), definition(1, 0, nil, nil))
		has(t, next(t, sub), protocol.NotifyPromptsChanged) // and nothing of the hidden tool, which would come first
		equal(t, toolNames(t, c), "billing_pay")

		if err := outer.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
		equal(t, trace, []string{"start", "outer:billing_pay:o", "inner:pay:i", "outer target:billing_pay:o", "inner target:pay:i", "item:pay:i", "stop"})
	})
}

func TestAMountedServersGuardsHold(t *testing.T) {
	inner := newServer(t, tokenAuth, around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		if req.Name() == "old" {
			return req.Rewrite(ctx, "wipe", nil)
		}
		return next.ServeMCP(ctx, req)
	}))
	inner.MustAdd(says("wipe", "wiped", "admin"), says("pay", "paid"), fixed("in://a"))
	outer := newServer(t, noAdmin)
	outer.MustAdd(says("own", ""))
	outer.Mount("in_", inner)

	anonymous, known := mcptest.Connect(t, outer), signIn(t, outer, "acme")
	equal(t, toolNames(t, anonymous), "own")
	equal(t, call(t, anonymous, "in_pay", nil), call(t, anonymous, "in_absent", nil))
	has(t, call(t, anonymous, "in_pay", nil)+read(t, anonymous, "in://a"), "token is required", "not found")
	equal(t, toolNames(t, known), "own in_pay in_wipe")
	has(t, call(t, known, "in_pay", nil)+read(t, known, "in://a"), "paid", "contents")
	has(t, call(t, known, "in_old", nil), "forbidden")
	has(t, reply(t.Context(), known.Client, "in_tools/call", object{"name": "wipe"}), "method not found")
}

func TestReplaceLeavesNoGap(t *testing.T) {
	srv := newServer(t, middleware.NewCache(middleware.CacheOptions{TTL: time.Hour}).Middleware)
	version := func(n int) handlers.Definition {
		tool := says("tool", fmt.Sprint("version ", n))
		tool.Annotations.ReadOnly = true
		return tool
	}
	srv.MustAdd(version(0), family("x://{id}/a"))
	c := mcptest.Connect(t, srv, mcptest.Options{Caller: acme, Transport: pipeline.TransportMemory})
	var replacing sync.WaitGroup
	replacing.Go(func() {
		for n := range 2000 {
			if err := srv.Replace(version(n + 1)); err != nil {
				t.Error(err)
			}
		}
	})
	for range 100 {
		has(t, call(t, c, "tool", nil), "version")
	}
	replacing.Wait()
	has(t, srv.Replace(version(-1), family("x://a/{id}")), "conflicts")
	has(t, call(t, c, "tool", nil), "version 2000")
}

// BenchmarkChangeThenCall replaces one tool among many, and then calls it.
func BenchmarkChangeThenCall(b *testing.B) {
	for _, size := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			srv := mcpipe.New("many", "1", mcpipe.Options{Logger: new(zerolog.Nop())})
			for i := range size {
				if name := fmt.Sprint("tool", i); srv.Item(pipeline.KindTool, name) == nil {
					srv.MustAdd(says(name, ""))
				}
			}
			c := mcptest.Connect(b, srv, mcptest.Options{Transport: pipeline.TransportMemory})
			for i := 0; b.Loop(); i++ {
				name := fmt.Sprint("tool", i%size)
				if err := srv.Replace(says(name, "")); err != nil {
					b.Fatal(err)
				}
				if _, err := c.CallTool(b.Context(), name, nil); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestARowOfAHiddenTemplateIsNotListedThroughAnother(t *testing.T) {
	refuse := middleware.When(func(req *pipeline.Request) bool { return req.Caller().Tenant != "acme" }, middleware.RequireScopes("none"))
	for _, guard := range []handlers.Group{{Tags: []string{"staff"}}, {Use: []pipeline.Middleware{refuse}}} {
		for _, mounted := range []bool{false, true} {
			srv := newServer(t, middleware.Filter(middleware.TagNeedsRole("staff", "staff")))
			owner := srv
			if mounted {
				owner = newServer(t)
				srv.Mount("in_", owner)
			}
			guard.Items = []handlers.Definition{handlers.Files("docs://{+path}", fstest.MapFS{"news/merger": {}, "z": {}})}
			news := handlers.Files("docs://news/{path}", fstest.MapFS{})
			news.List = nil
			owner.MustAdd(guard, news)
			staff := &pipeline.Caller{Subject: "ann", Tenant: "acme", Roles: []string{"staff"}}
			equal(t, resourceURIs(t, mcptest.Connect(t, srv, mcptest.Options{Caller: staff})), []string{"docs://news/merger", "docs://z"})
			equal(t, resourceURIs(t, mcptest.Connect(t, srv, mcptest.Options{Caller: &pipeline.Caller{Subject: "bob"}})), nil)
		}
	}
}

func TestATemplateThatListsAnswersForItsOwnRows(t *testing.T) {
	srv := newServer(t)
	srv.MustAdd(
		handlers.Files("docs://{+path}", fstest.MapFS{"news/a": {}, "news/unreadable": {}, "z": {}}),
		handlers.Files("docs://news/{path}", fstest.MapFS{"a": {}}),
	)
	equal(t, resourceURIs(t, mcptest.Connect(t, srv)), []string{"docs://news/a", "docs://z"})
}
