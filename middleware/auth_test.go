package middleware_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/wiretest"
	"github.com/mcpipe/mcpipe/internal/wiretest/wire"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

func TestAuthTakesOnlyValidTokens(t *testing.T) {
	f := serve(t, middleware.Auth(middleware.AuthOptions{Verifier: tokens, Header: "x-api-key"}))
	for _, headers := range [][]string{bearer("user"), {"Authorization", "bearer   user"}, {"X-API-Key", "user"}} {
		f.Call("whoami", nil, headers...).Want(200, "you are u1")
	}
	for challenge, cases := range map[string][][]string{
		"Bearer":                       {nil, {"Authorization", "Basic user"}},
		`Bearer error="invalid_token"`: {bearer("wrong"), bearer("expired"), bearer("nobody"), {"X-API-Key", "use"}},
	} {
		for _, headers := range cases {
			if got := f.Call("whoami", nil, headers...).Want(401).Header.Get("WWW-Authenticate"); got != challenge {
				t.Errorf("%v: challenge %q, want %q", headers, got, challenge)
			}
		}
	}
	f.Call("whoami", nil, append(bearer("user"), bearer("admin")...)...).Want(400, "more than one token")
	f.Call("whoami", nil, "X-Api-Key", "user", "X-Api-Key", "admin").Want(400, "more than one token")
	f.Call("whoami", nil, "X-Api-Key", "user", "X-Api-Key", "user, user").Want(200)
	f.URL += "?access_token=user"
	f.Call("whoami", nil).Want(401)
}

func TestRefusedCallerGetsNoSession(t *testing.T) {
	f := serve(t, auth)
	f.Post(initialize).Want(401)
	response, err := wire.Endpoint{URL: f.URL}.Do(t.Context(), http.MethodGet, "")
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		t.Fatalf("SSE: %v, %v", response, err)
	}
	response.Close()
	if _, status := dial(t, f.URL); status != http.StatusUnauthorized {
		t.Errorf("WebSocket: status %d", status)
	}
	if n := len(f.Connections()); n != 0 {
		t.Errorf("%d connections", n)
	}
}

func dial(t *testing.T, url string, subprotocols ...string) (*websocket.Conn, int) {
	t.Helper()
	ws, response, err := (&websocket.Dialer{Subprotocols: subprotocols}).Dial("ws"+strings.TrimPrefix(url, "http"), nil)
	if response == nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if ws != nil {
		t.Cleanup(func() { ws.Close() })
	}
	return ws, response.StatusCode
}

func TestBrowserTokenInSubprotocol(t *testing.T) {
	f := serve(t, auth)
	ws, status := dial(t, f.URL, "mcp", middleware.BearerSubprotocol+base64.RawURLEncoding.EncodeToString([]byte("user")))
	if ws == nil || ws.Subprotocol() != "mcp" {
		t.Fatalf("status %d; the token must not be echoed", status)
	}
	var reply []byte
	for _, message := range []string{initialize, callOf("whoami")} {
		_ = ws.WriteMessage(websocket.TextMessage, []byte(message))
		_, reply, _ = ws.ReadMessage()
	}
	wantText(t, string(reply), "you are u1")
}

func TestStdioTokenComesFromEnvironment(t *testing.T) {
	if os.Getenv("AUTH_TEST_CHILD") != "" {
		_ = serve(t, auth).ServeStdio(t.Context())
		return
	}
	for token, want := range map[string]string{"user\n": "<nil>", "": "set MCP_TOKEN"} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = []string{"AUTH_TEST_CHILD=1", "GORACE=atexit_sleep_ms=0", "MCP_TOKEN=" + token}
		c, err := client.Start(t.Context(), cmd)
		wantText(t, fmt.Sprint(err), want)
		if err == nil {
			_ = c.Close()
		}
	}
}

func TestEnvironmentTokenIsForStandardInputAlone(t *testing.T) {
	t.Setenv("MCP_TOKEN", "user")
	f := serve(t, auth)
	f.Call("whoami", nil).Want(401)
	ours, theirs := net.Pipe()
	defer ours.Close()
	go func() { _ = f.ServeConn(t.Context(), transport.Lines(pipeline.TransportStdio, theirs)) }()
	go func() { _, _ = io.WriteString(ours, initialize+"\n") }()
	reply, _ := transport.Lines("test", ours).Read(1 << 20)
	wantText(t, string(reply), "a token is required")
}

func TestSessionBelongsToItsCaller(t *testing.T) {
	f := serve(t, auth)
	id := f.Post(initialize, bearer("user")...).Want(200).Header.Get(protocol.HeaderSession)
	for token, status := range map[string]int{"user": 200, "refreshed": 200, "other": 404, "namesake": 404, "wrong": 401} {
		f.Post(callOf("whoami"), append(bearer(token), protocol.HeaderSession, id)...).Want(status)
	}
}

func TestPublicItems(t *testing.T) {
	hideSecret := middleware.Filter(middleware.HideTags("secret"))
	f := serve(t, middleware.Auth(middleware.AuthOptions{Verifier: tokens, PublicTags: []string{"public"}}), hideSecret)
	f.MustAdd(tool("hidden", whoami, "public", "secret"))
	f.Do("tools/list", nil).Want(200, `"open"`).Lacks("whoami")
	f.Call("open", nil).Want(200, "anonymous")
	absent := f.Call("absent", nil).Want(401)
	for _, name := range []string{"whoami", "hidden"} {
		f.Call(name, nil).Want(401, absent.Body)
	}
	f.read("notes://acme/all").Want(401)
	f.Do("acme/custom", nil).Want(401)
	f.Call("open", nil, bearer("wrong")...).Want(401)

	// A session that began anonymously goes to the caller who signs in on it.
	session := []string{protocol.HeaderSession, f.Post(initialize).Want(200).Header.Get(protocol.HeaderSession)}
	f.Post(callOf("whoami"), session...).Want(401)
	f.Post(callOf("whoami"), append(bearer("user"), session...)...).Want(200, "you are u1")
	f.Post(callOf("open"), session...).Want(404)
	f.Post(callOf("open"), append(bearer("other"), session...)...).Want(404)
}

func TestPublicMethods(t *testing.T) {
	f := serve(t, middleware.Auth(middleware.AuthOptions{Verifier: tokens, PublicMethods: []string{"tools/list"}}))
	f.Post(initialize).Want(200)
	f.Do("tools/list", nil).Want(200, "whoami")
	f.Call("open", nil).Want(401)
	f.Do("resources/templates/list", nil).Want(401)
}

func TestAdoptedCallerAndOverride(t *testing.T) {
	f := serve(t, middleware.Auth(middleware.AuthOptions{}), middleware.Filter(middleware.HideTags("admin")))
	own := handlers.NewMux(handlers.MuxOptions{})
	if err := own.Add(tool("own", whoami, "admin"), tool("boom", func(context.Context) (string, error) { panic("secret") })); err != nil {
		t.Fatal(err)
	}
	e := wiretest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := pipeline.WithHandler(r.Context(), own)
		if cookie, err := r.Cookie("user"); err == nil {
			ctx = pipeline.WithCaller(ctx, &pipeline.Caller{Subject: cookie.Value})
		}
		f.ServeHTTP(w, r.WithContext(ctx))
	}))
	e.Call("own", nil, bearer("user")...).Want(401)
	e.Call("own", nil, "Cookie", "user=u7").Want(200, "you are u7")
	e.Call("whoami", nil, "Cookie", "user=u7").Want(200, "unknown tool")
	e.Call("own", object{"x": 1}, "Cookie", "user=u7").Want(200, `"isError":true`)
	e.Call("boom", nil, "Cookie", "user=u7").Want(200, "reference").Lacks("secret")
}

func TestVerifierErrors(t *testing.T) {
	f := serve(t, middleware.Auth(middleware.AuthOptions{Verifier: middleware.VerifierFunc(func(_ context.Context, token string) (*pipeline.Caller, error) {
		return nil, map[string]error{"down": protocol.ErrUnavailable, "bad": errors.New("row 17 differs")}[token]
	})}))
	f.Call("whoami", nil, bearer("down")...).Want(503)
	f.Call("whoami", nil, bearer("bad")...).Want(401).Lacks("row 17")
	f.Call("whoami", nil, bearer("neither caller nor error")...).Want(401)
}

func TestScopesAndResourceMetadata(t *testing.T) {
	resource := &middleware.ProtectedResource{URL: "https://mcp.example/mcp", AuthorizationServers: []string{"https://login.example"}, Scopes: []string{"read"}}
	const metadata = `resource_metadata="https://mcp.example/.well-known/oauth-protected-resource/mcp"`
	f := serve(t, middleware.Auth(middleware.AuthOptions{Verifier: tokens, Resource: resource}),
		middleware.ForTags(middleware.RequireScopes("write"), "admin"), // before the filter, and still it reveals nothing
		middleware.Filter(middleware.TagNeedsScope("admin", "read")))
	if got, want := f.Call("wipe", nil).Want(401).Header.Get("WWW-Authenticate"), "Bearer "+metadata+`, scope="read"`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	got := f.Call("wipe", nil, bearer("user")...).Want(403).Header.Get("WWW-Authenticate")
	if want := `Bearer error="insufficient_scope", scope="read write", ` + metadata; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	f.Call("wipe", nil, bearer("admin")...).Want(200, "you are root")
	f.Call("wipe", nil, bearer("other")...).Want(200, "unknown tool")
	f.Call("whoami", nil, bearer("other")...).Want(200, "you are u2")

	response, err := http.Get(wiretest.Serve(t, resource).URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	wantText(t, string(body), `"resource":"https://mcp.example/mcp"`, `"authorization_servers":["https://login.example"]`)
}

func TestPublicTagsBoundPublicMethods(t *testing.T) {
	f := serve(t, middleware.Auth(middleware.AuthOptions{PublicMethods: []string{"tools/list", "tools/call"}, PublicTags: []string{"public"}}))
	f.Do("tools/list", nil).Want(200, `"open"`).Lacks("whoami")
	f.Call("whoami", nil).Want(200, "unknown tool")
}

func TestImpliedScopes(t *testing.T) {
	implies := map[string][]string{"write": {"files"}, "files": {"files:read", "write"}}
	f := serve(t, middleware.Auth(middleware.AuthOptions{Verifier: tokens, Implies: implies}), middleware.RequireScopes("files:read"))
	f.Call("whoami", nil, bearer("admin")...).Want(200, "you are root")
	f.Call("whoami", nil, bearer("user")...).Want(403)
}

func TestScopeForSubscribingHoldsInBothEras(t *testing.T) {
	f := serve(t, auth, middleware.ForMethods(middleware.RequireScopes("write"), protocol.MethodSubscribe))
	session := append(bearer("user"), protocol.HeaderSession, f.Post(initialize, bearer("user")...).Header.Get(protocol.HeaderSession))
	f.Post(`{"jsonrpc":"2.0","id":1,"method":"resources/subscribe","params":{"uri":"notes://acme/all"}}`, session...).Want(403)
	f.Do(protocol.MethodListen, object{"notifications": object{"resourceSubscriptions": []string{"notes://acme/all"}}}, bearer("user")...).Want(403)
}

func TestRevokedTokenGetsNoUpdates(t *testing.T) {
	for _, transport := range []string{"http", "sse", "websocket"} {
		for name, c := range map[string]struct {
			becomes []string // what the token is at each check after the announcement; the last repeats
			ends    bool
		}{
			"unchanged":            {[]string{"admin"}, false},
			"an outage":            {[]string{"down", "admin"}, false},
			"revoked":              {[]string{"wrong"}, true},
			"revoked in an outage": {[]string{"down", "wrong"}, true},
			"demoted":              {[]string{"demoted", "wrong"}, true}, // a client that reconnects is refused
		} {
			t.Run(transport+" "+name, func(t *testing.T) {
				mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
					var announced atomic.Bool
					var checks atomic.Int32
					f := serve(t, middleware.Auth(middleware.AuthOptions{Verifier: middleware.VerifierFunc(func(ctx context.Context, token string) (*pipeline.Caller, error) {
						if announced.Load() {
							token = c.becomes[min(int(checks.Add(1)), len(c.becomes))-1]
						}
						switch token {
						case "down":
							return nil, protocol.ErrUnavailable
						case "demoted":
							return &pipeline.Caller{Subject: "root", Tenant: "acme", Scopes: []string{"read", "write"}}, nil
						}
						return tokens.Verify(ctx, token)
					})}))
					const uri = "notes://a/all"
					options := mcptest.Options{Version: v, Transport: transport, Header: http.Header{"Authorization": {"Bearer admin"}}}
					sub, err := mcptest.Connect(t, f.Server, options).Subscribe(t.Context(), protocol.Interests{URIs: []string{uri}})
					if err != nil {
						t.Fatal(err)
					}
					announced.Store(true)
					_ = f.Announce(t.Context(), uri)
					if change, err := sub.Next(t.Context()); (err != nil) != c.ends {
						t.Errorf("got %v, %v", change, err)
					}
				})
			})
		}
	}
}

func TestPublicSubscriptionIsDelivered(t *testing.T) {
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		f := serve(t, middleware.Auth(middleware.AuthOptions{PublicMethods: []string{protocol.MethodSubscribe, protocol.MethodListen}}))
		f.read("notes://a/all").Want(401)
		sub, err := mcptest.Connect(t, f.Server, mcptest.Options{Version: v}).Subscribe(t.Context(), protocol.Interests{URIs: []string{"notes://a/all"}})
		if err != nil {
			t.Fatal(err)
		}
		_ = f.Announce(t.Context(), "notes://a/all")
		if change, err := sub.Next(t.Context()); change.URI != "notes://a/all" {
			t.Errorf("got %v, %v", change, err)
		}
	})
}

func TestNotifyingDuringInitializeKeepsTheSessionID(t *testing.T) {
	f := serve(t, func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			_ = pipeline.Notify(ctx, "notifications/acme/hello", nil)
			return next.ServeMCP(ctx, req)
		})
	})
	id := f.Post(initialize).Want(200).Header.Get(protocol.HeaderSession)
	f.Post(callOf("whoami"), protocol.HeaderSession, id).Want(200, "acme/hello", "anonymous")
}

func TestAuthMisuseIsReported(t *testing.T) {
	for _, resource := range []*middleware.ProtectedResource{{URL: "/mcp", AuthorizationServers: []string{"https://login.example"}}, {URL: "https://mcp.example"}} {
		wantPanic(t, func() { middleware.Auth(middleware.AuthOptions{Resource: resource}) })
	}
	f := serve(t, middleware.Filter(middleware.NeedsTenant), middleware.Auth(middleware.AuthOptions{Verifier: tokens}))
	f.Call("whoami", nil, bearer("user")...).Want(200, "unknown tool")
	wantText(t, f.log.String(), "a filter runs before middleware.Auth")
}
