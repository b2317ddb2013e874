package main

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jwt"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

// A service starts something on loopback that lasts as long as our server, and
// returns the flags that point the server at it.
type service func(*server) (flags []string, err error)

var errNoRedis = errors.New("redis-server is not on PATH")

// startRedis runs Redis on the driver's core.
func startRedis(s *server) ([]string, error) {
	binary, err := exec.LookPath("redis-server")
	if err != nil {
		return nil, errNoRedis
	}
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(addr)
	cmd := exec.CommandContext(s.ctx, binary, "--bind", host, "--port", port, "--save", "")
	return []string{"-redis", addr}, s.launch(cmd, addr)
}

// startIssuer serves a JWKS, and gives the clients of s a token signed with its key.
func startIssuer(s *server) ([]string, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	public, err := jwk.Import(&key.PublicKey)
	if err != nil {
		return nil, err
	}
	claims, err := jwt.NewBuilder().Issuer(fixture.Issuer).Audience([]string{fixture.Audience}).Subject("user").
		Expiration(time.Now().Add(time.Hour)).Claim("roles", []string{"reader"}).Build()
	if err != nil {
		return nil, err
	}
	token, err := jwt.Sign(claims, jwt.WithKey(jwa.RS256(), key))
	if err != nil {
		return nil, err
	}
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string][]jwk.Key{"keys": {public}}) // the server reports a failure
	}))
	s.token, s.cleanups = string(token), append(s.cleanups, issuer.Close)
	return []string{"-production", issuer.URL}, nil
}
