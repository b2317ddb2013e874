package login_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe/internal/wiretest"
	"github.com/mcpipe/mcpipe/middleware/login"
)

func TestBadRegistrations(t *testing.T) {
	run(t, func(f *fixture) {
		for _, uri := range []string{
			"", "/back", "http://app.example/back", "https://app.example/back#a", "https://u@app.example/back", "https:///back", "https:app.example",
			"https://*.example/back", "https://\u0430pp.example/back", "javascript:alert(1)", "JavaScript://a/%0aalert(1)", "data:text/html,a", "file:///a",
			"x-safari-https://app.example/back", "microsoft-edge-http://app.example/back", "googlechromes://app.example/back", "web+notes://back",
			"https://app.example/\r\nSet-Cookie:a", "https://app.example/back?a=%", "https://app.example/" + strings.Repeat("a", 512),
		} {
			f.register(object{"redirect_uris": []string{redirectURI, uri}}).want(400, "invalid_redirect_uri")
		}
		f.register(object{}).want(400, "invalid_redirect_uri")
		for _, changes := range []object{
			{"redirect_uris": redirectURI},
			{"grant_types": []string{"client_credentials"}},
			{"response_types": []string{"token"}},
			{"token_endpoint_auth_method": "tls_client_auth"},
			{"token_endpoint_auth_method": "private_key_jwt"},
			{"token_endpoint_auth_method": "private_key_jwt", "jwks_uri": "http://localhost/keys"},
			{"redirect_uris": strings.Fields(strings.Repeat(redirectURI+" ", 100))},
		} {
			f.register(merge(object{"redirect_uris": []string{redirectURI}}, changes)).want(400, "invalid_client_metadata")
		}
		f.do("POST", "/oauth/register", "[").want(400, "invalid_client_metadata")
		f.register(object{"logo_uri": strings.Repeat("a", 64<<10)}).want(413)
	})
}

func TestEditorsRegister(t *testing.T) {
	run(t, func(f *fixture) {
		for name, c := range map[string]struct{ listed, used []string }{
			"VS Code": {[]string{"https://vscode.dev/redirect", "http://127.0.0.1:33418/"}, []string{"https://vscode.dev/redirect", "http://127.0.0.1:50123/"}},
			"Cursor": {
				[]string{"cursor://anysphere.cursor-mcp/oauth/callback", "https://www.cursor.com/agents/mcp/oauth/callback", "http://localhost:8787/callback"},
				[]string{"cursor://anysphere.cursor-mcp/oauth/callback", "http://localhost:8787/callback"}},
		} {
			f.clientID = f.register(object{"client_name": name, "redirect_uris": c.listed, "token_endpoint_auth_method": "none", "application_type": "native",
				"grant_types": []string{"authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"}, "logo_uri": nil, "scope": "made up",
			}).want(201, "!device_code", "!client_secret", c.listed[1]).field("client_id")
			for _, uri := range c.used {
				f.exchange(f.code("redirect_uri", uri), "redirect_uri", uri).want(200)
			}
		}
	})
}

func TestClientSecret(t *testing.T) {
	run(t, func(f *fixture) {
		registered := f.register(object{"redirect_uris": []string{redirectURI}}).want(201, "client_secret_basic", `"client_secret_expires_at":0`)
		secret := registered.field("client_secret")
		f.clientID = registered.field("client_id")
		basic := func(secret string) []string {
			r := &http.Request{Header: http.Header{}}
			r.SetBasicAuth(f.clientID, secret)
			return []string{"Authorization", r.Header.Get("Authorization")}
		}
		code := f.code()
		f.exchange(code).want(401, "invalid_client")
		f.post("/oauth/token", f.exchangeForm(code), basic("wrong")...).want(401, "invalid_client")
		f.post("/oauth/token", f.exchangeForm(code, "client_id", f.otherClient()), basic(secret)...).want(400, "invalid_request")
		tokens := f.post("/oauth/token", f.exchangeForm(code, "client_id", ""), basic(secret)...).want(200)
		f.refresh(tokens).want(401, "invalid_client")
		f.refresh(tokens, "client_secret", secret).want(200)
	})
}

const documentURL = "https://app.example/client.json"

var document = object{"client_id": documentURL, "client_name": "Terminal", "redirect_uris": []string{"http://localhost/callback", "http://127.0.0.1/callback"}}

// publish makes the fixture's client one with a metadata document, and counts its fetches.
func (f *fixture) publish(cacheControl string, changes object) *atomic.Int32 {
	fetches, mux := new(atomic.Int32), http.NewServeMux()
	mux.HandleFunc("/client.json", func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		w.Header().Set("Cache-Control", cacheControl)
		reply(w, http.StatusOK, merge(document, changes))
	})
	f.clientID, f.hosts["app.example"] = documentURL, mux
	return fetches
}

// Claude Code lists a redirect URI without a port, and then picks one.
func TestMetadataDocument(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("", nil)
		const uri = "http://localhost:58135/callback"
		f.authorize("redirect_uri", uri).want(200, "Terminal", "<strong>app.example</strong>", "<strong>localhost:58135</strong>", "Any program on this device")
		f.authorize("redirect_uri", "https://app.example/callback").want(400)
		tokens := f.exchange(f.code("redirect_uri", uri), "redirect_uri", uri).want(200)

		time.Sleep(6 * time.Minute)
		delete(f.hosts, "app.example")
		f.refresh(tokens).want(503)
		f.publish("", nil)
		f.refresh(tokens).want(200)
	})
}

func TestMetadataDocumentIsCachedAsItSays(t *testing.T) {
	for cacheControl, want := range map[string]int32{"": 6, "max-age=3600": 3, "public, max-age=60": 9, "no-store": 18} {
		run(t, func(f *fixture) {
			fetches := f.publish(cacheControl, nil)
			for range 3 {
				for range 2 * len(f.replicas) {
					f.authorize().want(200)
				}
				time.Sleep(3 * time.Minute)
			}
			if fetches.Load() != want {
				t.Errorf("with %q, %d fetches, want %d", cacheControl, fetches.Load(), want)
			}
		})
	}
}

func TestBadMetadataDocuments(t *testing.T) {
	run(t, func(f *fixture) {
		for want, changes := range map[string]object{
			"not its own URL":   {"client_id": "https://other.example/client.json"},
			"lacks client_name": {"client_name": nil},
			"shared secret":     {"token_endpoint_auth_method": "client_secret_post"},
			"JSON Web Key Set":  {"token_endpoint_auth_method": "private_key_jwt", "jwks": object{"keys": 7}},
			"needs jwks_uri":    {"token_endpoint_auth_method": "private_key_jwt"},
			"not a JSON object": {"redirect_uris": 1},
			"at most 64 KiB":    {"padding": strings.Repeat("x", 64<<10)},
		} {
			f.publish("", changes)
			f.authorize().want(400, want)
		}
		f.publish("no-store", object{"redirect_uris": []string{"javascript:alert(1)"}})
		f.authorize("redirect_uri", "").want(400, "not allowed")

		fetches := f.publish("", nil)
		for _, id := range []string{"http://app.example/client.json", "https://app.example", "https://app.example/", "https://u@app.example/client.json",
			"https://app.example/a/../client.json", documentURL + "#a"} {
			f.authorize("client_id", id).want(400, "does not know the client")
		}
		f.hosts["moved.example"] = http.RedirectHandler(documentURL, http.StatusFound)
		f.authorize("client_id", "https://moved.example/client.json").want(400, "cannot be fetched", "!302")
		f.exchange("mcp1c.a.b.c").want(400, "invalid_grant")
		if fetches.Load() != 0 {
			t.Errorf("%d fetches", fetches.Load())
		}
	})
}

func TestSlowDocumentsHoldUpNoSignedInUser(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("no-store", nil)
		tokens := f.signIn()
		var waiting atomic.Int32
		f.hosts["slow.example"] = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			waiting.Add(1)
			<-r.Context().Done()
		})
		start := time.Now()
		var flood sync.WaitGroup
		for i := range 300 {
			flood.Go(func() { f.authorize("client_id", fmt.Sprint("https://slow.example/", i)) })
		}
		synctest.Wait()
		f.caller(f.refresh(tokens).want(200))
		if time.Since(start) > 0 || waiting.Load() != 3*32 {
			t.Errorf("the refresh took %v, beside %d fetches", time.Since(start), waiting.Load())
		}
		flood.Wait()
		if time.Since(start) != 5*time.Second {
			t.Errorf("the fetches ended after %v", time.Since(start))
		}
	})
}

func TestDefaultFetcherDoesNotDialLoopback(t *testing.T) {
	var connections atomic.Int32
	host := httptest.NewUnstartedServer(http.NotFoundHandler())
	host.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	host.StartTLS()
	defer host.Close()
	log := new(wiretest.Log)
	server := must(login.New(login.Options{URL: origin, Provider: login.OIDC(host.URL, "app", "secret"), Allow: login.Domain("acme.example"), Logger: new(zerolog.New(log))}))
	for _, base := range []string{host.URL, strings.Replace(host.URL, "127.0.0.1", "localhost", 1)} {
		w := httptest.NewRecorder()
		server.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/oauth/authorize?client_id="+url.QueryEscape(base+"/client.json"), nil))
		wantText(t, w.Body.String(), "cannot be fetched", "!127.0.0.1")
	}
	if strings.Count(log.String(), "is not a public address") != 2 || connections.Load() != 0 {
		t.Errorf("%d connections; logged %s", connections.Load(), log)
	}
}

// ChatGPT publishes a document with private_key_jwt and a jwks_uri.
func TestClientAssertion(t *testing.T) {
	run(t, func(f *fixture) {
		key := newSigner()
		f.publish("", object{"token_endpoint_auth_method": "private_key_jwt", "jwks_uri": "https://keys.example/jwks.json"})
		f.hosts["keys.example"] = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, key.keys()) })
		asserting := func(key signer, changes object) []string {
			claims := object{"iss": f.clientID, "sub": f.clientID, "aud": origin + "/oauth/token", "jti": rand.Text(), "exp": time.Now().Unix() + 60}
			return []string{"client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer", "client_assertion", key.sign(claims, changes)}
		}
		code := f.code()
		f.exchange(code).want(401, "must authenticate")
		f.exchange(code, asserting(newSigner(), nil)...).want(401, "invalid_client")
		f.exchange(code, append(asserting(key, nil), "client_assertion_type", "other")...).want(401, "invalid_client")
		for _, changes := range []object{{"iss": "other"}, {"sub": "other"}, {"aud": "https://other.example"}, {"jti": nil}, {"exp": nil}, {"exp": 1}, {"exp": time.Now().Unix() + 86400}} {
			f.exchange(code, asserting(key, changes)...).want(401, "invalid_client")
		}
		once := asserting(key, nil)
		tokens := f.exchange(code, once...).want(200)
		f.refresh(tokens, once...).want(401, "already used")
		f.refresh(tokens, append(asserting(key, object{"aud": origin}), "client_id", "")...).want(200)

		f.clientID = f.register(object{"redirect_uris": []string{redirectURI}, "token_endpoint_auth_method": "private_key_jwt", "jwks": key.keys()}).field("client_id")
		f.exchange(f.code(), asserting(key, nil)...).want(200)
	})
}

func TestOneLoginCannotFillTheStoreWithAssertions(t *testing.T) {
	run(t, func(f *fixture) {
		key := newSigner()
		f.clientID = f.register(object{"redirect_uris": []string{redirectURI}, "token_endpoint_auth_method": "private_key_jwt", "jwks": key.keys()}).field("client_id")
		asserting := func() []string {
			claims := object{"iss": f.clientID, "sub": f.clientID, "aud": origin, "jti": rand.Text(), "exp": time.Now().Unix() + 3600}
			return []string{"client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer", "client_assertion", key.sign(claims)}
		}
		tokens := f.exchange(f.code(), asserting()...).want(200)
		for range 107 {
			tokens = f.refresh(tokens, asserting()...).want(200)
		}
		written := f.store.written.Len()
		f.refresh(tokens, asserting()...).want(429, "temporarily_unavailable")
		if f.store.written.Len() != written {
			t.Error("a request past the limit wrote to the store")
		}
		f.exchange(f.code(), asserting()...).want(200) // another login of the same client
		time.Sleep(time.Hour)
		f.refresh(tokens, asserting()...).want(200)
	})
}
