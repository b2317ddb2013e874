package oauth

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// requestToken puts the tokens that form is good for into c.
func (t *Transport) requestToken(ctx context.Context, c *credentials, form url.Values) error {
	token, err := t.post(ctx, c, form)
	if err != nil {
		return err
	}
	if token.Type() != "Bearer" {
		return fmt.Errorf("the authorization server issued a token of type %.40q, not a bearer token", token.TokenType)
	}
	c.AccessToken, c.RefreshToken = token.AccessToken, cmp.Or(token.RefreshToken, c.RefreshToken)
	c.Expiry, c.RefreshAt = token.Expiry, time.Time{}
	if !token.Expiry.IsZero() {
		c.RefreshAt = token.Expiry.Add(-min(time.Until(token.Expiry)/4, time.Minute))
	}
	return nil
}

// post makes a token request of any grant type. An [*Error] says that it was refused for good.
func (t *Transport) post(ctx context.Context, c *credentials, form url.Values) (*oauth2.Token, error) {
	form.Set("resource", c.Resource)
	if err := t.addAssertion(form, c); err != nil {
		return nil, err
	}
	// Of the library's requests, this one takes any parameters, the grant type included.
	config := clientcredentials.Config{TokenURL: c.TokenEndpoint, ClientID: c.ClientID, EndpointParams: form, AuthStyle: oauth2.AuthStyleInParams}
	if c.AuthMethod != authNone {
		config.ClientSecret = c.ClientSecret
	}
	if c.AuthMethod == authBasic {
		config.AuthStyle = oauth2.AuthStyleInHeader
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, t.httpClient()))
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case err == nil:
		return token, nil
	case !answered:
		return nil, unavailableError{err}
	case refusal.ErrorCode == "" || refusal.ErrorCode == "temporarily_unavailable" || isUnavailable(refusal.Response.StatusCode):
		// The library's own message has the body, which may repeat a secret.
		return nil, unavailableError{fmt.Errorf("%.200q answered with status %d", c.TokenEndpoint, refusal.Response.StatusCode)}
	}
	return nil, &Error{Code: refusal.ErrorCode, Description: refusal.ErrorDescription}
}

// revoke ends the tokens of c at their issuer, if that offers it (RFC 7009).
func (t *Transport) revoke(ctx context.Context, c *credentials) error {
	if c.RevocationEndpoint == "" {
		return nil
	}
	for _, token := range slices.Compact([]string{cmp.Or(c.RefreshToken, c.AccessToken), c.AccessToken}) {
		form, header := url.Values{"token": {token}}, http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
		if c.AuthMethod == authBasic {
			(&http.Request{Header: header}).SetBasicAuth(url.QueryEscape(c.ClientID), url.QueryEscape(c.ClientSecret))
		} else {
			form.Set("client_id", c.ClientID)
		}
		if c.AuthMethod == authPost {
			form.Set("client_secret", c.ClientSecret)
		}
		if err := t.addAssertion(form, c); err != nil {
			return err
		}
		status, body, err := t.exchange(ctx, http.MethodPost, c.RevocationEndpoint, header, []byte(form.Encode()))
		if err != nil {
			return err
		}
		// Some issuers cannot revoke an access token, which then lasts until it expires.
		if status >= http.StatusMultipleChoices && !bytes.Contains(body, []byte("unsupported_token_type")) {
			return refusalIn(status, body)
		}
	}
	return nil
}

// addAssertion authenticates a client that has a key (RFC 7523). The audience is
// the issuer, so that the assertion is of no use at another.
func (t *Transport) addAssertion(form url.Values, c *credentials) error {
	if c.AuthMethod != authKey {
		return nil
	}
	algorithm, err := algorithmOf(t.options.Key)
	if err != nil {
		return err
	}
	if !sameIssuer(c.Issuer, t.options.Issuer) { // Logout takes the record of any issuer
		return fmt.Errorf("the Key signs only for Options.Issuer, and not for %.200q", c.Issuer)
	}
	now := time.Now()
	claims, err := json.Marshal(map[string]any{
		"iss": c.ClientID, "sub": c.ClientID, "aud": c.Issuer, "jti": rand.Text(), "iat": now.Unix(), "exp": now.Add(5 * time.Minute).Unix(),
	})
	if err != nil {
		return err
	}
	header := jws.NewHeaders()
	if t.options.KeyID != "" {
		_ = header.Set(jws.KeyIDKey, t.options.KeyID) // it takes any string
	}
	assertion, err := jws.Sign(claims, jws.WithKey(algorithm, t.options.Key, jws.WithProtectedHeaders(header)))
	form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
	form.Set("client_assertion", string(assertion))
	return err
}

func algorithmOf(key crypto.Signer) (jwa.SignatureAlgorithm, error) {
	if key != nil {
		switch public := key.Public().(type) {
		case *rsa.PublicKey:
			return jwa.RS256(), nil
		case ed25519.PublicKey:
			return jwa.EdDSA(), nil
		case *ecdsa.PublicKey:
			bySize := map[int]jwa.SignatureAlgorithm{256: jwa.ES256(), 384: jwa.ES384(), 521: jwa.ES512()}
			if algorithm, ok := bySize[public.Params().BitSize]; ok {
				return algorithm, nil
			}
		}
	}
	return jwa.EmptySignatureAlgorithm(), errors.New("the client needs an RSA, ECDSA or Ed25519 Key")
}
