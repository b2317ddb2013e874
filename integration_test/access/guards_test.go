package access_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

type none = struct{}

var acme, globex = &pipeline.Caller{Subject: "ann", Tenant: "acme"}, &pipeline.Caller{Subject: "gus", Tenant: "globex"}

func says(name, text string, tags ...string) handlers.Tool[none, string] {
	return handlers.Tool[none, string]{Name: name, Tags: tags, Func: func(context.Context, none) (string, error) { return text, nil }}
}

func fixed(uri string) handlers.Resource[string] {
	return handlers.Resource[string]{URI: uri, Func: func(context.Context) (string, error) { return uri, nil }}
}

func around(serve func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error)) pipeline.Middleware {
	return func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			return serve(ctx, req, next)
		})
	}
}

var passThrough = around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
	return next.ServeMCP(ctx, req)
})

// noAdmin is a policy as people write it: it reads the target where it stands.
var noAdmin = around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
	if target, ok := req.Target(); ok && target.HasTag("admin") {
		return nil, protocol.ErrForbidden
	}
	return next.ServeMCP(ctx, req)
})

// has asserts that the text of got holds each fragment, and none of those that start with "!".
func has(t *testing.T, got any, fragments ...string) {
	t.Helper()
	text := fmt.Sprint(got)
	for _, fragment := range fragments {
		if part, negated := strings.CutPrefix(fragment, "!"); strings.Contains(text, part) == negated {
			t.Errorf("want %s in\n%.2000s", fragment, text)
		}
	}
}

func call(t *testing.T, c *mcptest.Client, tool string, arguments object) string {
	return reply(t.Context(), c.Client, protocol.MethodCallTool, object{"name": tool, "arguments": arguments})
}

func read(t *testing.T, c *mcptest.Client, uri string) string {
	return reply(t.Context(), c.Client, protocol.MethodReadResource, object{"uri": uri})
}

func subscribe(t *testing.T, c *mcptest.Client, want protocol.Interests) *client.Subscription {
	t.Helper()
	sub, err := c.Subscribe(t.Context(), want)
	if err != nil {
		t.Fatal(err)
	}
	return sub
}

// next returns the next change, or why there is none.
func next(t *testing.T, sub *client.Subscription) string {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	return fmt.Sprint(sub.Next(ctx))
}

func TestNoHandlerGetsPastTheGuards(t *testing.T) {
	var ran atomic.Bool
	wipe := says("wipe", "", "admin")
	wipe.Func = func(context.Context, none) (string, error) { ran.Store(true); return "wiped", nil }
	mux := handlers.NewMux(handlers.MuxOptions{})
	if err := mux.Add(wipe); err != nil {
		t.Fatal(err)
	}
	plain := pipeline.HandlerFunc(func(context.Context, *pipeline.Request) (pipeline.Result, error) { ran.Store(true); return nil, nil })
	for _, h := range []pipeline.Handler{mux, passThrough(mux), plain} {
		srv := newServer(t, noAdmin)
		_, err := mcptest.Call[string](t.Context(), srv, "wipe", nil, mcptest.Options{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			srv.ServeHTTP(w, r.WithContext(pipeline.WithHandler(r.Context(), h)))
		})})
		if err == nil || ran.Load() {
			t.Errorf("a %T got past the policy: %v", h, err)
		}
	}
	direct := middleware.ForMethods(func(pipeline.Handler) pipeline.Handler { return mux }, protocol.MethodCallTool)
	if _, err := mcptest.Call[string](t.Context(), newServer(t, noAdmin, direct), "wipe", nil); err == nil || ran.Load() {
		t.Errorf("middleware that calls a Mux got past the policy: %v", err)
	}
}

func TestPresetsAreNotForMCPMiddleware(t *testing.T) {
	for name, preset := range map[string]func(context.Context) context.Context{
		"WithHandler": func(ctx context.Context) context.Context {
			return pipeline.WithHandler(ctx, handlers.NewMux(handlers.MuxOptions{}))
		},
		"WithCaller": func(ctx context.Context) context.Context { return pipeline.WithCaller(ctx, acme) },
	} {
		srv := newServer(t, middleware.ForMethods(around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
			return next.ServeMCP(preset(ctx), req)
		}), protocol.MethodCallTool))
		srv.MustAdd(says("own", "served"))
		has(t, call(t, mcptest.Connect(t, srv), "own", nil), name, "net/http middleware", "!served")
	}
}

type anyVars struct {
	Tenant   string `json:"tenant,omitempty"`
	TenantID string `json:"tenantId,omitempty"`
	Snake    string `json:"tenant_name,omitempty"`
	Upper    string `json:"Tenant,omitempty"`
	Typo     string `json:"tennant,omitempty"`
	Org      string `json:"org,omitempty"`
	ID       string `json:"id,omitempty"`
}

func family(uri string) handlers.Template[anyVars, string] {
	return handlers.Template[anyVars, string]{URI: uri, Func: func(context.Context, anyVars) (string, error) { return "secret", nil }}
}

func TestConfineRefusesWhatItCannotGuard(t *testing.T) {
	confined := func(items ...handlers.Definition) *mcptest.Client {
		srv := newServer(t, middleware.Filter(middleware.Confine("tenant", middleware.ByTenant)))
		srv.MustAdd(append(items, says("tool", "served"))...)
		return mcptest.Connect(t, srv, mcptest.Options{Caller: acme})
	}
	for _, variable := range []string{"tenantId", "tenant_name", "Tenant", "tennant"} {
		c := confined(family("n://{"+variable+"}/all"), family("good://{tenant}"))
		has(t, read(t, c, "n://globex/all"), "Confine", variable, "!secret")
		has(t, read(t, c, "good://acme"), "secret")
		has(t, call(t, c, "tool", nil), "served")
	}
	has(t, read(t, confined(family("n://{org}/all")), "n://globex/all"), "no template has it")
	has(t, read(t, confined(fixed("n://globex/all")), "n://globex/all"), "no template has it")

	c := confined(family("n://{tenant}/{id}"), fixed("n://globex/all"), fixed("n://acme/all"), family("n://initech/{id}"), family("docs://{id}"))
	has(t, read(t, c, "n://globex/all")+read(t, c, "n://initech/1"), "not found", "!contents")
	has(t, read(t, c, "n://acme/all")+read(t, c, "docs://intro"), "n://acme/all", "secret", "!not found")
	has(t, reply(t.Context(), c.Client, protocol.MethodListResources, nil), "n://acme/all", "!globex")
}

func TestDotFilesAreAbsent(t *testing.T) {
	text := &fstest.MapFile{Data: []byte("content")}
	link := func(target string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
	}
	srv := newServer(t)
	srv.MustAdd(handlers.Files("file:///{path}", fstest.MapFS{
		".env": text, ".git/config": text, "src/.npmrc": text, "src/a.go": text, "env": link(".env"), "git": link(".git"),
	}))
	c := mcptest.Connect(t, srv)
	for _, path := range []string{".env", "%2Eenv", ".git/config", "src/.npmrc", "env", "git/config"} {
		has(t, read(t, c, "file:///"+path), "not found")
	}
	has(t, read(t, c, "file:///src/a.go"), "content")
}

func TestEachCallerGetsItsOwnCopy(t *testing.T) {
	shared := protocol.Embed(protocol.ResourceContents{URI: "x://a", Text: "original", Meta: protocol.Meta{"in": map[string]any{"k": "original"}}})
	blob := []byte("original")
	srv := newServer(t, around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		result, err := next.ServeMCP(ctx, req)
		if req.Caller() != acme {
			return result, err
		}
		edit := func(c protocol.Content) {
			c.Resource.Text, c.Resource.Meta["in"].(map[string]any)["k"] = "edited", "edited"
		}
		switch r := result.(type) {
		case *protocol.CallToolResult:
			edit(r.Content[0])
		case *protocol.GetPromptResult:
			edit(r.Messages[0].Content)
		case *protocol.ReadResourceResult:
			copy(r.Contents[0].Blob, "edited")
		}
		return result, err
	}))
	srv.MustAdd(
		handlers.Tool[none, protocol.Content]{Name: "x", Func: func(context.Context, none) (protocol.Content, error) { return shared, nil }},
		handlers.Prompt[none]{Name: "x", Func: func(context.Context, none) ([]handlers.Message, error) {
			return []handlers.Message{handlers.User(shared)}, nil
		}},
		handlers.Resource[[]byte]{URI: "x://a", Func: func(context.Context) ([]byte, error) { return blob, nil }},
	)
	for _, caller := range []*pipeline.Caller{acme, globex} {
		c := mcptest.Connect(t, srv, mcptest.Options{Caller: caller})
		data, _ := client.Read[[]byte](t.Context(), c.Client, "x://a")
		got := call(t, c, "x", nil) + reply(t.Context(), c.Client, protocol.MethodGetPrompt, object{"name": "x"}) + string(data)
		has(t, got, map[*pipeline.Caller]string{acme: "!original", globex: "!edited"}[caller])
	}
}

// fixedResult is a source of one tool, whose handler it replaces with one that always returns the same result.
type fixedResult struct{ result *protocol.CallToolResult }

func (s fixedResult) Find(ctx context.Context, _ pipeline.Kind, name string) (*pipeline.Entry, error) {
	entry, err := handlers.NewEntry(ctx, says(name, "unused"))
	if err == nil {
		entry.Handler = pipeline.HandlerFunc(func(context.Context, *pipeline.Request) (pipeline.Result, error) { return s.result, nil })
	}
	return entry, err
}

func (fixedResult) List(context.Context, pipeline.Kind, string) iter.Seq2[*pipeline.Entry, error] {
	return func(func(*pipeline.Entry, error) bool) {}
}

func TestTheResultOfAReplacedHandlerIsCopied(t *testing.T) {
	srv := newServer(t, around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		result, err := next.ServeMCP(ctx, req)
		if r, ok := result.(*protocol.CallToolResult); ok {
			r.Content[0].Text += " for " + req.Caller().Subject
		}
		return result, err
	}))
	srv.Mount("", fixedResult{&protocol.CallToolResult{Content: []protocol.Content{protocol.Text("news")}}})
	for _, caller := range []*pipeline.Caller{acme, globex} {
		has(t, call(t, mcptest.Connect(t, srv, mcptest.Options{Caller: caller}), "x", nil), "news for "+caller.Subject)
	}
}

func TestAFilterThatFailsOnceLosesNothing(t *testing.T) {
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		var failures atomic.Int32
		srv := newServer(t, middleware.Filter(func(context.Context, *pipeline.Request) (pipeline.View, error) {
			if failures.Add(-1) >= 0 {
				return nil, errors.New("the database is down")
			}
			return nil, nil
		}))
		srv.MustAdd(says("tool", "served"), fixed("x://a"))
		c := mcptest.Connect(t, srv, mcptest.Options{Version: v, Transport: pipeline.TransportWebSocket})
		sub := subscribe(t, c, protocol.Interests{URIs: []string{"x://a"}, Tools: true})

		failures.Store(2)
		has(t, reply(t.Context(), c.Client, protocol.MethodListTools, nil), "try again", "!database")
		has(t, call(t, c, "tool", nil), "try again")
		has(t, call(t, c, "tool", nil), "served")
		failures.Store(2)
		_ = srv.Announce(t.Context(), "x://a")
		has(t, next(t, sub), "x://a")
		failures.Store(1)
		srv.MustAdd(says("new", ""))
		has(t, next(t, sub), protocol.NotifyToolsChanged)
	})
}

func TestAFilterBeforeAuthSeesTheCallerToo(t *testing.T) {
	banAcme := func(_ context.Context, req *pipeline.Request) (pipeline.View, error) {
		banned := middleware.ByTenant(req) == "acme"
		return func(pipeline.Target) bool { return !banned }, nil
	}
	srv := newServer(t, middleware.Filter(banAcme), tokenAuth)
	srv.MustAdd(says("tool", "served"))
	has(t, call(t, signIn(t, srv, "acme"), "tool", nil), "unknown tool")
	has(t, call(t, signIn(t, srv, "globex"), "tool", nil), "served")
}

var tokenAuth = middleware.Auth(middleware.AuthOptions{Verifier: middleware.Tokens(map[string]pipeline.Caller{"acme": *acme, "globex": *globex})})

func signIn(t *testing.T, srv *mcpipe.Server, token string) *mcptest.Client {
	return mcptest.Connect(t, srv, mcptest.Options{Header: http.Header{"Authorization": {"Bearer " + token}}})
}

func TestTheCacheFollowsWhatAResultDependsOn(t *testing.T) {
	runs := 0
	srv := newServer(t, middleware.NewCache(middleware.CacheOptions{TTL: time.Hour}).Middleware)
	srv.MustAdd(
		handlers.Tool[struct{ Name string }, string]{Name: "choose", Func: func(ctx context.Context, in struct{ Name string }) (string, error) {
			return "chosen", pipeline.FromContext(ctx).Session().SetValue(ctx, "project", in.Name)
		}},
		handlers.Resource[string]{URI: "x://files", Func: func(ctx context.Context) (string, error) {
			runs++
			return "files of " + pipeline.FromContext(ctx).Session().Value("project"), nil
		}},
		handlers.Resource[string]{URI: "x://greeting", Func: func(ctx context.Context) (string, error) {
			return "hello in " + pipeline.FromContext(ctx).Header().Get("Accept-Language"), nil
		}},
	)
	c := mcptest.Connect(t, srv, mcptest.Options{Version: protocol.V20251125})
	for _, project := range []string{"staging", "production", "production"} {
		call(t, c, "choose", object{"Name": project})
		has(t, read(t, c, "x://files"), "files of "+project)
	}
	if runs != 2 {
		t.Errorf("the function ran %d times", runs)
	}
	for _, language := range []string{"en", "nb"} {
		c := mcptest.Connect(t, srv, mcptest.Options{Caller: acme, Header: http.Header{"Accept-Language": {language}}})
		has(t, read(t, c, "x://greeting"), "hello in "+language)
	}
}

func TestOneResourceHoweverItIsSpelt(t *testing.T) {
	type vars struct {
		A    string `json:"a,omitempty"`
		B    string `json:"b,omitempty"`
		Page int    `json:"page" default:"1"`
	}
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		var version atomic.Int32
		srv := newServer(t, middleware.NewCache(middleware.CacheOptions{TTL: time.Hour}).Middleware)
		srv.MustAdd(handlers.Template[vars, string]{URI: "x://r{?a,b,page}", Func: func(context.Context, vars) (string, error) {
			return fmt.Sprint("version ", version.Load()), nil
		}})
		c := mcptest.Connect(t, srv, mcptest.Options{Version: v, Caller: acme})
		const followed = "x://r?b=2&a=1"
		sub := subscribe(t, c, protocol.Interests{URIs: []string{followed}})
		read(t, c, followed)
		for _, spelling := range []string{"x://r?a=1&b=2", "x://r?%61=1&b=%32&", "x://r?page=1&a=1&b=2", "X://r?a=1&b=2"} {
			want := fmt.Sprint("version ", version.Add(1))
			_ = srv.Announce(t.Context(), spelling)
			has(t, read(t, c, followed)+next(t, sub), want, "updated "+followed)
		}
	})
}

func TestMiddlewareSeesWhatTheClientGets(t *testing.T) {
	outcomes := make(chan string, 8)
	audit := func(place string) pipeline.Middleware {
		return middleware.ForMethods(around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
			result, err := next.ServeMCP(ctx, req)
			outcomes <- fmt.Sprint(place, " ", req.ErrorCode(err), " ", err != nil)
			return result, err
		}), protocol.MethodCallTool)
	}
	lines := make(lineWriter, 8)
	srv := newServer(t, middleware.ForMethods(middleware.Log(middleware.LogOptions{Logger: new(zerolog.New(lines))}), protocol.MethodCallTool), audit("server"))
	srv.MustAdd(
		handlers.Tool[none, string]{Name: "panic", Use: []pipeline.Middleware{audit("item")},
			Wrap: []handlers.Wrapper[none, string]{func(next handlers.Func[none, string]) handlers.Func[none, string] {
				return func(ctx context.Context, in none) (string, error) {
					out, err := next(ctx, in)
					outcomes <- fmt.Sprint("wrapper ", err != nil)
					return out, err
				}
			}},
			Func: func(context.Context, none) (string, error) { panic("oops") }},
		handlers.Tool[none, string]{Name: "slow", Func: func(ctx context.Context, _ none) (string, error) {
			<-ctx.Done()
			return "", ctx.Err()
		}},
	)
	has(t, call(t, mcptest.Connect(t, srv), "panic", nil), "-32603")
	if len(outcomes) != 3 {
		t.Fatalf("%d of 3 saw an outcome", len(outcomes))
	}
	has(t, <-outcomes+<-outcomes+<-outcomes+<-lines, "wrapper true", "item -32603 true", "server -32603 true", `"code":-32603`)

	hasty := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(protocol.HeaderName) == "slow" {
			ctx, cancel := context.WithTimeout(r.Context(), 10*time.Millisecond)
			defer cancel()
			r = r.WithContext(ctx)
		}
		srv.ServeHTTP(w, r)
	})
	has(t, call(t, mcptest.Connect(t, srv, mcptest.Options{Handler: hasty}), "slow", nil), "-31504")
	has(t, <-outcomes+<-lines, "server -31504 true", `"code":-31504`)
}

type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}

func TestConfineLosesNoUpdateWhileASourceIsDown(t *testing.T) {
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		var failures atomic.Int32
		srv := newServer(t, middleware.Filter(middleware.Confine("tenant", middleware.ByTenant)))
		srv.MustAdd(rows(), fixed("a://first"))
		srv.Mount("", handlers.Dynamic{Resources: func(context.Context) ([]handlers.Definition, error) {
			if failures.Add(-1) >= 0 {
				return nil, errors.New("the database is down")
			}
			return nil, nil
		}})
		sub := subscribe(t, mcptest.Connect(t, srv, mcptest.Options{Version: v, Caller: acme}), protocol.Interests{URIs: []string{"a://first"}})
		failures.Store(1)
		_ = srv.Announce(t.Context(), "a://first")
		has(t, next(t, sub), "a://first")
	})
}
