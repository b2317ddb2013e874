package jwt

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwk"

	"github.com/mcpipe/mcpipe/internal/oauth"
)

const (
	keysFresh  = 5 * time.Minute
	keysUsable = time.Hour
	fetchEvery = time.Second // at most, however many tokens name unknown keys
)

// A keySet is the cached JWKS of an issuer.
type keySet struct {
	url    string
	client *http.Client

	mu       sync.Mutex
	keys     jwk.Set
	fetched  time.Time
	tried    time.Time
	err      error         // of the last try
	fetching chan struct{} // closed when the try under way ends
}

// find returns the keys that may have signed a token with that id and algorithm.
func (s *keySet) find(ctx context.Context, id, algorithm string) ([]jwk.Key, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := s.match(id, algorithm)
	if len(keys) > 0 && (time.Since(s.fetched) < keysFresh || s.err != nil) {
		if s.err != nil && time.Since(s.fetched) >= keysFresh {
			s.refresh() // the issuer was down last time, so nobody waits for it
		}
		return keys, nil
	}
	done := s.refresh()
	s.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
	}
	s.mu.Lock()
	switch keys = s.match(id, algorithm); {
	case len(keys) > 0:
		return keys, nil
	case ctx.Err() != nil:
		return nil, oauth.Unavailable(ctx.Err())
	case s.err != nil:
		return nil, s.err
	}
	return nil, fmt.Errorf("the issuer has no %s signing key with the id %.60q", algorithm, id)
}

func (s *keySet) match(id, algorithm string) (keys []jwk.Key) {
	if time.Since(s.fetched) > keysUsable {
		return nil
	}
	for i := range s.keys.Len() {
		key, _ := s.keys.Key(i)
		keyID, _ := key.KeyID()
		use, limited := key.KeyUsage()
		only, fixed := key.Algorithm()
		if (id == "" || id == keyID) && (!limited || use == "sig") && (!fixed || only.String() == algorithm) {
			keys = append(keys, key)
		}
	}
	return keys
}

// refresh starts a fetch, unless one is under way.
func (s *keySet) refresh() <-chan struct{} {
	if s.fetching == nil {
		done := make(chan struct{})
		s.fetching = done
		time.AfterFunc(fetchEvery-min(time.Since(s.tried), fetchEvery), func() {
			keys, err := s.fetch()
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.tried, s.err, s.fetching = time.Now(), err, nil; err == nil {
				s.keys, s.fetched = keys, s.tried
			}
			close(done)
		})
	}
	return s.fetching
}

func (s *keySet) fetch() (jwk.Set, error) {
	r, err := http.NewRequest(http.MethodGet, s.url, nil)
	if err != nil {
		return nil, oauth.Unavailable(err)
	}
	body, err := oauth.Fetch(s.client, r)
	if err != nil {
		return nil, err
	}
	keys, err := jwk.Parse(body, jwk.WithIgnoreParseError(true))
	if err != nil {
		return nil, oauth.Unavailable(err)
	}
	return keys, nil
}
