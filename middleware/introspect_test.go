package middleware_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpipe/mcpipe/internal/wiretest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
)

func TestIntrospection(t *testing.T) {
	var asked atomic.Int32
	issuer := wiretest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		if id, secret, _ := r.BasicAuth(); id != "mcp" || secret != "s%26cret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		answer, ok := map[string]string{
			"good&x=1": `{"active":true,"sub":"u1","aud":["x","mcp"],"scope":"read write","org":{"id":7}}`,
			"revoked":  `{"active":false,"sub":"u1","aud":"mcp"}`,
			"foreign":  `{"active":true,"sub":"u1","aud":"x"}`,
			"open":     `{"active":true,"sub":"u1"}`,
			"issuer":   `{"active":true,"sub":"u1","aud":"mcp","iss":"another"}`,
			"refresh":  `{"active":true,"sub":"u1","aud":"mcp","token_type":"refresh_token"}`,
			"client":   `{"active":true,"aud":"mcp","client_id":"app","username":"u1"}`,
			"bound":    `{"active":true,"sub":"u1","aud":"mcp","cnf":{"jkt":"x"}}`,
			"old":      `{"active":true,"sub":"u1","aud":"mcp","exp":5}`,
		}[r.PostFormValue("token")]
		if !ok {
			w.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprint(w, answer)
	}))
	options := middleware.IntrospectOptions{URL: issuer.URL, Issuer: "login", Audience: "mcp", ClientID: "mcp", ClientSecret: "s&cret", TenantClaim: "org.id"}
	verifier, err := middleware.Introspect(options)
	if err != nil {
		t.Fatal(err)
	}
	f := serve(t, middleware.Auth(middleware.AuthOptions{Verifier: verifier}), middleware.RequireScopes("write"),
		middleware.Filter(middleware.Confine("tenant", middleware.ByTenant)))
	for range 3 {
		f.read("notes://7/all", bearer("good&x=1")...).Want(200, "notes of 7")
	}
	if asked.Load() != 1 {
		t.Errorf("the issuer was asked %d times about one token", asked.Load())
	}
	for _, token := range []string{"revoked", "foreign", "open", "issuer", "refresh", "client", "bound", "old"} {
		f.Call("whoami", nil, bearer(token)...).Want(401)
	}
	f.Call("whoami", nil, bearer("outage")...).Want(503)

	options.URL = "http://login.example/introspect"
	if _, err := middleware.Introspect(options); err == nil {
		t.Error("plain http to another host was accepted")
	}
}

func TestCacheTokensForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		checks := 0
		verifier := middleware.CacheTokens(middleware.VerifierFunc(func(_ context.Context, lifetime string) (*pipeline.Caller, error) {
			checks++
			d, err := time.ParseDuration(lifetime)
			return &pipeline.Caller{Subject: "u1", Expiry: time.Now().Add(d)}, err
		}), time.Minute)
		for _, step := range []struct {
			wait   time.Duration
			token  string
			checks int
		}{{0, "1h", 1}, {59 * time.Second, "1h", 1}, {time.Second, "1h", 2}, {0, "5s", 3}, {5 * time.Second, "5s", 4}, {0, "bad", 5}, {0, "bad", 6}} {
			time.Sleep(step.wait)
			if _, _ = verifier.Verify(t.Context(), step.token); checks != step.checks {
				t.Fatalf("%+v: %d checks", step, checks)
			}
		}
	})
}
