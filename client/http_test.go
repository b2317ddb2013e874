package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

func TestFindsTransport(t *testing.T) {
	srv := own(t, newServer())
	all, sse := host(t, srv).URL, host(t, srv.Handler(transport.SSE)).URL
	for url, want := range map[string]string{all: "http 2026-07-28", "ws" + all[4:]: "websocket 2026-07-28", sse: "sse 2025-11-25"} {
		c := dial(t, url, client.Options{})
		same(t, fmt.Sprint(c.Transport(), " ", c.Version()), want)
		expect(t, c, "echo", text{"a"}, "a")
	}
	_, err := client.Dial(deadline(t), sse, client.Options{Transport: "http"})
	is(t, err, protocol.ErrInvalidRequest)
}

func TestBadOptions(t *testing.T) {
	url := host(t, http.NotFoundHandler()).URL
	for want, c := range map[string]struct {
		url string
		client.Options
	}{
		"must start with":     {url: url[len("http://"):len("http://127.0.0.1")]},
		`one of ["websocket"`: {"ws" + url[4:], client.Options{Transport: "sse"}},
		"2026-07-28":          {url, client.Options{Version: "1"}},
		"not a log level":     {url, client.Options{LogLevel: "loud"}},
		"invalid header":      {url, client.Options{Header: http.Header{"A": {"b\r\nC: d"}}}},
		"HTTP 404 Not Found":  {url: url},
	} {
		_, err := client.Dial(deadline(t), c.url, c.Options)
		says(t, err, want)
	}
	_, err := client.Dial(deadline(t), "ws"+url[4:]+"/mcp?token=secret")
	says(t, err, "connecting to ws"+url[4:]+"/mcp: ")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestUsersClientAndHeaders(t *testing.T) {
	across(t, webTransports, eras, func(t *testing.T, o client.Options) {
		srv := own(t, newServer())
		web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer t" || r.Header.Get("X-Team") != "a" {
				w.Header().Set("WWW-Authenticate", `Bearer realm="x"`)
				w.Header().Set("Retry-After", "7")
				http.Error(w, "who?", http.StatusUnauthorized)
				return
			}
			srv.ServeHTTP(w, r)
		}))
		web.EnableHTTP2, web.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
		web.StartTLS()
		t.Cleanup(web.Close)
		o.HTTPClient = &http.Client{Timeout: time.Minute, Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			r.Header.Set("Authorization", "Bearer t")
			return web.Client().Transport.RoundTrip(r)
		})}
		_, err := client.Dial(deadline(t), web.URL, o)
		is(t, err, protocol.ErrUnauthorized)
		refusal, _ := errors.AsType[*protocol.Error](err)
		same(t, []any{refusal.Status, refusal.Challenge, refusal.RetryAfter, refusal.Remote()}, []any{401, `Bearer realm="x"`, 7 * time.Second, true})
		o.Header = http.Header{"x-team": {"a"}}
		expect(t, dial(t, web.URL, o), "echo", text{"in"}, "in")
	})
}

func TestStaysWithItsOrigin(t *testing.T) {
	other := host(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the other origin got %s", r.Header) }))
	mux := http.NewServeMux()
	mux.Handle("/mcp", own(t, newServer()))
	mux.Handle("/moved", http.RedirectHandler("/mcp", http.StatusTemporaryRedirect))
	mux.Handle("/found", http.RedirectHandler("/mcp", http.StatusFound))
	mux.Handle("/away", http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	mux.HandleFunc("GET /lure", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: endpoint\ndata: %s/inbox\n\n", strings.TrimPrefix(other.URL, "http:"))
	})
	url := host(t, mux).URL
	across(t, webTransports, eras, func(t *testing.T, o client.Options) {
		o.Header = http.Header{"X-Api-Key": {"secret"}}
		expect(t, dial(t, url+"/moved", o), "echo", text{"a"}, "a")
		_, err := client.Dial(deadline(t), url+"/away", o)
		says(t, err, "another origin")
	})
	_, err := client.Dial(deadline(t), url+"/lure")
	says(t, err, "another origin")
	_, err = client.Dial(deadline(t), url+"/found")
	says(t, err, "302 Found, to "+url+"/mcp")
}

// A site has one address, and a server that can be replaced.
type site struct {
	url     string
	current atomic.Pointer[mcpipe.Server]
}

func newSite(t *testing.T) *site {
	s := new(site)
	s.current.Store(own(t, newServer()))
	s.url = host(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.current.Load().ServeHTTP(w, r) })).URL
	return s
}

func (s *site) restart(t *testing.T, middleware ...pipeline.Middleware) {
	srv := own(t, newServer())
	srv.Use(middleware...)
	check(t, s.current.Swap(srv).Shutdown(deadline(t)))
}

func TestReconnect(t *testing.T) {
	across(t, webTransports, eras, func(t *testing.T, o client.Options) {
		s, ctx, want := newSite(t), deadline(t), protocol.Interests{URIs: []string{"note://a"}}
		plain, err := dial(t, s.url, o).Subscribe(ctx, want)
		check(t, err)
		o.Reconnect = true
		c := dial(t, s.url, o)
		sub, err := c.Subscribe(ctx, want)
		check(t, err)

		s.restart(t)
		if _, err = plain.Next(ctx); !errors.Is(err, client.ErrDisconnected) && !errors.Is(err, client.ErrUnsubscribed) {
			t.Errorf("without Reconnect: %v", err)
		}
		next(t, sub, protocol.NotifyResourceUpdated, "note://a") // for what it may have missed
		expect(t, c, "announce", text{"note://a"}, "")
		next(t, sub, protocol.NotifyResourceUpdated, "note://a")

		s.restart(t, func(pipeline.Handler) pipeline.Handler {
			return pipeline.HandlerFunc(func(context.Context, *pipeline.Request) (pipeline.Result, error) {
				return nil, protocol.ErrUnauthorized
			})
		})
		_, err = sub.Next(ctx)
		is(t, err, protocol.ErrUnauthorized)
	})
}

func TestLostCallIsNotRepeated(t *testing.T) {
	across(t, []string{pipeline.TransportWebSocket, pipeline.TransportSSE}, eras, func(t *testing.T, o client.Options) {
		srv, ctx := own(t, newServer()), deadline(t)
		var calls atomic.Int32
		srv.MustAdd(tool("drop", func(ctx context.Context, _ none) (string, error) {
			calls.Add(1)
			err := srv.Disconnect(ctx, pipeline.FromContext(ctx).ConnectionID)
			<-ctx.Done()
			return "", err
		}))
		url := host(t, srv).URL
		plain := dial(t, url, o)
		is(t, <-later(ctx, plain, "drop"), client.ErrDisconnected)
		is(t, <-later(ctx, plain, "sorry"), client.ErrDisconnected)
		o.Reconnect = true
		c := dial(t, url, o)
		is(t, <-later(ctx, c, "drop"), client.ErrDisconnected)
		expect(t, c, "echo", text{"back"}, "back")
		same(t, calls.Load(), 2)
	})
}

func TestExpiredSessionIsReplaced(t *testing.T) {
	s := newSite(t)
	c := dial(t, s.url, client.Options{Version: protocol.V20251125})
	s.restart(t)
	if err := <-later(deadline(t), c, "sorry"); err != nil { // unless its stream has found out first
		is(t, err, client.ErrDisconnected)
	}
	expect(t, c, "echo", text{"back"}, "back")
	check(t, c.Close())
	same(t, len(s.current.Load().Connections()), 0)
}

func TestBrokenStreamIsResumed(t *testing.T) {
	srv, cut := own(t, newServer()), make(chan struct{})
	srv.MustAdd(tool("slow", func(ctx context.Context, _ none) (string, error) {
		pipeline.Progress(ctx, 1, 0, "")
		<-cut
		return "whole", nil
	}))
	web := host(t, srv)
	expect(t, dial(t, web.URL, client.Options{Version: protocol.V20251125, OnProgress: func(protocol.ProgressParams) {
		web.CloseClientConnections()
		close(cut)
	}}), "slow", nil, "whole")
}

func TestConnectionsAreReused(t *testing.T) {
	across(t, []string{pipeline.TransportHTTP, pipeline.TransportSSE}, eras, func(t *testing.T, o client.Options) {
		var opened atomic.Int32
		o.HTTPClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100, DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			opened.Add(1)
			return new(net.Dialer).DialContext(ctx, network, addr)
		}}}
		o.OnProgress = func(protocol.ProgressParams) {}
		c := connect(t, o)
		for range 100 {
			expect(t, c, "chatty", nil, "done")
		}
		if n := opened.Load(); n > 50 {
			t.Errorf("100 calls opened %d connections", n)
		}
	})
}

func TestServersLimits(t *testing.T) {
	across(t, webTransports, eras, func(t *testing.T, o client.Options) {
		srv := own(t, mcpipe.New("small", "1", mcpipe.Options{Logger: new(zerolog.Nop()), Limits: transport.Limits{MessageBytes: 5000, Nesting: 10, Subscriptions: 1}}))
		echo := func(_ context.Context, in text) (string, error) { return in.Text, nil }
		srv.MustAdd(tool("echo", echo), handlers.Template[text, string]{URI: "note://{text}", Func: echo})
		o.Reconnect = true // a WebSocket is closed for a message that is too large
		c, ctx := dial(t, host(t, srv).URL, o), deadline(t)
		_, err := c.Subscribe(ctx, protocol.Interests{URIs: []string{"note://a", "note://b"}})
		says(t, err, "subscriptions")
		_, err = c.CallTool(ctx, "echo", jsontext.Value(`{"text":[[[[[[[[[[[]]]]]]]]]]]}`))
		says(t, err, "nested")
		_, err = c.CallTool(ctx, "echo", text{strings.Repeat("x", 50_000)})
		says(t, err, "large")
		expect(t, c, "echo", text{"alive"}, "alive")
	})
}
