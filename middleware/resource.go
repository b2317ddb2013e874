package middleware

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mcpipe/mcpipe/protocol"
)

// A ProtectedResource tells OAuth clients where to get a token for this server
// (RFC 9728). Name it in [AuthOptions], and serve it:
//
//	mux.Handle(resource.Path(), resource)
type ProtectedResource struct {
	URL                  string   `json:"resource"` // of the MCP endpoint, as clients reach it
	AuthorizationServers []string `json:"authorization_servers"`
	Scopes               []string `json:"scopes_supported,omitzero"` // what a client should first ask for; RequireScopes enforces
	Name                 string   `json:"resource_name,omitzero"`
}

// Path returns the path at which clients look for the metadata.
func (p *ProtectedResource) Path() string { return p.location().Path }

func (p *ProtectedResource) check() {
	if p == nil {
		return
	}
	if u, err := url.Parse(p.URL); err != nil || u.Host == "" || len(p.AuthorizationServers) == 0 {
		panic("middleware: a ProtectedResource needs an absolute URL and at least one authorization server")
	}
}

func (p *ProtectedResource) location() *url.URL {
	p.check()
	u, _ := url.Parse(p.URL)
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: "/.well-known/oauth-protected-resource" + strings.TrimSuffix(u.Path, "/")}
}

// ServeHTTP serves the metadata, to pages of any origin too, since it is public.
func (p *ProtectedResource) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Access-Control-Allow-Origin", "*")
	h.Set("Access-Control-Allow-Headers", "*")
	switch r.Method {
	case http.MethodOptions:
		w.WriteHeader(http.StatusNoContent)
	case http.MethodGet, http.MethodHead:
		h.Set("Content-Type", "application/json")
		_ = json.MarshalWrite(w, struct { // if that fails, the client is gone
			*ProtectedResource
			Methods []string `json:"bearer_methods_supported"`
		}{p, []string{"header"}})
	default:
		h.Set("Allow", "GET, HEAD, OPTIONS")
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}

// challenge points the Bearer challenge of err, if it has one, to the metadata.
func (p *ProtectedResource) challenge(err error) error {
	if p == nil || err == nil {
		return err
	}
	e, ok := errors.AsType[*protocol.Error](err)
	if !ok || e.Remote() || !strings.HasPrefix(e.Challenge, "Bearer") {
		return err
	}
	challenge := withParam(e.Challenge, "resource_metadata", p.location().String())
	if len(p.Scopes) > 0 {
		challenge = withParam(challenge, "scope", strings.Join(p.Scopes, " "))
	}
	return withChallenge(e, challenge)
}

var quoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", " ", "\n", " ")

// withParam adds a parameter to a challenge that lacks it.
func withParam(challenge, name, value string) string {
	if strings.Contains(challenge, " "+name+`="`) {
		return challenge
	}
	if strings.Contains(challenge, "=") {
		challenge += ","
	}
	return challenge + " " + name + `="` + quoter.Replace(value) + `"`
}
