package oidc

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/mcpipe/mcpipe/internal/oauth"
)

// Keys are a cached JWKS. They are fetched on first use, again when a token names
// an unknown key, and every five minutes. While that fails, known keys last an hour.
type Keys struct{ set remote[jwk.Set] }

// NewKeys returns the keys of the JWKS that fetch gives.
func NewKeys(fetch func(context.Context) (jsontext.Value, error)) *Keys {
	keys := new(Keys)
	keys.set.fetch = func(ctx context.Context) (jwk.Set, error) {
		document, err := fetch(ctx)
		if err != nil {
			return nil, err
		}
		set, err := parseKeys(document)
		if err != nil {
			return nil, oauth.Unavailable(err)
		}
		return set, nil
	}
	return keys
}

// IsKeySet reports whether [Keys] can read document.
func IsKeySet(document jsontext.Value) bool {
	_, err := parseKeys(document)
	return err == nil
}

// parseKeys leaves out each key that it cannot read.
func parseKeys(document jsontext.Value) (jwk.Set, error) {
	return jwk.Parse(document, jwk.WithIgnoreParseError(true))
}

// Verify refuses a token unless one of the keys signed it, it has an expiry, and it is valid now.
func (k *Keys) Verify(ctx context.Context, t *Token) error {
	set, err := k.set.get(ctx, func(set jwk.Set) bool { return len(candidates(set, t)) > 0 })
	if err != nil {
		return err
	}
	var options []jws.VerifyOption
	for _, key := range candidates(set, t) {
		options = append(options, jws.WithKey(t.Algorithm, key))
	}
	if len(options) == 0 {
		return oauth.ErrInvalidToken.Withf("the issuer has no %s signing key with the id %.60q", t.Algorithm, t.keyID)
	}
	if _, err := jws.Verify([]byte(t.text), append(options, jws.WithCompact())...); err != nil {
		return oauth.ErrInvalidToken.Withf("the token's signature is wrong")
	}
	expiry, err := t.Claims.Expiry()
	if err == nil && expiry.IsZero() {
		return oauth.ErrInvalidToken.Withf("the token has no expiry")
	}
	return err
}

// candidates returns the keys that may have signed t.
func candidates(set jwk.Set, t *Token) (keys []jwk.Key) {
	for i := range set.Len() {
		key, _ := set.Key(i)
		id, _ := key.KeyID()
		use, hasUse := key.KeyUsage()
		algorithm, hasAlgorithm := key.Algorithm()
		switch {
		case t.keyID != "" && t.keyID != id:
		case hasUse && use != "sig":
		case hasAlgorithm && algorithm.String() != t.Algorithm.String():
		case !signsForTenant(key, t):
		default:
			keys = append(keys, key)
		}
	}
	return keys
}
