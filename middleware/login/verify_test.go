package login_test

import (
	"context"
	"errors"
	"net/url"
	"testing"
	"time"

	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/protocol"
)

// The replica that has just accepted a token remembers it, and must still follow the store and the clock.
func TestTokenThatWasAcceptedIsJudgedAgain(t *testing.T) {
	for name, tt := range map[string]struct {
		change func(*fixture, response)
		want   error
	}{
		"unchanged":     {func(*fixture, response) {}, nil},
		"expired":       {func(*fixture, response) { time.Sleep(15 * time.Minute) }, middleware.ErrInvalidToken},
		"store is down": {func(f *fixture, _ response) { f.store.down.Store(true) }, protocol.ErrUnavailable},
		"revoked": {func(f *fixture, tokens response) {
			f.post("/oauth/revoke", url.Values{"client_id": {f.clientID}, "token": {tokens.field("refresh_token")}}).want(200)
		}, middleware.ErrInvalidToken},
	} {
		run(t, func(f *fixture) {
			tokens := f.signIn()
			f.caller(tokens)
			tt.change(f, tokens)
			if _, err := f.replicas[0].Verify(context.Background(), tokens.field("access_token")); !errors.Is(err, tt.want) {
				t.Errorf("%s: got %v, want %v", name, err, tt.want)
			}
		})
	}
	run(t, func(f *fixture) {
		tokens := f.signIn()
		f.wantCaller(tokens, "u1 of acme.example, roles [admin], scopes [read]")
		f.provider.user["roles"] = []string{"guest"}
		f.refresh(tokens).want(200)
		f.wantCaller(tokens, "u1 of acme.example, roles [guest], scopes [read]")
	})
}

// A verifier that wraps the server's may grant more for one request, such as a role from a database.
func TestChangeToACallerIsNotRemembered(t *testing.T) {
	run(t, func(f *fixture) {
		tokens := f.signIn()
		for range 2 {
			caller := f.caller(tokens)
			caller.Tenant, caller.Roles[0], caller.Scopes, caller.Claims["plan"] = "other", "owner", append(caller.Scopes, "write"), "paid"
			f.wantCaller(tokens, "u1 of acme.example, roles [admin], scopes [read]")
			if plan := f.caller(tokens).Claims["plan"]; plan != nil {
				t.Errorf("a later request has the claim %v", plan)
			}
		}
	})
}
