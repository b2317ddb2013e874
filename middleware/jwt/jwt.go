// Package jwt verifies JSON Web Tokens against an issuer's published keys.
//
//	verifier, err := jwt.New(jwt.Options{
//		Issuer:     "https://login.example",
//		Audience:   "https://mcp.example/mcp",
//		KeysURL:    "https://login.example/jwks.json",
//		Algorithms: []string{"RS256"},
//	})
//	srv.Use(middleware.Auth(middleware.AuthOptions{Verifier: verifier}))
package jwt

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"
	"github.com/lestrrat-go/jwx/v3/jwt"

	"github.com/mcpipe/mcpipe/internal/oauth"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
)

const (
	clockSkew = 30 * time.Second // for nbf and iat; expiry is exact
	tokenTTL  = time.Minute
)

// Options configure [New]. The first four are required.
type Options struct {
	Issuer     string
	Audience   string   // this server's identifier, which a token must be for
	KeysURL    string   // of the issuer's JWKS
	Algorithms []string // public-key algorithms, such as "RS256", "ES256" or "EdDSA"

	// The claims that describe the caller are "sub", "tenant" and "roles" by
	// default. A dotted name, such as "realm_access.roles", reaches into an object.
	SubjectClaim, TenantClaim, RolesClaim string

	Client *http.Client // fetches the keys
}

// New returns a verifier of tokens that have the right signature, algorithm,
// issuer and audience, and an expiry. Scopes come from the scope or scp claim.
//
// The keys are fetched on first use, again when a token names an unknown one,
// and every five minutes. While the issuer is down, known keys last an hour.
func New(o Options) (middleware.Verifier, error) {
	if o.Issuer == "" || o.Audience == "" || len(o.Algorithms) == 0 {
		return nil, errors.New("jwt: Issuer, Audience and Algorithms are all required")
	}
	if err := oauth.CheckURL(o.KeysURL); err != nil {
		return nil, fmt.Errorf("jwt: KeysURL: %w", err)
	}
	for _, name := range o.Algorithms {
		if algorithm, ok := jwa.LookupSignatureAlgorithm(name); !ok || algorithm.IsSymmetric() || algorithm == jwa.NoSignature() {
			return nil, fmt.Errorf("jwt: %q is not a public-key signature algorithm", name)
		}
	}
	o.Algorithms = slices.Clone(o.Algorithms)
	return middleware.CacheTokens(&verifier{Options: o, keys: keySet{url: o.KeysURL, client: o.Client}}, tokenTTL), nil
}

type verifier struct {
	Options
	keys keySet
}

func (v *verifier) Verify(ctx context.Context, token string) (*pipeline.Caller, error) {
	if len(token) > oauth.MaxTokenBytes {
		return nil, fmt.Errorf("the token has more than %d bytes", oauth.MaxTokenBytes)
	}
	message, err := jws.ParseString(token, jws.WithCompact())
	if err != nil {
		return nil, errors.New("the token is not a signed JWT") // the library's error could quote it
	}
	header := message.Signatures()[0].ProtectedHeaders()
	algorithm, _ := header.Algorithm()
	if !slices.Contains(v.Algorithms, algorithm.String()) {
		return nil, fmt.Errorf("the algorithm %.20q is not allowed", algorithm)
	}
	id, _ := header.KeyID()
	keys, err := v.keys.find(ctx, id, algorithm.String())
	if err != nil {
		return nil, err
	}
	options := []jwt.ParseOption{jwt.WithIssuer(v.Issuer), jwt.WithAudience(v.Audience),
		jwt.WithRequiredClaim(jwt.ExpirationKey), jwt.WithAcceptableSkew(clockSkew)}
	for _, key := range keys {
		options = append(options, jwt.WithKey(algorithm, key))
	}
	if _, err := jwt.ParseString(token, options...); err != nil {
		return nil, err
	}
	var claims oauth.Claims
	if err := json.Unmarshal(message.Payload(), &claims); err != nil {
		return nil, err
	}
	caller, err := claims.Caller(v.Issuer, v.SubjectClaim, v.TenantClaim, v.RolesClaim)
	if err == nil && !time.Now().Before(caller.Expiry) {
		return nil, middleware.ErrInvalidToken.Withf("the token has expired")
	}
	return caller, err
}
