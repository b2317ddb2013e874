// Package oauth signs a client in to an MCP server. Its [Transport] finds the
// server's authorization server, gets a token when the server asks for one,
// refreshes it, and asks for more scopes when a call needs them.
//
//	login, err := oauth.New(url, oauth.Options{Open: showLink, Store: oauth.Dir(dir)})
//	if err != nil {
//		return err
//	}
//	c, err := client.Dial(ctx, url, client.Options{HTTPClient: &http.Client{Transport: login}})
//
// A program that acts for no user sets [Options.Grant] in place of Open.
package oauth

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// Options configure a [Transport]. With neither Open nor Grant, it only uses and
// refreshes the tokens that are in its Store.
type Options struct {
	// Open shows the user the page on which to sign in, by opening a browser or by
	// printing the link. The Transport then waits up to ten minutes for the redirect.
	Open func(ctx context.Context, link string) error
	// RedirectURL is where the browser comes back to. The Transport listens there
	// while it waits, by default on a free port of 127.0.0.1 at /callback.
	RedirectURL string
	// Receive is for a web application that serves RedirectURL itself. It waits
	// for the redirect whose query has that state, and returns the query.
	Receive func(ctx context.Context, state string) (url.Values, error)

	// Grant gets tokens without a user. It needs a ClientID and an Issuer.
	Grant Grant

	// ClientID names a client that was registered beforehand. Without one, the
	// Transport uses MetadataURL if the authorization server takes metadata
	// documents, and otherwise registers under Name.
	ClientID     string
	ClientSecret string
	MetadataURL  string // an https URL with a path
	Name         string
	// Key, if set, authenticates the client with signed JWTs (private_key_jwt).
	// It is an RSA, ECDSA or Ed25519 key, and KeyID is its optional name.
	Key   crypto.Signer
	KeyID string
	// Issuer is the only authorization server to use. A ClientSecret, a Key or a Grant
	// needs it, or signing in fails with an [*IssuerError]. Other clients by default use the
	// first that the server names, and a ClientID stays bound to the one it first worked with.
	Issuer string

	// Scopes are asked for besides those that the server wants.
	Scopes []string
	// Store keeps the tokens; by default they are kept in memory.
	Store Store
	// Base makes all HTTP requests; by default it is [http.DefaultTransport].
	Base http.RoundTripper
}

// A Transport is an [http.RoundTripper] that adds a token to the requests for
// one MCP server. It is safe for concurrent use, and signs in once for all
// requests that need it at the same time.
type Transport struct {
	server  *url.URL // in canonical form
	options Options

	current  atomic.Pointer[credentials] // nil until they are loaded
	renewing chan struct{}               // held while they are replaced
	failure  atomic.Pointer[error]       // of the latest renewal that failed
}

// New returns a transport for the MCP server at a URL. Since tokens must not
// travel in the clear, that is an https or wss URL, or one on loopback.
func New(server string, options Options) (*Transport, error) {
	u, err := url.Parse(server)
	if err != nil {
		return nil, fmt.Errorf("the server's URL is not valid: %w", errors.Unwrap(err))
	}
	u = canonical(u)
	if !isProtected(u) {
		return nil, errors.New("signing in needs a server at an https or wss URL, or on loopback")
	}
	options.Name = cmp.Or(options.Name, "mcpipe")
	if options.Store == nil {
		options.Store = new(memoryStore)
	}
	if options.Base == nil {
		options.Base = http.DefaultTransport
	}
	if err := options.check(); err != nil {
		return nil, err
	}
	return &Transport{server: u, options: options, renewing: make(chan struct{}, 1)}, nil
}

func (o *Options) check() error {
	switch {
	case o.Grant != nil && o.Open != nil:
		return errors.New("set either Open, to sign a user in, or a Grant")
	case o.Grant != nil && o.ClientID == "" && o.MetadataURL == "":
		return errors.New("a Grant needs a ClientID")
	case o.ClientSecret != "" && (o.ClientID == "" || o.Key != nil):
		return errors.New("a ClientSecret needs a ClientID, and excludes a Key")
	case o.Key != nil && o.ClientID == "" && o.MetadataURL == "":
		return errors.New("a Key needs a ClientID or a MetadataURL")
	case o.Receive != nil && o.RedirectURL == "":
		return errors.New("the function Receive needs a RedirectURL")
	}
	if u, err := url.Parse(o.MetadataURL); o.MetadataURL != "" && (err != nil || u.Scheme != "https" || len(u.Path) < 2) {
		return errors.New("the MetadataURL must be an https URL with a path")
	}
	if o.RedirectURL == "" {
		return nil
	}
	u, err := url.Parse(o.RedirectURL)
	if err != nil || !isProtected(u) || o.Receive == nil && u.Scheme != "http" {
		return errors.New("the RedirectURL must be an http URL on loopback or, with Receive, an https URL")
	}
	return nil
}

// RoundTrip sends r with the token. If the server refuses it for the lack of a
// valid token or of a scope, it gets a new one and sends r again. Where that is
// not possible or does not help, it returns the server's refusal.
//
// A request for another origin, or with an Authorization header, is sent as it is.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !sameOrigin(canonical(r.URL), t.server) || r.Header.Get("Authorization") != "" {
		return t.options.Base.RoundTrip(r)
	}
	c, err := t.freshCredentials(r.Context())
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		return nil, err
	}
	repeatable := r.GetBody != nil || r.Body == nil || r.Body == http.NoBody
	tried := attempts{closing: r.Method == http.MethodDelete}
	for body := r.Body; ; {
		earlierFailure := t.failure.Load()
		resp, err := t.options.Base.RoundTrip(withToken(r, body, c.AccessToken))
		if err != nil {
			return nil, err
		}
		challenge, refused := challengeOf(resp)
		if !refused || !repeatable {
			return resp, nil
		}
		used := c
		c, err = t.renew(r.Context(), earlierFailure, func() (*credentials, error) { return t.respond(r.Context(), used, challenge, &tried) })
		if errors.Is(err, errNoRemedy) {
			return resp, nil
		}
		_ = resp.Body.Close()
		if err == nil && r.GetBody != nil {
			body, err = r.GetBody()
		}
		if err != nil {
			return nil, err
		}
	}
}

func withToken(r *http.Request, body io.ReadCloser, token string) *http.Request {
	r = r.Clone(r.Context())
	r.Body = body
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	return r
}

// Login gets new tokens now, whether or not the Store has any. It keeps the
// scopes of an earlier login.
func (t *Transport) Login(ctx context.Context) error {
	if t.options.Open == nil && t.options.Grant == nil {
		return errors.New("signing in needs Options.Open or Options.Grant")
	}
	_, err := t.renew(ctx, t.failure.Load(), func() (*credentials, error) {
		old, err := t.load(ctx)
		if err != nil {
			return nil, err
		}
		challenge, err := t.probe(ctx)
		if err != nil {
			return nil, err
		}
		return t.signIn(ctx, old, challenge)
	})
	return err
}

// Logout deletes the stored tokens, and has the authorization server revoke them
// if it can. They are deleted also when that fails. It reports whether there were any.
func (t *Transport) Logout(ctx context.Context) (bool, error) {
	var stored []byte
	err := t.options.Store.Update(ctx, t.storeKey(), func(old []byte) ([]byte, error) {
		stored = old
		return nil, nil
	})
	if err != nil {
		return false, err
	}
	t.current.Store(nil)
	c, err := decodeCredentials(stored)
	if err == nil && c.AccessToken != "" {
		err = t.revoke(ctx, c)
	}
	if err != nil {
		return true, fmt.Errorf("the tokens are deleted, but were not revoked: %w", err)
	}
	return c.AccessToken != "", nil
}

// canonical returns u as RFC 8707 names a resource, with http for ws.
func canonical(u *url.URL) *url.URL {
	scheme := strings.Replace(u.Scheme, "ws", "http", 1)
	port := map[string]string{"http": ":80", "https": ":443"}[scheme]
	return &url.URL{Scheme: scheme, Host: strings.TrimSuffix(strings.ToLower(u.Host), port), Path: u.Path, RawPath: u.RawPath}
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && a.Host == b.Host }

func isLoopback(u *url.URL) bool {
	addr, _ := netip.ParseAddr(u.Hostname())
	return addr.Unmap().IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}

// isProtected reports whether what is sent to u is hidden from the network.
func isProtected(u *url.URL) bool {
	return u.Scheme == "https" && u.Host != "" || u.Scheme == "http" && isLoopback(u)
}

const (
	requestTimeout = 15 * time.Second // for one request to an authorization server
	loginTimeout   = 10 * time.Minute // for the user
	maxDocument    = 1 << 20
)
