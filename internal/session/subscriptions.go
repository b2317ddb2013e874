package session

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

// SetSubscribed implements [pipeline.Session].
func (s *Session) SetSubscribed(ctx context.Context, uri string, subscribed bool) error {
	var err error
	if s.stored() {
		err = s.layer.records.setSubscribed(share.With(ctx, s.holder), s.id, uri, subscribed)
	} else {
		err = s.setSubscribedInMemory(uri, subscribed)
	}
	if errors.Is(err, state.ErrFull) {
		return protocol.ErrInvalidParams.Withf("a connection has at most %d subscriptions", s.layer.limits.Subscriptions)
	}
	if err != nil {
		return err
	}
	// The stream is looked up after the write. So a stream that opens meanwhile
	// either reads the new subscription or is told of it here.
	if s.stored() {
		if err := s.refresh(ctx); err != nil {
			return err
		}
	}
	return onlyUnavailable(s.askStream(ctx, &command{Op: opSubscribe, Session: s.id, URI: uri, On: subscribed}))
}

func (s *Session) setSubscribedInMemory(uri string, subscribed bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !subscribed {
		delete(s.uris, uri)
		return nil
	}
	if len(s.uris) >= s.layer.limits.Subscriptions && !s.uris[uri] {
		return state.ErrFull
	}
	if s.uris == nil {
		s.uris = map[string]bool{}
	}
	s.uris[uri] = true
	return nil
}

// Subscriptions implements [pipeline.Session].
func (s *Session) Subscriptions(ctx context.Context) ([]string, error) {
	if s.stored() {
		return s.layer.records.subscriptions(ctx, s.id)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.uris)), nil
}

// AwaitWritten implements [wiring.Subscriber].
func (s *Session) AwaitWritten(ctx context.Context) {
	if stream := s.currentStream(); stream != nil {
		stream.AwaitWritten(ctx)
	}
}
