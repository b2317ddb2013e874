package main

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"
	"golang.org/x/oauth2"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

// startProvider serves an OpenID provider that signs one user in at once.
func startProvider(s *server) ([]string, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	key, err := jwk.Import(public)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	provider := httptest.NewServer(mux)
	s.cleanups = append(s.cleanups, provider.Close)
	answer := func(path string, reply func(*http.Request) object) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(encode(reply(r))) // the server reports a failure
		})
	}
	answer("/.well-known/openid-configuration", func(*http.Request) object {
		return object{"issuer": provider.URL, "authorization_endpoint": provider.URL + "/authorize",
			"token_endpoint": provider.URL + "/token", "jwks_uri": provider.URL + "/keys"}
	})
	answer("/keys", func(*http.Request) object { return object{"keys": []jwk.Key{key}} })
	mux.HandleFunc("/authorize", func(w http.ResponseWriter, r *http.Request) {
		// The nonce serves as the code, so that the provider need not remember it.
		back := url.Values{"code": {r.FormValue("nonce")}, "state": {r.FormValue("state")}}
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+back.Encode(), http.StatusFound)
	})
	answer("/token", func(r *http.Request) object {
		claims := object{"iss": provider.URL, "aud": fixture.Audience, "exp": time.Now().Add(time.Hour).Unix(), "nonce": r.FormValue("code"),
			"sub": "user", "name": "A User", "email": "user@example.com", "email_verified": true, "roles": []string{"reader"}}
		idToken, _ := jws.Sign(encode(claims), jws.WithKey(jwa.EdDSA(), private)) // the server reports a missing token
		return object{"access_token": "access", "token_type": "Bearer", "expires_in": 3600, "id_token": string(idToken)}
	})
	return []string{"-login", provider.URL}, nil
}

// signedIn returns m with a login before it.
func signedIn(m metric) metric {
	measure := m.measure
	m.measure = func(s *server, w workload, length time.Duration) (float64, error) {
		if err := s.signIn(); err != nil {
			return 0, fmt.Errorf("signing in: %w", err)
		}
		return measure(s, w, length)
	}
	return m
}

var hiddenInput = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)">`)

// signIn does what a client and its user's browser do, and gives the clients of s the token.
func (s *server) signIn() error {
	codes := make(chan string, 1)
	callback := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { codes <- r.FormValue("code") }))
	defer callback.Close()
	jar, _ := cookiejar.New(nil) // it never fails
	browser, base := &http.Client{Jar: jar}, "http://"+s.addr+"/oauth/"

	metadata := encode(object{"redirect_uris": []string{callback.URL}, "token_endpoint_auth_method": "none"})
	registration, err := s.fetch(browser, http.MethodPost, base+"register", "application/json", string(metadata))
	var registered struct {
		ID string `json:"client_id"`
	}
	if err != nil || json.Unmarshal(registration, &registered) != nil {
		return errors.Join(errors.New("the client could not register"), err)
	}
	client := oauth2.Config{ClientID: registered.ID, RedirectURL: callback.URL,
		Endpoint: oauth2.Endpoint{AuthURL: base + "authorize", TokenURL: base + "token", AuthStyle: oauth2.AuthStyleInParams}}

	verifier := oauth2.GenerateVerifier()
	page, err := s.fetch(browser, http.MethodGet, client.AuthCodeURL("state", oauth2.S256ChallengeOption(verifier)), "", "")
	if err != nil {
		return err
	}
	consent := url.Values{"decision": {"approve"}}
	for _, input := range hiddenInput.FindAllStringSubmatch(string(page), -1) {
		consent.Set(input[1], html.UnescapeString(input[2]))
	}
	if _, err := s.fetch(browser, http.MethodPost, base+"consent", "application/x-www-form-urlencoded", consent.Encode()); err != nil {
		return err
	}
	if len(codes) == 0 {
		return errors.New("the browser was not sent back to the client")
	}
	token, err := client.Exchange(s.ctx, <-codes, oauth2.VerifierOption(verifier))
	if err != nil {
		return err
	}
	s.token = token.AccessToken
	return nil
}

// fetch returns the body of a successful response, after any redirects.
func (s *server) fetch(browser *http.Client, method, target, contentType, body string) ([]byte, error) {
	req, err := http.NewRequestWithContext(s.ctx, method, target, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", contentType)
	res, err := browser.Do(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	if res.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s: %s: %.200s", res.Request.URL.Path, res.Status, data)
	}
	return data, err
}
