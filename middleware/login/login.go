// Package login signs users in with a company's identity provider. It is an OAuth
// authorization server that MCP clients can register with, in front of a provider
// that they cannot.
//
//	signIn, err := login.New(login.Options{
//		URL:      "https://mcp.example/mcp",
//		Provider: login.Google(clientID, clientSecret),
//		Allow:    login.Domain("acme.example"),
//	})
//	srv.Use(middleware.Auth(middleware.AuthOptions{Verifier: signIn, Resource: signIn.Resource()}))
//	signIn.Mount(mux)
//	mux.Handle("/mcp", srv)
//
// A login has four steps, and any replica serves any of them. /oauth/authorize
// asks for the user's consent. /oauth/consent takes it, and sends the browser to
// the provider. /oauth/callback learns who the user is, applies the [Rule], and
// gives the client a code. /oauth/token exchanges that for this server's own
// tokens. Nothing is stored for a login until the rule has let its user in.
package login

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe/internal/lru"
	"github.com/mcpipe/mcpipe/internal/oauth"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/state"
)

// Options configure [New]. URL, Provider and Allow are required.
type Options struct {
	// URL is that of the MCP endpoint, as clients reach it. Its origin is the
	// issuer of the tokens, and the provider must know the redirect URI
	// ORIGIN/oauth/callback.
	URL      string
	Provider Provider
	// Allow decides who may sign in, and as what.
	Allow Rule

	// Name is what the pages call this server. By default it is the host of URL.
	Name string
	// Scopes are those that clients may ask for.
	Scopes []Scope

	// Store keeps the logins. By default they are in memory. Give it the server's
	// Backend, so that replicas share them and they outlast a restart. If that is not
	// in memory and Store is not set, every token is refused with 503.
	Store state.Store
	// AccessTTL is how long an access token works, and so how long a user whom the
	// provider has disabled stays in. It is 15 minutes by default.
	AccessTTL time.Duration
	// RefreshTTL is how long a login lasts without a refresh; 30 days by default.
	RefreshTTL time.Duration

	// ConsentPage and ErrorPage replace the built-in pages. They are executed with
	// a [Consent] and a [Problem].
	ConsentPage, ErrorPage *template.Template

	// DocumentClient fetches clients' metadata documents and keys, from URLs that
	// anyone can choose. The default connects to public addresses only, and a
	// replacement, such as one for an egress proxy, takes over that duty.
	DocumentClient *http.Client
	// Logger gets sign-ins, refusals and failures. By default that is JSON lines on stderr.
	Logger *zerolog.Logger
}

// A Server is the authorization server. It is an [http.Handler] for its own
// routes, and a [middleware.Verifier] of the tokens that it issues.
type Server struct {
	options    Options
	issuer     string
	resource   *middleware.ProtectedResource
	provider   *provider
	documents  *documents
	grants     *grants
	callbacks  limiter
	seenStates *lru.Cache[string, struct{}]                 // by their digests
	verified   *lru.Cache[[sha256.Size]byte, verifiedToken] // by the digest of the token
	sameSite   *http.CrossOriginProtection
	mux        *http.ServeMux

	log      *zerolog.Logger
	noisyLog zerolog.Logger // for what anonymous requests can cause
}

// New returns a server. It does not contact the provider before the first login.
func New(o Options) (*Server, error) {
	if o.Allow == nil {
		return nil, errors.New(`login: Allow needs a rule for who may sign in, such as login.Domain("acme.example")`)
	}
	endpoint, err := parseEndpoint(o.URL)
	if err != nil {
		return nil, fmt.Errorf("login: URL: %w", err)
	}
	if err := checkScopes(o.Scopes); err != nil {
		return nil, fmt.Errorf("login: Scopes: %w", err)
	}
	o.Scopes = slices.Clone(o.Scopes)
	o.Name = cmp.Or(o.Name, endpoint.Host)
	o.AccessTTL = cmp.Or(o.AccessTTL, 15*time.Minute)
	o.RefreshTTL = cmp.Or(o.RefreshTTL, 30*24*time.Hour)
	if o.AccessTTL < time.Second || o.RefreshTTL < o.AccessTTL {
		return nil, errors.New("login: AccessTTL must be at least a second, and RefreshTTL at least AccessTTL")
	}
	o.ConsentPage = cmp.Or(o.ConsentPage, pages.Lookup("consent.html"))
	o.ErrorPage = cmp.Or(o.ErrorPage, pages.Lookup("error.html"))

	s := &Server{
		options:    o,
		issuer:     originOf(endpoint),
		documents:  newDocuments(o.DocumentClient),
		grants:     &grants{store: newStore(o.Store), namespace: o.URL + " " + o.Provider.Issuer, ttl: o.RefreshTTL},
		callbacks:  newLimiter(),
		seenStates: lru.New[string, struct{}](maxSeenStates),
		verified:   lru.New[[sha256.Size]byte, verifiedToken](verifiedBytes),
		sameSite:   http.NewCrossOriginProtection(),
		mux:        http.NewServeMux(),
		log:        cmp.Or(o.Logger, pipeline.Logger(context.Background())),
	}
	s.noisyLog = s.log.Sample(&zerolog.BurstSampler{Burst: 20, Period: time.Second})
	s.resource = &middleware.ProtectedResource{URL: o.URL, AuthorizationServers: []string{s.issuer}, Scopes: s.basicScopes(), Name: o.Name}
	if s.provider, err = newProvider(o.Provider, s.issuer+callbackPath); err != nil {
		return nil, fmt.Errorf("login: Provider: %w", err)
	}
	if err := s.sameSite.AddTrustedOrigin(s.issuer); err != nil { // a proxy may change the Host header
		return nil, fmt.Errorf("login: URL: %w", err)
	}
	s.Mount(s.mux)
	return s, nil
}

// Resource returns the description of the MCP endpoint, for [middleware.AuthOptions].
func (s *Server) Resource() *middleware.ProtectedResource { return s.resource }

func parseEndpoint(text string) (*url.URL, error) {
	if err := oauth.CheckURL(text); err != nil {
		return nil, err
	}
	if strings.ContainsAny(text, "?#@") {
		return nil, fmt.Errorf("%q must have no user, query or fragment", text)
	}
	return url.Parse(text)
}

// originOf returns the origin of u as a browser writes it.
func originOf(u *url.URL) string {
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}
