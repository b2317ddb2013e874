package login_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"
)

type object = map[string]any

const providerSecret = "provider-secret"

var encode = base64.RawURLEncoding.EncodeToString

// A signer signs JWTs, and serves its JWKS.
type signer ed25519.PrivateKey

func newSigner() signer {
	_, key, _ := ed25519.GenerateKey(nil)
	return signer(key)
}

func (s signer) sign(layers ...object) string {
	return s.signJSON(must(json.Marshal(merge(layers...))))
}

func (s signer) signJSON(claims []byte) string {
	text := encode([]byte(`{"alg":"EdDSA"}`)) + "." + encode(claims)
	return text + "." + encode(ed25519.Sign(ed25519.PrivateKey(s), []byte(text)))
}

func (s signer) keys() object {
	return object{"keys": []object{{"kty": "OKP", "crv": "Ed25519", "x": encode(s[32:])}}}
}

// merge returns the layers as one, in which nil removes a key.
func merge(layers ...object) object {
	all := object{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	return all
}

func reply(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, value)
}

// A mockProvider is an OpenID provider that signs its user in at once, and rotates
// its refresh tokens. Tests change its fields between requests.
type mockProvider struct {
	issuer   string
	metadata object // changes to the defaults, as are the next two
	idToken  object
	userInfo object
	user     object
	// offline says whether an authorization request gets a refresh token.
	offline func(url.Values) bool
	// intercept may answer a request in the provider's place.
	intercept func(http.ResponseWriter, *http.Request) bool
	key       signer
	idKey     signer // signs the ID tokens
	disabled  bool

	mu        sync.Mutex
	asked     url.Values // the last authorization request
	codes     map[string]url.Values
	live      map[string]bool
	secrets   []string // every code and token that it has issued
	refreshes int
}

func newMockProvider() *mockProvider {
	key := newSigner()
	return &mockProvider{issuer: "https://idp.example", key: key, idKey: key, codes: map[string]url.Values{}, live: map[string]bool{},
		user: object{"sub": "u1", "email": "ada@acme.example", "email_verified": true, "roles": []string{"admin"}},
		offline: func(asked url.Values) bool {
			return strings.Contains(asked.Get("scope"), "offline_access") && asked.Get("prompt") == "consent"
		}}
}

func (p *mockProvider) newSecret(kind string) string {
	secret := kind + "-" + rand.Text()
	p.secrets, p.live[secret] = append(p.secrets, secret), true
	return secret
}

func (p *mockProvider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if p.intercept != nil && p.intercept(w, r) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	origin := "https://" + r.Host
	switch r.URL.Path {
	case "/authorize", "/login/oauth/authorize":
		p.asked = r.URL.Query()
		code := p.newSecret("code")
		p.codes[code] = p.asked
		back := url.Values{"code": {code}, "state": {p.asked.Get("state")}, "iss": {p.issuer}}
		http.Redirect(w, r, p.asked.Get("redirect_uri")+"?"+back.Encode(), http.StatusFound)
	case "/token":
		p.token(w, r)
	case "/keys":
		reply(w, http.StatusOK, p.key.keys())
	case "/userinfo":
		if p.accepts(r) {
			reply(w, http.StatusOK, merge(p.user, p.userInfo))
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	default:
		reply(w, http.StatusOK, merge(object{"issuer": p.issuer, "authorization_endpoint": origin + "/authorize", "token_endpoint": origin + "/token",
			"userinfo_endpoint": origin + "/userinfo", "jwks_uri": origin + "/keys", "authorization_response_iss_parameter_supported": true,
			"scopes_supported": []string{"openid", "email", "profile", "offline_access"}}, p.metadata))
	}
}

func (p *mockProvider) accepts(r *http.Request) bool {
	return !p.disabled && p.live[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
}

// redeem uses up the code or refresh token of r, and returns the authorization request of a code.
func (p *mockProvider) redeem(r *http.Request) (asked url.Values, ok bool) {
	code := r.PostFormValue("code")
	given := code + r.PostFormValue("refresh_token")
	ok, asked = p.live[given] && !p.disabled, p.codes[code]
	delete(p.live, given)
	if code == "" {
		p.refreshes++
		return nil, ok
	}
	return asked, ok && asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier"))
}

func (p *mockProvider) token(w http.ResponseWriter, r *http.Request) {
	_, secret, _ := r.BasicAuth()
	if p.metadata["token_endpoint_auth_methods_supported"] != nil {
		secret = r.PostFormValue("client_secret")
	}
	if secret != providerSecret {
		reply(w, http.StatusUnauthorized, object{"error": "invalid_client"})
		return
	}
	asked, ok := p.redeem(r)
	if !ok {
		reply(w, http.StatusBadRequest, object{"error": "invalid_grant", "error_description": fmt.Sprint("no good: ", r.PostForm)})
		return
	}
	claims := object{"iss": p.issuer, "aud": "app", "exp": time.Now().Add(time.Hour).Unix()}
	answer := object{"access_token": p.newSecret("access"), "token_type": "Bearer", "expires_in": 3600}
	if asked != nil {
		claims["nonce"] = asked.Get("nonce")
	}
	if asked == nil || p.offline(asked) {
		answer["refresh_token"] = p.newSecret("refresh")
	}
	answer["id_token"] = p.idKey.sign(claims, p.user, p.idToken)
	reply(w, http.StatusOK, answer)
}

// failing returns an intercept that answers the requests for one path.
func failing(path string, status int, body object) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == path {
			reply(w, status, body)
		}
		return r.URL.Path == path
	}
}
