package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/handlers/proxy"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// scripted starts a server of 2025-11-25. reply returns the member "result" or "error" of each response.
func scripted(t *testing.T, reply func(r *http.Request, method, params string) string) proxy.Upstream {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message struct {
			ID     jsontext.Value `json:"id"`
			Method string         `json:"method"`
			Params jsontext.Value `json:"params"`
		}
		body, _ := io.ReadAll(r.Body)
		if json.Unmarshal(body, &message) != nil || message.ID == nil {
			w.WriteHeader(map[bool]int{true: http.StatusAccepted, false: http.StatusMethodNotAllowed}[r.Method == http.MethodPost])
			return
		}
		member := `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":{},"resources":{}},"serverInfo":{"name":"scripted","version":"1"}}`
		if message.Method != protocol.MethodInitialize {
			member = reply(r, message.Method, string(message.Params))
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, message.ID, member)
	}))
	t.Cleanup(web.Close)
	return proxy.Upstream{URL: web.URL, Version: protocol.V20251125}
}

func holds(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s\nlacks %s", got, part)
		}
	}
}

func raw(t *testing.T, c *client.Client, method, params string) string {
	t.Helper()
	var result jsontext.Value
	if err := c.Do(t.Context(), method, jsontext.Value(params), &result); err != nil {
		t.Fatal(err)
	}
	return string(result)
}

const (
	oddTool    = `{"name":"odd","x-new":[1.0],"inputSchema":{"type":"object","properties":{"n":{"type":"integer"},"d":{"default":7}}},"annotations":{"readOnlyHint":true,"x":1}}`
	brokenTool = `{"name":"broken","inputSchema":{"type":"object","properties":{"a":{"$ref":"#/nowhere"}}}}`
	oddBlocks  = `{"type":"text","text":"secret","x-new":123456789012345678901234567890},{"type":"hologram","data":{"depth":3}}`
	oddRest    = `"x-top":0.12345678901234567890123`
)

func oddServer(t *testing.T, calls chan<- string) proxy.Upstream {
	return scripted(t, func(r *http.Request, method, params string) string {
		if method == protocol.MethodListTools {
			return `"result":{"tools":[` + oddTool + `,` + brokenTool + `]}`
		}
		calls <- fmt.Sprint(params, r.Header)
		if strings.Contains(params, "broken") {
			return `"error":{"code":4242,"message":"no","data":{"id":9007199254740993,"f":1.10}}`
		}
		return `"result":{"content":[` + oddBlocks + `],` + oddRest + `,"isError":false,"_meta":{"n":9007199254740993}}`
	})
}

func TestWhatNobodyTouchesCrossesAsItWasSent(t *testing.T) {
	for _, near := range []protocol.Version{protocol.V20251125, protocol.V20260728} {
		calls := make(chan string, 10)
		upstream := oddServer(t, calls)
		upstream.Credentials = func(_ context.Context, caller *pipeline.Caller) (http.Header, error) {
			return http.Header{"X-User": {caller.Subject}}, nil
		}
		srv := gateway(t, "", proxy.New(upstream))
		srv.Use(middleware.Auth(middleware.AuthOptions{Verifier: middleware.Tokens(map[string]pipeline.Caller{"private-token": {Subject: "ada"}})}))
		c := dial(t, serve(t, srv), client.Options{Version: near, Header: http.Header{"Authorization": {"Bearer private-token"}, "X-Own": {"private"}}})

		holds(t, raw(t, c, protocol.MethodListTools, `{}`), oddTool, brokenTool)
		result := raw(t, c, protocol.MethodCallTool, `{"name":"odd","arguments":{"n":9007199254740993},"x-param":1,"_meta":{"trace":"t"}}`)
		holds(t, result, oddBlocks, oddRest, `"isError":false`, `"n":9007199254740993`)
		sent := <-calls
		holds(t, sent, `"arguments":{"n":9007199254740993}`, `"x-param":1`, `"trace":"t"`, "X-User:[ada]")
		if strings.Contains(sent, "private") {
			t.Errorf("the client's headers went upstream: %s", sent)
		}
		_, err := c.CallTool(t.Context(), "broken", object{"a": 1})
		if e, ok := errors.AsType[*protocol.Error](err); !ok || e.Code != 4242 || fmt.Sprintf("%s", e.Forward().Data) != `{"id":9007199254740993,"f":1.10}` {
			t.Errorf("got the error %#v", err)
		}
	}
}

func TestLargeArgumentsCrossWithTheMembersAroundThem(t *testing.T) {
	calls := make(chan string, 1)
	c := dial(t, serve(t, gateway(t, "", proxy.New(oddServer(t, calls)))), client.Options{})
	large := `{"text":"` + strings.Repeat("long ", 1000) + `"}`
	for _, before := range []string{`"a-param":1`, `"a-param":` + large} {
		raw(t, c, protocol.MethodCallTool, `{`+before+`,"arguments":`+large+`,"name":"odd","x-param":2,"_meta":{"copy":`+large+`}}`)
		holds(t, <-calls, before, `"arguments":`+large, `"x-param":2`, `"copy":`+large)
	}
}

func TestMembersForTheGatewayAloneDoNotCross(t *testing.T) {
	calls := make(chan string, 1)
	c := dial(t, serve(t, gateway(t, "", proxy.New(oddServer(t, calls)))), client.Options{Version: protocol.V20251125})
	raw(t, c, protocol.MethodCallTool, `{"name":"odd","uri":"doc://hidden","task":{"ttl":1},"inputResponses":{},"requestState":null,"x-param":null}`)
	holds(t, <-calls, `{"name":"odd","x-param":null}`)
}

func TestMiddlewareHoldsForProxiedItems(t *testing.T) {
	with := func(use ...pipeline.Middleware) (*client.Client, chan string) {
		calls := make(chan string, 10)
		srv := gateway(t, "x_", proxy.New(oddServer(t, calls)))
		srv.Use(use...)
		return dial(t, serve(t, srv), client.Options{Version: protocol.V20251125}), calls
	}
	after := func(change func(*pipeline.Request, pipeline.Result), edits ...pipeline.Edit) pipeline.Middleware {
		return func(next pipeline.Handler) pipeline.Handler {
			return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
				req.Edit(edits...)
				result, err := next.ServeMCP(ctx, req)
				change(req, result)
				return result, err
			})
		}
	}
	const call = `{"name":"x_odd"}`

	c, calls := with(middleware.Filter(middleware.ReadOnly), middleware.NewCache(middleware.CacheOptions{TTL: time.Hour}).Middleware)
	if _, err := c.CallTool(t.Context(), "x_broken", nil); !errors.Is(err, protocol.ErrToolNotFound) {
		t.Errorf("a hidden tool gave %v", err)
	}
	holds(t, raw(t, c, protocol.MethodCallTool, `{"name":"x_odd","arguments":{"n":"many"}}`), `"isError":true`)
	raw(t, c, protocol.MethodCallTool, call)
	holds(t, raw(t, c, protocol.MethodCallTool, call), oddBlocks, oddRest)
	if len(calls) != 1 {
		t.Errorf("%d calls passed the filter, the schema and the cache", len(calls))
	}

	c, _ = with(middleware.Redact(func(_ *pipeline.Request, text string) string { return strings.ReplaceAll(text, "secret", "***") }))
	holds(t, raw(t, c, protocol.MethodCallTool, call), strings.ReplaceAll(oddBlocks, "secret", "***"))

	c, _ = with(middleware.MaxResult(50))
	holds(t, raw(t, c, protocol.MethodCallTool, call), "ask for less")

	c, calls = with(after(func(_ *pipeline.Request, result pipeline.Result) {
		if r, ok := result.(*protocol.CallToolResult); ok {
			r.Content[0].Text = strings.ToUpper(r.Content[0].Text)
		}
	}, pipeline.Edit{Item: "x_odd", Description: "Edited", Arguments: object{"n": 5}}))
	holds(t, raw(t, c, protocol.MethodListTools, `{}`), `"description":"Edited"`, `"x-new":[1.0]`)
	holds(t, raw(t, c, protocol.MethodCallTool, call), `"text":"SECRET"`, `"x-new":123456789012345678901234567890`, `{"type":"hologram","data":{"depth":3}}`, oddRest)
	holds(t, <-calls, `"arguments":{"n":5}`)
}

func TestWhatMiddlewareEditsKeepsItsUnknownFields(t *testing.T) {
	const text = `{"type":"text","text":"old","x-text":1.0}`
	const file = `{"uri":"doc://a","text":"old","x-file":2.0}`
	upstream := scripted(t, func(*http.Request, string, string) string {
		return `"result":{"tools":[{"name":"a","inputSchema":{}}],"prompts":[{"name":"a"}],"resources":[{"name":"a","uri":"doc://a"}],"resourceTemplates":[],` +
			`"contents":[` + file + `],"messages":[{"role":"user","x-message":3.0,"content":` + text + `}],` +
			`"content":[{"type":"text","text":"gone","x-gone":1},{"type":"text","text":"replaced","x-gone":2},` +
			`{"type":"resource","x-block":4.0,"resource":` + file + `,"annotations":{"priority":1,"x-note":5.0},"_meta":{"big":9007199254740993,"gone":1}},` +
			`{"type":"resource_link","uri":"doc://old","name":"a","x-link":6.0},{"type":"hologram","depth":7.0,"text":"old"}]}`
	})
	srv := gateway(t, "", proxy.New(upstream))
	srv.Use(func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			result, err := next.ServeMCP(ctx, req)
			switch r := result.(type) {
			case *protocol.CallToolResult:
				embedded, link, unknown := r.Content[2], r.Content[3], r.Content[4]
				embedded.Resource.Text, embedded.Annotations.Priority, link.Link.URI, unknown.Text = "new", nil, "doc://new", "new"
				delete(embedded.Meta, "gone")
				r.Content = []protocol.Content{unknown, protocol.Text("another"), link, embedded}
			case *protocol.ReadResourceResult:
				r.Contents[0].Text = "new"
			case *protocol.GetPromptResult:
				r.Messages[0].Content.Text = "new"
			}
			return result, err
		})
	})
	c := dial(t, serve(t, srv), client.Options{})
	for _, test := range []struct {
		method, member string
		kept           []string
	}{
		{protocol.MethodCallTool, "content", []string{`"x-block":4.0`, `"x-file":2.0`, `"x-note":5.0`, `"big":9007199254740993`, `"x-link":6.0`, `"depth":7.0`, `"hologram"`}},
		{protocol.MethodReadResource, "contents", []string{`"x-file":2.0`}},
		{protocol.MethodGetPrompt, "messages", []string{`"x-message":3.0`, `"x-text":1.0`}},
	} {
		var result map[string]jsontext.Value
		_ = json.Unmarshal([]byte(raw(t, c, test.method, `{"name":"a","uri":"doc://a"}`)), &result)
		got := string(result[test.member])
		holds(t, got, append(test.kept, `"text":"new"`)...)
		if regexp.MustCompile(`old|gone|priority`).MatchString(got) {
			t.Errorf("what middleware removed is in %s", got)
		}
	}
}

func TestCustomMethodsCross(t *testing.T) {
	eras(t, func(t *testing.T, near, far protocol.Version) {
		heard := make(chan string, 1)
		upstream := newServer(t, "a",
			handlers.Method[named, named]{Name: "acme/echo", Func: func(_ context.Context, in named) (named, error) { return in, nil }},
			handlers.Method[named, none]{Name: "notifications/acme/poke", Func: func(_ context.Context, in named) (none, error) {
				heard <- in.Name
				return none{}, nil
			}})
		one := proxy.Upstream{URL: serve(t, upstream), Version: far}
		c := dial(t, serve(t, gateway(t, "", proxy.New(one))), client.Options{Version: near})
		result := raw(t, c, "acme/echo", `{"name":"Ada"}`)
		holds(t, result, `"name":"Ada"`)
		if strings.Contains(result, `"name":"a"`) {
			t.Errorf("the upstream is named in %s", result)
		}
		if err := c.Notify(t.Context(), "notifications/acme/poke", named{"Bob"}); err != nil {
			t.Fatal(err)
		}
		wants(t, "Bob")(<-heard, nil)

		a, b := one, one
		a.Name, b.Name = "a", "b"
		srv := gateway(t, "x_", proxy.New(a, b))
		srv.Use(middleware.Filter(func(context.Context, *pipeline.Request) (pipeline.View, error) {
			return func(target pipeline.Target) bool { return target.Metadata["upstream"] != "b" }, nil
		}))
		c = dial(t, serve(t, srv), client.Options{Version: near})
		holds(t, raw(t, c, "x_a_acme/echo", `{"name":"Ada"}`), `"name":"Ada"`)
		for _, method := range []string{"x_a_acme/absent", "x_b_acme/echo", "x_acme/echo"} {
			holds(t, fmt.Sprint(c.Do(t.Context(), method, nil, nil)), fmt.Sprintf("method not found: %q", method))
		}
	})
}

func TestNoMethodOfMCPCrossesAsACustomOne(t *testing.T) {
	upstream := scripted(t, func(*http.Request, string, string) string { return `"result":{}` })
	upstream.Name = "a"
	c := dial(t, serve(t, gateway(t, "", proxy.New(upstream))), client.Options{Version: protocol.V20251125})
	raw(t, c, "a_toolshed/open", `{}`)
	for _, method := range []string{"tools/call", "Tools/Call", "tools.call", "/tools/call", "tools/call ", "tasks/list", "tasks/result", "initialize", "notifications/cancelled"} {
		if err := c.Do(t.Context(), "a_"+method, nil, nil); !errors.Is(err, protocol.ErrMethodNotFound) {
			t.Errorf("%q gave %v", method, err)
		}
	}
}

// Some servers send every field of their struct for a block, whatever its type.
func TestEditReachesTextBesideOtherContent(t *testing.T) {
	const file = `{"uri":"doc://a","text":"old","blob":""}`
	upstream := scripted(t, func(*http.Request, string, string) string {
		return `"result":{"tools":[{"name":"a","inputSchema":{}}],"resources":[{"name":"a","uri":"doc://a"}],"resourceTemplates":[],"contents":[` + file + `],` +
			`"content":[{"type":"text","text":"old","data":"","resource":{}},{"type":"image","data":"AA==","mimeType":"image/png","text":"old"},` +
			`{"type":"resource","resource":` + file + `}]}`
	})
	srv := gateway(t, "", proxy.New(upstream))
	srv.Use(func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			result, err := next.ServeMCP(ctx, req)
			switch r := result.(type) {
			case *protocol.CallToolResult:
				r.Content[0].Text, r.Content[1].Text, r.Content[2].Resource.Text = "new", "new", "new"
			case *protocol.ReadResourceResult:
				r.Contents[0].Text = "new"
			}
			return result, err
		})
	})
	c := dial(t, serve(t, srv), client.Options{})
	for method, member := range map[string]string{protocol.MethodCallTool: "content", protocol.MethodReadResource: "contents"} {
		var result map[string]jsontext.Value
		_ = json.Unmarshal([]byte(raw(t, c, method, `{"name":"a","uri":"doc://a"}`)), &result)
		got := string(result[member])
		holds(t, got, `"text":"new"`, `"blob":""`)
		if strings.Contains(got, "old") {
			t.Errorf("what middleware replaced is in %s", got)
		}
	}
}

func answersWith(name string) func(context.Context, protocol.ElicitParams) (protocol.ElicitResult, error) {
	return func(context.Context, protocol.ElicitParams) (protocol.ElicitResult, error) {
		return protocol.ElicitResult{Action: protocol.ActionAccept, Content: fmt.Appendf(nil, `{"name":%q}`, name)}, nil
	}
}

func askName(ctx context.Context) (string, error) {
	form := handlers.Form[named]{Message: "Who?"}
	err := handlers.Ask(ctx, &form)
	return form.Answer.Name, err
}

func TestQuestionsProgressLogsAndCancellationCross(t *testing.T) {
	eras(t, func(t *testing.T, near, far protocol.Version) {
		var runs atomic.Int32
		cancelled := make(chan struct{})
		upstream := newServer(t, "a",
			handlers.Tool[none, string]{Name: "ask", Func: func(ctx context.Context, _ none) (string, error) {
				runs.Add(1)
				pipeline.Log(ctx, protocol.LevelDebug, "unwanted")
				pipeline.Log(ctx, protocol.LevelWarning, "wanted")
				first, err := askName(ctx)
				if err != nil {
					return "", err
				}
				second, err := askName(ctx)
				return first + second, err
			}},
			handlers.Tool[none, string]{Name: "task", Task: handlers.TaskRequired, Func: func(ctx context.Context, _ none) (string, error) { return askName(ctx) }},
			handlers.Resource[string]{URI: "who://am-i", Func: askName},
			handlers.Tool[none, string]{Name: "wait", Func: func(ctx context.Context, _ none) (string, error) {
				pipeline.Progress(ctx, 1, 2, "")
				<-ctx.Done()
				close(cancelled)
				return "", ctx.Err()
			}})
		logs := make(chan any, 10)
		c := dial(t, serve(t, gateway(t, "", proxy.New(proxy.Upstream{URL: serve(t, upstream), Version: far}))),
			client.Options{Version: near, Elicit: answersWith("Ada"), OnLog: func(p protocol.LogParams) { logs <- p.Data }})

		wants(t, "AdaAda")(client.Call[string](t.Context(), c, "ask", nil))
		if first := <-logs; runs.Load() != 1 || first != "wanted" {
			t.Errorf("the tool ran %d times, and the first log was %v", runs.Load(), first)
		}
		wants(t, "Ada")(client.Read[string](t.Context(), c, "who://am-i"))
		if far.Stateless() {
			wants(t, "Ada")(client.Call[string](t.Context(), c, "task", nil))
		}
		ctx, cancel := context.WithCancel(t.Context())
		_, _ = c.CallTool(client.WithProgress(ctx, func(protocol.ProgressParams) { cancel() }), "wait", nil)
		<-cancelled
	})
}

func TestChangesCross(t *testing.T) {
	eras(t, func(t *testing.T, near, far protocol.Version) {
		upstream := library(t, "a")
		c := dial(t, serve(t, gateway(t, "", proxy.New(proxy.Upstream{URL: serve(t, upstream), Version: far}))), client.Options{Version: near})
		sub, err := c.Subscribe(t.Context(), protocol.Interests{Tools: true, URIs: []string{"doc://pages/one", "doc://absent"}})
		if err != nil || len(sub.Accepted.URIs) != 1 {
			t.Fatalf("subscribed as %+v, %v", sub, err)
		}
		upstream.MustAdd(handlers.Tool[none, string]{Name: "new", Func: func(context.Context, none) (string, error) { return "here", nil }})
		next(t, sub, client.Change{Method: protocol.NotifyToolsChanged})
		wants(t, "here")(client.Call[string](t.Context(), c, "new", nil))
		_ = upstream.Announce(t.Context(), "doc://pages/one")
		next(t, sub, client.Change{Method: protocol.NotifyResourceUpdated, URI: "doc://pages/one"})
	})
}

// next waits for that change.
func next(t *testing.T, sub *client.Subscription, want client.Change) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for {
		got, err := sub.Next(ctx)
		if err != nil {
			t.Fatalf("waiting for %v: %v", want, err)
		}
		if got == want {
			return
		}
	}
}
