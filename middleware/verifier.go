package middleware

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/mcpipe/mcpipe/internal/lru"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Verifier says whose token this is. [Tokens], [Introspect] and package jwt
// provide one.
type Verifier interface {
	// Verify is called for every message. An error means 401, unless it is a
	// *protocol.Error: return [protocol.ErrUnavailable] if the token could not
	// be checked, so that the client keeps it.
	Verify(ctx context.Context, token string) (*pipeline.Caller, error)
}

// VerifierFunc lets a function be a [Verifier].
type VerifierFunc func(ctx context.Context, token string) (*pipeline.Caller, error)

// Verify calls f.
func (f VerifierFunc) Verify(ctx context.Context, token string) (*pipeline.Caller, error) {
	return f(ctx, token)
}

// ErrInvalidToken refuses a token.
var ErrInvalidToken = withChallenge(protocol.ErrUnauthorized.Withf("the token is not valid"), `Bearer error="invalid_token"`)

func withChallenge(e *protocol.Error, challenge string) *protocol.Error {
	e = e.WithStatus(e.Status) // a copy
	e.Challenge = challenge
	return e
}

// A digest stands in for a token in tables. Looking one up takes a time that
// says nothing of how much of a guess was right.
type digest = [sha256.Size]byte

// Tokens returns a verifier of fixed bearer tokens or API keys.
func Tokens(callers map[string]pipeline.Caller) Verifier {
	known := make(map[digest]*pipeline.Caller, len(callers))
	for token, caller := range callers {
		known[sha256.Sum256([]byte(token))] = &caller
	}
	return VerifierFunc(func(_ context.Context, token string) (*pipeline.Caller, error) {
		if caller := known[sha256.Sum256([]byte(token))]; caller != nil {
			return caller, nil
		}
		return nil, ErrInvalidToken
	})
}

// CacheTokens remembers, for ttl, the last 10,000 tokens that v accepted. A token
// that is revoked works for that long; one that expires does not. A token that v
// refuses with [ErrInvalidToken] is not tried again for a second.
func CacheTokens(v Verifier, ttl time.Duration) Verifier {
	const size = 10_000
	accepted, refused := lru.New[digest, *pipeline.Caller](size), lru.New[digest, error](size)
	return VerifierFunc(func(ctx context.Context, token string) (*pipeline.Caller, error) {
		key := sha256.Sum256([]byte(token))
		if caller, ok := accepted.Get(key); ok {
			return caller, nil
		}
		if err, ok := refused.Get(key); ok {
			return nil, err
		}
		caller, err := v.Verify(ctx, token)
		if errors.Is(err, ErrInvalidToken) {
			refused.Put(key, err, 1, time.Now().Add(time.Second))
		}
		if err == nil && caller != nil {
			until := time.Now().Add(ttl)
			if !caller.Expiry.IsZero() && caller.Expiry.Before(until) {
				until = caller.Expiry
			}
			accepted.Put(key, caller, 1, until)
		}
		return caller, err
	})
}
