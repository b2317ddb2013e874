package oauth_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/client/oauth"
	"github.com/mcpipe/mcpipe/internal/oauthtest"
	"github.com/mcpipe/mcpipe/protocol"
)

// withEachCredential runs test with options for each kind of credential. They have no Issuer.
func withEachCredential(t *testing.T, test func(*testing.T, oauth.Options)) {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"access_token":"grant","issued_token_type":"urn:ietf:params:oauth:token-type:id-jag"}`)
	}))
	defer provider.Close()
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	workload := oauth.JWTBearer(func(context.Context, string) (string, error) { return "workload", nil })
	enterprise := oauth.Enterprise{TokenURL: provider.URL, IDToken: func(context.Context) (string, error) { return "id", nil }}
	for name, options := range map[string]oauth.Options{
		"a user with a secret":    {Open: oauthtest.Browse, ClientSecret: "secret"},
		"a user with a key":       {Open: oauthtest.Browse, Key: key},
		"a service with a secret": {Grant: oauth.ClientCredentials{}, ClientSecret: "secret"},
		"a service with a key":    {Grant: oauth.ClientCredentials{}, Key: key},
		"a workload":              {Grant: workload},
		"an enterprise user":      {Grant: enterprise},
	} {
		options.ClientID = "app"
		t.Run(name, func(t *testing.T) { test(t, options) })
	}
}

// withoutDocuments has s answer 404 for the metadata whose path begins with prefix.
func withoutDocuments(s *oauthtest.Site, prefix string) {
	s.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
		hidden := strings.HasPrefix(r.URL.Path, prefix)
		if hidden {
			http.NotFound(w, r)
		}
		return hidden
	}
}

// layouts each make a site lead clients to an authorization server in another way, and return that server.
var layouts = map[string]func(*testing.T, *oauthtest.Site) *oauthtest.Site{
	"another origin": func(t *testing.T, s *oauthtest.Site) *oauthtest.Site {
		other := oauthtest.New(t)
		s.Resource["authorization_servers"] = []string{other.Issuer}
		return other
	},
	"its own origin": func(_ *testing.T, s *oauthtest.Site) *oauthtest.Site { return s },
	"no resource metadata": func(_ *testing.T, s *oauthtest.Site) *oauthtest.Site {
		withoutDocuments(s, "/.well-known/oauth-protected-resource")
		return s
	},
	"no metadata at all": func(_ *testing.T, s *oauthtest.Site) *oauthtest.Site {
		withoutDocuments(s, "/.well-known/")
		return s
	},
}

func gotATokenRequest(t *testing.T, s *oauthtest.Site) {
	t.Helper()
	if events := s.Events(); events == "" || events == "authorize" {
		t.Errorf("the authorization server saw %q, and no token request", events)
	}
}

func TestCredentialsGoOnlyToANamedIssuer(t *testing.T) {
	for name, arrange := range layouts {
		t.Run(name, func(t *testing.T) {
			withEachCredential(t, func(t *testing.T, options oauth.Options) {
				s := oauthtest.New(t)
				offered := arrange(t, s)
				_, err := dial(t, s.URL, options)
				saw(t, offered, "")
				says(t, err, `"`+offered.Issuer+`"`)
				says(t, err, "set Options.Issuer")
				if !errors.Is(err, protocol.ErrUnauthorized) {
					t.Errorf("got %v", err)
				}

				for _, options.Issuer = range []string{offered.Issuer, offered.Issuer + "/"} {
					_, _ = dial(t, s.URL, options) // the site grants tokens only to its users
					gotATokenRequest(t, offered)
				}
			})
		})
	}
}

func TestOnlyTheNamedIssuerSaysWhereItsEndpointsAre(t *testing.T) {
	withEachCredential(t, func(t *testing.T, options oauth.Options) {
		s, named, endpoints := oauthtest.New(t), oauthtest.New(t), oauthtest.New(t)
		options.Issuer = named.Issuer
		named.Metadata["token_endpoint"] = endpoints.Issuer + "/token"
		s.Metadata["issuer"] = named.Issuer // with the endpoints of s
		s.Resource["authorization_servers"] = []string{s.Issuer, named.Issuer}
		for range 2 {
			_, _ = dial(t, s.URL, options)
			saw(t, s, "")
			gotATokenRequest(t, endpoints)
			withoutDocuments(s, "/.well-known/oauth-protected-resource")
		}
	})
}

// An authorization server that registers a client chooses the id and the method in its record.
func TestAStoredRecordDoesNotNameTheIssuer(t *testing.T) {
	withEachCredential(t, func(t *testing.T, options oauth.Options) {
		s := oauthtest.New(t)
		method := "client_secret_post"
		if options.Key != nil {
			method = "private_key_jwt"
		}
		options.Store = oauth.Dir(t.TempDir())
		record := `{"v":1,"issuer":"` + s.Issuer + `","tokenEndpoint":"` + s.Issuer + `/token","revocationEndpoint":"` + s.Issuer + `/revoke",` +
			`"clientId":"app","authMethod":"` + method + `","accessToken":"old","refreshToken":"r"}`
		store := func() {
			check(t, options.Store.Update(t.Context(), s.URL, func([]byte) ([]byte, error) { return []byte(record), nil }))
		}
		store()
		_, err := dial(t, s.URL, options)
		saw(t, s, "")
		says(t, err, "set Options.Issuer")
		if options.Key == nil {
			return
		}

		for _, options.Issuer = range []string{"", oauthtest.New(t).Issuer} {
			store()
			tokens, err := oauth.New(s.URL, options)
			check(t, err)
			_, err = tokens.Logout(t.Context())
			saw(t, s, "")
			says(t, err, "deleted, but were not revoked")
		}
	})
}
