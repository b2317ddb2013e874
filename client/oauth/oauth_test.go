package oauth_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwt"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/client/oauth"
	"github.com/mcpipe/mcpipe/internal/oauthtest"
	"github.com/mcpipe/mcpipe/internal/wiretest/wire"
	"github.com/mcpipe/mcpipe/protocol"
)

const login = "register authorize authorization_code"

func TestSignsInOverEveryTransport(t *testing.T) {
	for _, transport := range []string{"http", "sse", "websocket"} {
		for _, v := range []protocol.Version{protocol.V20260728, protocol.V20251125} {
			s := oauthtest.New(t)
			tokens, err := oauth.New(s.URL, oauth.Options{Open: oauthtest.Browse})
			check(t, err)
			c, err := client.Dial(t.Context(), s.URL, client.Options{Transport: transport, Version: v, HTTPClient: &http.Client{Transport: tokens}})
			check(t, err)
			check(t, call(t.Context(), c, "read"))
			check(t, c.Close())
			saw(t, s, login)
		}
	}
}

func TestStepsUpAndKeepsItsScopes(t *testing.T) {
	s := oauthtest.New(t)
	c := signedIn(t, s, nil)
	check(t, errors.Join(call(t.Context(), c, "write"), call(t.Context(), c, "read"), call(t.Context(), c, "write")))
	saw(t, s, login+" "+login)
}

func TestAScopeThatIsWithheldIsAskedForOnce(t *testing.T) {
	s := oauthtest.New(t)
	s.Intercept = func(_ http.ResponseWriter, r *http.Request) bool {
		r.URL.RawQuery = strings.ReplaceAll(r.URL.RawQuery, "+write", "")
		return false
	}
	c := signedIn(t, s, nil)
	for range 3 {
		if err := call(t.Context(), c, "write"); !slices.Equal(oauth.MissingScopes(err), []string{"write"}) {
			t.Fatalf("got %v", err)
		}
	}
	saw(t, s, login+" "+login)
}

func TestClientsThatShareAStoreRefreshOnce(t *testing.T) {
	s, dir := oauthtest.New(t), oauth.Dir(filepath.Join(t.TempDir(), "tokens"))
	clients := []*client.Client{signedIn(t, s, dir), signedIn(t, s, dir), signedIn(t, s, dir)}
	saw(t, s, login)
	for range 3 {
		s.Expire()
		var all sync.WaitGroup
		for i := range 12 {
			all.Go(func() {
				if err := call(t.Context(), clients[i%3], "read"); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		saw(t, s, "refresh_token")
	}
	files, _ := filepath.Glob(string(dir) + "/*")
	for _, path := range append(files, string(dir)) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 || len(files) != 2 {
			t.Errorf("%s among %d files: %v, %v", path, len(files), info.Mode(), err)
		}
	}
}

func TestRefreshesBeforeATokenExpires(t *testing.T) {
	s := oauthtest.New(t)
	s.ExpiresIn = -1
	c := signedIn(t, s, nil)
	s.ExpiresIn = 3600
	check(t, errors.Join(call(t.Context(), c, "read"), call(t.Context(), c, "read")))
	saw(t, s, login+" refresh_token")
}

func TestAnOutageOfTheIssuerLosesNoToken(t *testing.T) {
	s := oauthtest.New(t)
	c := signedIn(t, s, nil)
	s.Expire()
	s.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/token" {
			http.Error(w, "down, with "+r.PostFormValue("refresh_token"), http.StatusServiceUnavailable)
		}
		return r.URL.Path == "/token"
	}
	if err := call(t.Context(), c, "read"); !errors.Is(err, client.ErrDisconnected) || strings.Contains(err.Error(), "secret") {
		t.Fatalf("got %v", err)
	}
	s.Intercept = nil
	check(t, call(t.Context(), c, "read"))
	saw(t, s, login+" refresh_token")
}

func TestALostRefreshTokenLeadsToANewLogin(t *testing.T) {
	s, dir := oauthtest.New(t), oauth.Dir(t.TempDir())
	c := signedIn(t, s, dir)
	s.Forget()
	if _, err := dial(t, s.URL, oauth.Options{Store: dir}); !errors.Is(err, protocol.ErrUnauthorized) {
		t.Fatalf("with no way to ask the user: %v", err)
	}
	check(t, call(t.Context(), c, "read"))
	saw(t, s, login+" refresh_token "+login)
}

// redirecting returns an Open that comes back with each of the queries, in which
// STATE stands for the login's state.
func redirecting(queries ...string) func(context.Context, string) error {
	return func(ctx context.Context, link string) error {
		u, err := url.Parse(link)
		for _, query := range queries {
			err = errors.Join(err, oauthtest.Browse(ctx, u.Query().Get("redirect_uri")+"?"+strings.ReplaceAll(query, "STATE", u.Query().Get("state"))))
		}
		return err
	}
}

func TestTheUserSaysNo(t *testing.T) {
	s := oauthtest.New(t)
	_, err := dial(t, s.URL, oauth.Options{Open: redirecting("state=other&error=stray", "error=stray", "state=STATE&error=access_denied&iss="+s.Issuer)})
	refusal, _ := errors.AsType[*oauth.Error](err)
	asProtocol, _ := errors.AsType[*protocol.Error](err)
	if refusal == nil || refusal.Code != "access_denied" || !errors.Is(err, protocol.ErrUnauthorized) || !asProtocol.Remote() || errors.Is(err, client.ErrDisconnected) {
		t.Errorf("got %v", err)
	}
	_, err = dial(t, s.URL, oauth.Options{Open: redirecting("state=STATE&error=words_of_another&iss=https://other.example")})
	if says(t, err, "comes from the issuer"); strings.Contains(err.Error(), "words_of_another") {
		t.Errorf("got %v", err)
	}
	saw(t, s, "register register")
}

func TestWaitingRequestsShareARefusal(t *testing.T) {
	const requests = 5
	s := oauthtest.New(t)
	var arrived, all sync.WaitGroup
	arrived.Add(requests)
	s.Intercept = func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/mcp" {
			arrived.Done()
			arrived.Wait()
		}
		return false
	}
	tokens, err := oauth.New(s.URL, oauth.Options{Open: redirecting("state=STATE&error=access_denied&iss=" + s.Issuer)})
	check(t, err)
	for range requests {
		all.Go(func() {
			if _, err := client.Dial(t.Context(), s.URL, client.Options{HTTPClient: &http.Client{Transport: tokens}}); !errors.As(err, new(*oauth.Error)) {
				t.Errorf("got %v", err)
			}
		})
	}
	all.Wait()
	saw(t, s, "register")
}

func TestAWebApplicationTakesTheRedirect(t *testing.T) {
	s, queries := oauthtest.New(t), make(chan url.Values, 1)
	app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { queries <- r.URL.Query() }))
	defer app.Close()
	_, err := dial(t, s.URL, oauth.Options{ClientID: "app", Open: oauthtest.Browse, RedirectURL: app.URL + "/back",
		Receive: func(context.Context, string) (url.Values, error) { return <-queries, nil }})
	check(t, err)
	saw(t, s, "authorize authorization_code")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// TestRefusesMetadata gives the site a public name. Its transport makes no request but to the site.
func TestRefusesMetadata(t *testing.T) {
	const origin = "https://mcp.example"
	for _, c := range []struct {
		name  string
		value any
		want  string
	}{
		{"resource", "https://other.example/mcp", "another resource"},
		{"resource", origin + "/m", "another resource"},
		{"authorization_servers", []string{}, "no authorization server"},
		{"authorization_servers", []string{"http://login.example"}, "not an https URL"},
		{"authorization_servers", []string{"http://127.0.0.1:1"}, "local address"},
		{"issuer", "https://other.example", "another issuer"},
		{"token_endpoint", "https://[fe80::1]/token", "local address"},
		{"token_endpoint", "https://10.0.0.1/token", "local address"},
		{"token_endpoint", "https://[fd00::1]/token", "local address"},
		{"token_endpoint", "https://[::ffff:0.0.0.0]/token", "local address"},
		{"token_endpoint", "https://app.localhost/token", "local address"},
		{"token_endpoint", "https://LOCALHOST./token", "local address"},
		{"authorization_endpoint", "javascript:void(0)", "not an https URL"},
		{"authorization_endpoint", "file:///notes", "not an https URL"},
		{"code_challenge_methods_supported", []string{"plain"}, "PKCE"},
		{"registration_endpoint", "", "does not let clients register"},
	} {
		s := oauthtest.New(t)
		s.Resource = map[string]any{"resource": origin + "/mcp", "authorization_servers": []string{origin}}
		s.Metadata = map[string]any{"issuer": origin, "authorization_endpoint": origin + "/authorize", "token_endpoint": origin + "/token",
			"registration_endpoint": origin + "/register", "code_challenge_methods_supported": []string{"S256"}}
		s.Resource[c.name], s.Metadata[c.name] = c.value, c.value
		_, err := dial(t, origin+"/mcp", oauth.Options{
			Open: func(context.Context, string) error { return errors.New("the user was asked") },
			Base: roundTripper(func(r *http.Request) (*http.Response, error) {
				if r.URL.Host != "mcp.example" {
					return nil, errors.New("a request left the site")
				}
				r = r.Clone(r.Context())
				r.URL.Scheme, r.URL.Host = "http", strings.TrimPrefix(s.Issuer, "http://")
				return http.DefaultTransport.RoundTrip(r)
			}),
		})
		says(t, err, c.want)
		saw(t, s, "")
	}
}

func TestSecretsStayWhereTheyBelong(t *testing.T) {
	s, other := oauthtest.New(t), oauthtest.New(t)
	options := oauth.Options{ClientID: "app", Open: oauthtest.Browse}
	tokens, err := oauth.New(s.URL, options)
	check(t, err)
	check(t, tokens.Login(t.Context()))
	other.Intercept = func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") != "" || r.Method == http.MethodPost {
			t.Errorf("another origin got %s %s", r.Method, r.URL)
		}
		return false
	}
	resp, err := wire.Endpoint{URL: other.URL, HTTP: &http.Client{Transport: tokens}}.Send(t.Context(), http.MethodGet, "", nil)
	check(t, err)
	resp.Close()

	s.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/token" {
			http.Redirect(w, r, other.Issuer+"/token", http.StatusTemporaryRedirect)
		}
		return r.URL.Path == "/token"
	}
	says(t, tokens.Login(t.Context()), "status 307")

	s.Resource["authorization_servers"] = []string{other.Issuer}
	says(t, tokens.Login(t.Context()), `the client "app" belongs to`)
	options.Issuer = s.Issuer
	_, err = dial(t, s.URL, options)
	says(t, err, "names the authorization server")
}

func TestSignsAssertionsWithEachKindOfKey(t *testing.T) {
	rsaKey, err1 := rsa.GenerateKey(rand.Reader, 2048)
	ecKey, err2 := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	_, edKey, err3 := ed25519.GenerateKey(rand.Reader)
	check(t, errors.Join(err1, err2, err3))
	for algorithm, key := range map[jwa.SignatureAlgorithm]crypto.Signer{jwa.RS256(): rsaKey, jwa.ES384(): ecKey, jwa.EdDSA(): edKey} {
		s, assertions := oauthtest.New(t), make(chan string, 1)
		s.Intercept = func(_ http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == "/token" {
				assertions <- r.PostFormValue("client_assertion")
			}
			return false
		}
		_, err := dial(t, s.URL, oauth.Options{Issuer: s.Issuer, ClientID: "app", Key: key, Open: oauthtest.Browse})
		check(t, err)
		_, err = jwt.ParseString(<-assertions, jwt.WithKey(algorithm, key.Public()), jwt.WithAudience(s.Issuer), jwt.WithIssuer("app"), jwt.WithSubject("app"))
		check(t, err)
	}
}

func TestStoredRecords(t *testing.T) {
	const format1 = `{"v":1,"issuer":"https://login.example","tokenEndpoint":"https://login.example/token","resource":"r",` +
		`"clientId":"app","authMethod":"none","scopes":["read"],"accessToken":"stored","refreshToken":"r","expiry":"2200-01-01T00:00:00Z","refreshAt":"2200-01-01T00:00:00Z"}`
	for record, want := range map[string]string{format1: "Bearer stored", `{"v":2}`: "format 2", `{"accessToken":"secret`: "damaged"} {
		dir := t.TempDir()
		sum := sha256.Sum256([]byte("https://mcp.example/mcp"))
		check(t, os.WriteFile(filepath.Join(dir, hex.EncodeToString(sum[:])+".json"), []byte(record), 0o600))
		_, err := dial(t, "wss://MCP.example:443/mcp/?a=b", oauth.Options{Store: oauth.Dir(dir), Base: roundTripper(func(r *http.Request) (*http.Response, error) {
			return nil, errors.New(r.Header.Get("Authorization"))
		})})
		says(t, err, want)
	}
}

func TestBadOptions(t *testing.T) {
	for want, options := range map[string]oauth.Options{
		"either Open":         {Open: oauthtest.Browse, Grant: oauth.ClientCredentials{}},
		"Grant needs":         {Grant: oauth.ClientCredentials{}},
		"ClientSecret needs":  {ClientSecret: "s"},
		"MetadataURL must":    {MetadataURL: "https://app.example"},
		"RedirectURL must":    {RedirectURL: "http://app.example/back"},
		"needs a RedirectURL": {Receive: func(context.Context, string) (url.Values, error) { return nil, nil }},
	} {
		_, err := oauth.New("https://mcp.example", options)
		says(t, err, want)
	}
	_, err := oauth.New("http://mcp.example", oauth.Options{})
	says(t, err, "https")
}
