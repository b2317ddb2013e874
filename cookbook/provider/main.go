// Command provider stands in for an OpenID provider such as Google, so that you can try
// package login without registering an application. It signs in anybody under any
// address, and takes any client id and secret, so it serves only this machine:
//
//	provider -http 127.0.0.1:9000
//
// Its issuer is then http://127.0.0.1:9000. It gives no refresh tokens, so users sign in
// again when their access token expires.
package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"flag"
	"fmt"
	"html/template"
	"log"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"
)

// The form posts to the page's own URL, whose query has the authorization request.
var signInPage = template.Must(template.New("").Parse(`<!doctype html><html lang="en"><meta charset="utf-8"><title>Sign in</title>
<body style="font: 1rem/1.5 system-ui; max-width: 30rem; margin: 4rem auto">
<h1>Sign in to {{.}}</h1>
<p>This is a stand-in for your identity provider. It believes any address.
<form method="post"><label>Address <input name="email" type="email" value="ada@acme.example" required></label> <button>Sign in</button></form>`))

type provider struct {
	issuer string
	key    jwk.Key
}

func newProvider(issuer string) (http.Handler, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	key, err := jwk.Import(private)
	if err != nil {
		return nil, err
	}
	if err := jwk.AssignKeyID(key); err != nil {
		return nil, err
	}
	public, err := key.PublicKey()
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, map[string]string{
			"issuer": issuer, "authorization_endpoint": issuer + "/authorize", "token_endpoint": issuer + "/token", "jwks_uri": issuer + "/keys",
		})
	})
	mux.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, map[string][]jwk.Key{"keys": {public}})
	})
	mux.HandleFunc("GET /authorize", func(w http.ResponseWriter, r *http.Request) {
		_ = signInPage.Execute(w, r.FormValue("client_id"))
	})
	mux.HandleFunc("POST /authorize", provider{issuer, key}.signIn)
	mux.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, map[string]string{"token_type": "Bearer", "access_token": rand.Text(), "id_token": r.FormValue("code")})
	})
	return mux, nil
}

// signIn sends the user back with a code. The code is the ID token itself, so nothing is stored.
func (p provider) signIn(w http.ResponseWriter, r *http.Request) {
	back, err := url.Parse(r.FormValue("redirect_uri"))
	if err != nil || !isLoopback(back.Hostname()) {
		http.Error(w, "the redirect_uri must be on this machine", http.StatusBadRequest)
		return
	}
	token, err := p.sign(map[string]any{
		"iss": p.issuer, "aud": r.FormValue("client_id"), "nonce": r.FormValue("nonce"), "exp": time.Now().Add(time.Minute).Unix(),
		"sub": r.FormValue("email"), "email": r.FormValue("email"), "email_verified": true,
	})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	back.RawQuery = url.Values{"code": {string(token)}, "state": {r.FormValue("state")}}.Encode()
	http.Redirect(w, r, back.String(), http.StatusSeeOther)
}

func (p provider) sign(claims map[string]any) ([]byte, error) {
	payload, err := json.Marshal(claims)
	if err != nil {
		return nil, err
	}
	return jws.Sign(payload, jws.WithKey(jwa.ES256(), p.key))
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, value)
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// issuerAt returns the issuer for an address to listen on.
func issuerAt(addr string) (string, error) {
	if host, _, _ := net.SplitHostPort(addr); !isLoopback(host) {
		return "", fmt.Errorf("%q is not a loopback address and port, such as 127.0.0.1:9000; anybody who reaches this provider can sign in", addr)
	}
	return "http://" + addr, nil
}

func run(addr string) error {
	issuer, err := issuerAt(addr)
	if err != nil {
		return err
	}
	handler, err := newProvider(issuer)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Println("The issuer is", issuer)
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	return server.Serve(listener)
}

func main() {
	addr := flag.String("http", "127.0.0.1:9000", "loopback address to listen on")
	flag.Parse()
	log.Fatal(run(*addr))
}
