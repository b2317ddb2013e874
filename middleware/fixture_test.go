package middleware_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/wiretest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
)

type (
	object = wiretest.Object
	none   = struct{}
)

var (
	bearer = wiretest.Bearer
	tokens = middleware.Tokens(map[string]pipeline.Caller{
		"admin":     {Subject: "root", Tenant: "acme", Roles: []string{"admin"}, Scopes: []string{"read", "write"}},
		"user":      {Subject: "u1", Tenant: "acme", Scopes: []string{"read"}},
		"refreshed": {Subject: "u1", Tenant: "acme"},
		"namesake":  {Subject: "u1", Tenant: "acme", Issuer: "elsewhere"},
		"other":     {Subject: "u2", Tenant: "globex"},
		"expired":   {Subject: "u1", Expiry: time.Unix(1, 0)},
		"nobody":    {},
	})
	auth = middleware.Auth(middleware.AuthOptions{Verifier: tokens})
)

type fixture struct {
	*mcpipe.Server
	wiretest.Endpoint
	log *wiretest.Log
}

// serve runs a server with the tools "whoami", "open" (tagged public) and
// "wipe" (tagged admin), and the template notes://{tenant}/all.
func serve(t *testing.T, use ...pipeline.Middleware) fixture {
	log := new(wiretest.Log)
	srv := mcpipe.New("test", "1", mcpipe.Options{Logger: new(zerolog.New(log))})
	srv.Use(use...)
	srv.MustAdd(tool("whoami", whoami), tool("open", whoami, "public"), tool("wipe", whoami, "admin"), notes("notes://{tenant}/all"))
	return fixture{srv, wiretest.Serve(t, srv), log}
}

func tool(name string, f func(context.Context) (string, error), tags ...string) handlers.Tool[none, string] {
	return handlers.Tool[none, string]{Name: name, Tags: tags, Func: func(ctx context.Context, _ none) (string, error) { return f(ctx) }}
}

func whoami(ctx context.Context) (string, error) {
	if caller := pipeline.FromContext(ctx).Caller(); caller != nil {
		return "you are " + caller.Subject, nil
	}
	return "you are anonymous", nil
}

type tenantVars struct {
	Tenant string `json:"tenant,omitempty"`
}

func notes(uri string, tags ...string) handlers.Template[tenantVars, string] {
	return handlers.Template[tenantVars, string]{URI: uri, Tags: tags,
		Func: func(_ context.Context, v tenantVars) (string, error) { return "notes of " + v.Tenant, nil },
		Complete: map[string]handlers.Completer{"tenant": func(context.Context, string, map[string]string) ([]string, error) {
			return []string{"acme", "globex"}, nil
		}}}
}

func (f fixture) read(uri string, headers ...string) wiretest.Reply {
	return f.Do("resources/read", object{"uri": uri}, headers...)
}

const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`

func callOf(name string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + name + `"}}`
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if absent, negated := strings.CutPrefix(part, "!"); strings.Contains(text, absent) == negated {
			t.Errorf("want %s in:\n%s", part, text)
		}
	}
}

func wantPanic(t *testing.T, f func()) {
	t.Helper()
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	f()
}
