package mcptest_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

type none struct{}

func newServer(t *testing.T, name string, f func(context.Context, none) (string, error)) *mcpipe.Server {
	srv := mcpipe.New("test", "1", mcpipe.Options{Logger: new(zerolog.Nop())})
	srv.MustAdd(handlers.Tool[none, string]{Name: name, Func: f})
	t.Cleanup(func() {
		if err := srv.Shutdown(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return srv
}

func describe(ctx context.Context, _ none) (string, error) {
	req := pipeline.FromContext(ctx)
	return fmt.Sprintln(req.Caller().Subject, req.Transport, req.Version, req.Header().Get("X-Team")+req.PathValue("org")+req.Query().Get("q")), nil
}

func TestCallerHeadersAndPath(t *testing.T) {
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		for _, transport := range []string{"http", "sse", "websocket", "memory"} {
			synctest.Test(t, func(t *testing.T) { // which also fails if a goroutine is left
				srv := newServer(t, "describe", describe)
				o, extra := mcptest.Options{Caller: &pipeline.Caller{Subject: "ada"}, Version: v, Transport: transport}, ""
				if transport != "memory" {
					mux := http.NewServeMux()
					mux.Handle("/{org}/mcp", srv)
					o.Header, o.Handler, o.Path, extra = http.Header{"x-team": {"a"}}, mux, "/b/mcp?q=c", "abc"
				}
				got, err := mcptest.Call[string](t.Context(), srv, "describe", nil, o)
				if want := fmt.Sprintln("ada", transport, v, extra); got != want || err != nil {
					t.Errorf("got %q, %v; want %q", got, err, want)
				}
			})
		}
	})
}

func TestRefusalIsTheError(t *testing.T) {
	srv := newServer(t, "describe", describe)
	srv.Use(func(pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(context.Context, *pipeline.Request) (pipeline.Result, error) {
			return nil, protocol.ErrUnauthorized
		})
	})
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		for _, transport := range []string{"http", "sse", "websocket", "memory"} {
			_, err := mcptest.Call[string](t.Context(), srv, "describe", nil, mcptest.Options{Version: v, Transport: transport})
			if !errors.Is(err, protocol.ErrUnauthorized) {
				t.Errorf("%s: got %v", transport, err)
			}
		}
	})
}

func TestRecording(t *testing.T) {
	srv := newServer(t, "work", func(ctx context.Context, _ none) (string, error) {
		pipeline.Progress(ctx, 1, 2, "half")
		pipeline.Log(ctx, protocol.LevelDebug, "detail")
		return "", pipeline.Notify(ctx, "notifications/acme/done", map[string]int{"n": 1})
	})
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		c := mcptest.Connect(t, srv, mcptest.Options{Version: v})
		awaited := make(chan client.Notification)
		go func() {
			n, _ := c.Await(t.Context(), "notifications/acme/done")
			awaited <- n
		}()
		if _, err := c.CallTool(t.Context(), "work", nil); err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprintln(len(c.Notifications()), c.Progress()[0].Message, c.Logs()[0].Data, (<-awaited).Params)
		if got != "3 half detail {\"n\":1}\n" {
			t.Errorf("got %s", got)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if n, err := c.Await(ended, "notifications/acme/done"); err == nil {
			t.Errorf("got %v twice", n)
		}
	})
}

func TestAnswers(t *testing.T) {
	srv := newServer(t, "ask", func(ctx context.Context, _ none) (string, error) {
		type name struct {
			Name string `json:"name" default:"nobody"`
		}
		from, to, roots := handlers.Form[name]{Message: "From whom?"}, handlers.Form[name]{Message: "To whom?"}, handlers.Roots{}
		poem := handlers.Sample{Params: protocol.SampleParams{MaxTokens: 5, Messages: []protocol.PromptMessage{handlers.User("a poem")}}}
		err := handlers.Ask(ctx, &from, &to, &poem, &roots)
		return fmt.Sprint(from.Answer, to.Answer, roots.Answer, poem.Answer.Content.Text()), err
	})
	to, from, poem := mcptest.Accept("To", map[string]string{"name": "Bo"}), mcptest.Accept("From", nil), mcptest.Sample("poem", "roses")
	for want, answers := range map[string][]mcptest.Answer{
		"{nobody} {Bo} [{file:///a }]roses<nil>":                      {to, from, poem},
		"the user declined":                                           {to, mcptest.Decline(""), poem},
		"the user cancelled":                                          {to, mcptest.Dismiss("From"), poem},
		`no scripted answer fits the elicitation/create "From whom?"`: {to, poem},
		`the server sent no elicitation/create about "Why"`:           {to, from, poem, mcptest.Decline("Why")},
		"needs a client that supports sampling":                       {to, from},
		"in mcptest.Options.Answers":                                  nil,
	} {
		mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
			out, err := mcptest.Call[string](t.Context(), srv, "ask", nil, mcptest.Options{Version: v, Answers: answers, Roots: []protocol.Root{{URI: "file:///a"}}})
			if got := fmt.Sprint(out, err); !strings.Contains(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestThrough(t *testing.T) {
	guard := pipeline.OnTarget(func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			if target, _ := req.Target(); target.HasTag("admin") && !req.Caller().HasRole("admin") {
				return nil, protocol.ErrForbidden
			}
			arguments, err := req.Arguments()
			req.Metadata().Set("seen", fmt.Sprintln(req.Name(), req.Header().Get("X-Team"), arguments, err))
			return next.ServeMCP(ctx, req)
		})
	})
	r := mcptest.Request{Tool: "wipe", Tags: []string{"admin"}, Arguments: map[string]int{"n": 1}, Header: http.Header{"x-team": {"ops"}}}
	if got := mcptest.Through(t.Context(), guard, r); got.Calls != 0 || !errors.Is(got.Err, protocol.ErrForbidden) {
		t.Errorf("anonymous: %+v", got)
	}
	r.Caller = &pipeline.Caller{Roles: []string{"admin"}}
	got := mcptest.Through(t.Context(), guard, r)
	if seen := got.Request.Metadata().Get("seen"); got.Calls != 1 || got.Err != nil || seen != "wipe ops {\"n\":1} <nil>\n" || pipeline.FromContext(got.Context) != got.Request {
		t.Errorf("admin: %+v, saw %q", got, seen)
	}
	r.Method, r.Next = protocol.MethodPing, func(context.Context, *pipeline.Request) (pipeline.Result, error) { return nil, os.ErrClosed }
	if got := mcptest.Through(t.Context(), pipeline.Chain(), r); got.Calls != 1 || !errors.Is(got.Err, os.ErrClosed) {
		t.Errorf("ping: %+v", got)
	}
}

// A witness keeps the failures that a helper reports.
type witness struct {
	testing.TB
	report string
}

func (w *witness) Errorf(format string, args ...any) { w.report += fmt.Sprintf(format, args...) }

func (w *witness) Fatalf(format string, args ...any) {
	w.Errorf(format, args...)
	runtime.Goexit()
}

func TestGolden(t *testing.T) {
	srv, path := newServer(t, "old", describe), filepath.Join(t.TempDir(), "testdata", "catalog.json")
	type limited struct {
		Limit int `json:"limit" maximum:"10"`
	}
	type unlimited struct {
		Limit int `json:"limit" maximum:"99"`
	}
	srv.MustAdd(handlers.Tool[limited, int]{Name: "search", Func: func(context.Context, limited) (int, error) { return 0, nil }})
	expect := func(update string, wants ...string) {
		t.Helper()
		t.Setenv("MCPTEST_UPDATE", update)
		w, done := &witness{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			mcptest.Golden(w, srv, path)
		}()
		if <-done; len(wants) == 0 && w.report != "" {
			t.Errorf("it failed: %s", w.report)
		}
		for _, want := range wants {
			if !strings.Contains(w.report, want) {
				t.Errorf("the report lacks %q:\n%s", want, w.report)
			}
		}
	}
	expect("", "MCPTEST_UPDATE=1")
	expect("1")
	expect("")
	srv.Remove(pipeline.KindTool, "old")
	srv.Remove(pipeline.KindTool, "search")
	srv.MustAdd(
		handlers.Tool[unlimited, int]{Name: "search", Func: func(context.Context, unlimited) (int, error) { return 0, nil }},
		handlers.Prompt[none]{Name: "new", Func: func(context.Context, none) ([]handlers.Message, error) { return nil, nil }},
	)
	expect("", "removed /tools/old", "added   /prompts/new", "changed /tools/search/inputSchema/properties/limit/maximum: was 10, is 99")
	expect("1")
	expect("")
}

func TestThroughRefusesAForgedCursor(t *testing.T) {
	cursor := base64.RawURLEncoding.EncodeToString([]byte("3:" + strings.Repeat("AQEB", 30)))
	r := mcptest.Request{Method: protocol.MethodListTools, Params: map[string]string{"cursor": cursor}}
	if got := mcptest.Through(t.Context(), pipeline.Chain(), r); !errors.Is(got.Err, protocol.ErrInvalidParams) {
		t.Errorf("the error is %v", got.Err)
	}
}
