package middleware

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mcpipe/mcpipe/internal/oauth"
	"github.com/mcpipe/mcpipe/pipeline"
)

// IntrospectOptions configure [Introspect]. URL, Issuer and Audience are required.
type IntrospectOptions struct {
	URL                    string // of the introspection endpoint
	Issuer                 string
	Audience               string // this server's identifier, which a token must be for
	ClientID, ClientSecret string // this server's credentials at the endpoint

	// The claims that describe the caller are "sub", "tenant" and "roles" by default.
	SubjectClaim, TenantClaim, RolesClaim string

	CacheFor time.Duration // how long a revoked token may still work; 30 s by default
	Client   *http.Client
}

// Introspect returns a verifier that asks an authorization server about each
// token, as RFC 7662 describes.
func Introspect(o IntrospectOptions) (Verifier, error) {
	if o.Issuer == "" || o.Audience == "" {
		return nil, errors.New("token introspection needs an Issuer and an Audience")
	}
	if err := oauth.CheckURL(o.URL); err != nil {
		return nil, err
	}
	return CacheTokens(VerifierFunc(o.verify), cmp.Or(o.CacheFor, 30*time.Second)), nil
}

func (o IntrospectOptions) verify(ctx context.Context, token string) (*pipeline.Caller, error) {
	if len(token) > oauth.MaxTokenBytes {
		return nil, ErrInvalidToken
	}
	form := url.Values{"token": {token}, "token_type_hint": {"access_token"}}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, o.URL, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, oauth.Unavailable(err)
	}
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if o.ClientID != "" {
		r.SetBasicAuth(url.QueryEscape(o.ClientID), url.QueryEscape(o.ClientSecret))
	}
	body, err := oauth.Fetch(o.Client, r)
	if err != nil {
		return nil, err
	}
	var claims oauth.Claims
	if err := json.Unmarshal(body, &claims); err != nil {
		return nil, oauth.Unavailable(err)
	}
	switch {
	case claims["active"] != true:
		return nil, ErrInvalidToken
	case cmp.Or(claims.Text("iss"), o.Issuer) != o.Issuer:
		return nil, errors.New("the token is from another issuer")
	case !slices.Contains(claims.List("aud"), o.Audience):
		return nil, errors.New("the token is for another audience")
	case !strings.EqualFold(cmp.Or(claims.Text("token_type"), "bearer"), "bearer") && claims.Text("token_type") != "access_token":
		return nil, errors.New("the token is not a bearer access token")
	}
	return claims.Caller(o.Issuer, o.SubjectClaim, o.TenantClaim, o.RolesClaim)
}
