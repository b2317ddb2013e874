package middleware_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/internal/wiretest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
)

const traceParent = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01"

// relay adds a tool that calls a server, through via, and returns the headers that arrive there.
func relay(t *testing.T, f fixture, via func(url string) string) <-chan http.Header {
	received := make(chan http.Header, 1)
	url := via(wiretest.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { received <- r.Header })).URL)
	f.MustAdd(tool("relay", func(ctx context.Context) (string, error) {
		r, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		response, err := (&http.Client{Transport: middleware.Forward(nil)}).Do(r)
		if err != nil {
			return "", err
		}
		return "relayed", response.Body.Close()
	}))
	return received
}

func direct(url string) string { return url }

func TestPropagation(t *testing.T) {
	setRegion := func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			req.Metadata().Set("x-region", "eu")
			return next.ServeMCP(ctx, req)
		})
	}
	f := serve(t, setRegion, middleware.Log(middleware.LogOptions{}),
		middleware.Propagate(middleware.PropagateOptions{Headers: []string{"X-Region", "X-Plan"}, Meta: []string{"com.example/job", "bad"}, Echo: true}), auth)
	received := relay(t, f, direct)
	meta := object{"com.example/job": "a b,c", "bad": "x\r\nEvil: 1", "unlisted": "no", "traceparent": traceParent, "tracestate": "k=v"}
	f.Do("tools/call", object{"name": "relay", "_meta": meta},
		append(bearer("user"), "X-Region", "us", "X-Plan", "gold", "X-Unlisted", "no", "X-Request-Id", "r-1", "Cookie", "a=b")...).
		Want(200, `"x-request-id":"r-1"`, `"x-region":"eu"`, `"com.example/job":"a b,c"`).Lacks("unlisted").Lacks("Evil")
	got := <-received
	for name, want := range map[string]string{"X-Region": "eu", "X-Plan": "gold", "X-Request-Id": "r-1", "Traceparent": traceParent, "Tracestate": "k=v",
		"Baggage": "com.example%2Fjob=a%20b%2Cc", "Authorization": "", "Cookie": "", "X-Unlisted": "", "Evil": ""} {
		if value := strings.Join(got.Values(name), "|"); value != want {
			t.Errorf("%s: got %q, want %q", name, value, want)
		}
	}
	wantText(t, f.log.String(), `"x-request-id":"r-1"`, `"x-plan":"gold"`, traceParent, "!unlisted")
}

func TestPropagationDefaults(t *testing.T) {
	f := serve(t, middleware.Propagate(middleware.PropagateOptions{}))
	received := relay(t, f, direct)
	for sent, want := range map[string]string{traceParent: traceParent, "nonsense": "", "00-" + strings.Repeat("0", 32) + "-00f067aa0ba902b7-01": ""} {
		f.Call("relay", nil, "Traceparent", sent).Want(200, "relayed").Lacks("x-request-id")
		if got := <-received; got.Get("Traceparent") != want || len(got.Get("X-Request-Id")) != 26 {
			t.Errorf("sent %s, forwarded %v", sent, got)
		}
	}
}

func TestCredentialsAreNeverForwarded(t *testing.T) {
	for _, header := range []string{"Authorization", "proxy-authorization", "Cookie", "X-API-Key", "X-Forwarded-Access-Token", "Sec-WebSocket-Protocol", "Mcp-Session-Id"} {
		wantPanic(t, func() { middleware.Propagate(middleware.PropagateOptions{Headers: []string{header}}) })
	}
	f := serve(t, middleware.Log(middleware.LogOptions{}), middleware.Propagate(middleware.PropagateOptions{Headers: []string{"X-Pass", "X-Copy", "Tenant"}}),
		middleware.Auth(middleware.AuthOptions{Verifier: tokens, Header: "X-Pass"}))
	received := relay(t, f, direct)
	for _, headers := range [][]string{{"X-Pass", "refreshed"}, append(bearer("refreshed"), "X-Copy", "was refreshed", "Tenant", "forged")} {
		f.Call("relay", nil, headers...).Want(200, "relayed")
		wantText(t, fmt.Sprint(<-received), "!refreshed")
	}
	wantText(t, f.log.String(), `"tenant":"acme","metadata":{`, "!refreshed")
}

func TestForwardStopsAtRedirects(t *testing.T) {
	f := serve(t, middleware.Propagate(middleware.PropagateOptions{}))
	received := relay(t, f, func(url string) string { return wiretest.Serve(t, http.RedirectHandler(url, http.StatusFound)).URL })
	f.Call("relay", nil).Want(200, "relayed")
	if got := (<-received).Get("X-Request-Id"); got != "" {
		t.Errorf("another host got %q", got)
	}
}
