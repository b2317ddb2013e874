package login

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/mcpipe/mcpipe/internal/oauth"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Verify implements [middleware.Verifier]. It reads the store each time, so a token
// that is revoked stops working at once, on every replica. The caller has the
// provider's issuer, subject and claims, and what the [Rule] granted.
func (s *Server) Verify(ctx context.Context, token string) (*pipeline.Caller, error) {
	if err := s.grants.store.noteServer(ctx); err != nil {
		return nil, err
	}
	key := sha256.Sum256([]byte(token))
	if known, ok := s.verified.Get(key); ok {
		stored, err := s.grants.read(ctx, known.grantID)
		if err != nil {
			return nil, verifierError(err)
		}
		if stored == known.stored {
			return copyOf(known.caller), nil
		}
	}
	g, err := s.grants.find(ctx, token, kindAccess)
	if err != nil {
		return nil, verifierError(err)
	}
	data, err := g.open(ctx, token)
	if err != nil {
		return nil, verifierError(err)
	}
	l := &g.login
	claims := map[string]any{}
	maps.Copy(claims, l.Claims)
	claims[handleClaim] = &handle{s, g.id, g.key}
	caller := &pipeline.Caller{Issuer: l.Issuer, Subject: l.Subject, Tenant: l.Tenant, Roles: l.Roles,
		Scopes: intersect(data.Scopes, l.Scopes), Claims: claims, Expiry: data.expiry}
	// The caller, once decoded, may take a few times the bytes that it is stored in.
	s.verified.Put(key, verifiedToken{g.id, g.stored, caller}, 4*len(g.stored), data.expiry)
	return copyOf(caller), nil
}

// copyOf lets a verifier that wraps [Server.Verify] add to one request's caller, and not to every later one.
func copyOf(caller *pipeline.Caller) *pipeline.Caller {
	c := *caller
	c.Scopes, c.Roles, c.Claims = slices.Clone(c.Scopes), slices.Clone(c.Roles), maps.Clone(c.Claims)
	return &c
}

// verifiedBytes bounds the memory of the tokens that [Server.Verify] remembers.
const verifiedBytes = 32 << 20

// A verifiedToken is what an access token has opened. It holds until the token
// expires, for as long as the store has its grant unchanged.
type verifiedToken struct {
	grantID, stored string
	caller          *pipeline.Caller
}

func verifierError(err error) error {
	if hasCode(err, codeInvalidGrant) {
		return middleware.ErrInvalidToken
	}
	return oauth.Unavailable(err)
}

// handleClaim is the claim by which a caller leads [ProviderToken] to its grant.
const handleClaim = "mcpipe/login"

// A handle opens a grant. It prints and encodes as a constant, so claims are safe to show.
type handle struct {
	server  *Server
	id, key string
}

func (*handle) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "signed in") }

func (*handle) MarshalText() ([]byte, error) { return []byte("signed in"), nil }

// ProviderToken returns the access token that the provider gave for the caller of
// ctx's request, to call the provider's API with. It refreshes one that has less
// than a minute left. Never put it in a result.
//
// If the user must sign in again, the error is [middleware.ErrInvalidToken]. A
// handler can return that, and any other error, as it is.
func ProviderToken(ctx context.Context) (string, error) {
	var h *handle
	if caller := pipeline.FromContext(ctx).Caller(); caller != nil {
		h, _ = caller.Claims[handleClaim].(*handle)
	}
	if h == nil {
		return "", protocol.ErrUnauthorized.Withf("this needs a user who has signed in with the identity provider")
	}
	token, err := h.providerToken(ctx)
	if err != nil {
		return "", verifierError(err)
	}
	return token, nil
}

func (h *handle) providerToken(ctx context.Context) (string, error) {
	grants := h.server.grants
	g, err := grants.get(ctx, h.id)
	if err != nil {
		return "", err
	}
	if err := g.openWithKey(ctx, h.key); err != nil {
		return "", err
	}
	seen := g.login.Provider
	if seen.Expiry.IsZero() || time.Until(seen.Expiry) > time.Minute {
		return seen.AccessToken, nil
	}
	var token string
	err = grants.update(ctx, h.id, func(ctx context.Context, g *grant) error {
		if err := g.openWithKey(ctx, h.key); err != nil {
			return err
		}
		token = g.login.Provider.AccessToken
		if token != seen.AccessToken { // another request has refreshed it
			return nil
		}
		if err := h.server.recheck(ctx, g); err != nil {
			return err
		}
		token = g.login.Provider.AccessToken
		return grants.save(ctx, g)
	})
	return token, err
}
