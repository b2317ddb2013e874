package transport

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

const (
	recordFormat = "1"
	maxFields    = 1024
	uriPrefix    = "uri:"
)

var errNoSession = protocol.ErrSessionNotFound.Withf("session not found: it has ended, or belongs to another caller; open a new one")

// Subscriptions have a record of their own, so that a call need not read them.
func sessionKey(id string) state.Key       { return state.Key{Kind: "session", ID: id} }
func subscriptionsKey(id string) state.Key { return state.Key{Kind: "subscriptions", ID: id} }

// storeError never reports a failing store as a missing session, which would
// make the client give up a session that still exists.
func storeError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, state.ErrNotFound), errors.Is(err, state.ErrConflict):
		return errNoSession
	}
	return protocol.ErrUnavailable.Withf("the session store is unavailable; try again").WithCause(err)
}

// create starts a session, and writes its record if it is stored.
func (m *Manager) create(ctx context.Context, id string, stored bool, fields map[string]string) (*session, error) {
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	if err := m.makeRoom(ctx); err != nil {
		return nil, err
	}
	if stored {
		fields[state.FormatField] = recordFormat
		if err := m.cfg.Backend.Put(ctx, sessionKey(id), state.Change{Set: fields, TTL: m.limits.SessionIdle}); err != nil {
			return nil, storeError(err)
		}
	}
	return m.newSession(id, stored, fields), nil
}

// read returns a session's record, and marks it as used.
func (m *Manager) read(ctx context.Context, id string) (map[string]string, error) {
	if !validID(id) {
		return nil, errNoSession
	}
	record, err := m.cfg.Backend.Get(ctx, sessionKey(id), m.limits.SessionIdle, subscriptionsKey(id))
	if err == nil {
		err = record.CheckFormat(recordFormat)
	}
	return record.Fields, storeError(err)
}

// load returns the stored session of that id and transport, up to date.
func (m *Manager) load(ctx context.Context, id, transport string) (*session, error) {
	if s := m.touch(id); s != nil {
		if s.transport != transport || !s.stored {
			return nil, errNoSession
		}
		if err := s.refresh(ctx); err != nil {
			return nil, err
		}
		return s, nil
	}
	if transport == pipeline.TransportSSE && m.isLocal(id) {
		return nil, errNoSession // its stream was here and has closed, whatever the record still says
	}
	fields, err := m.read(ctx, id)
	if err != nil {
		return nil, err
	}
	if fields[fieldTransport] != transport {
		return nil, errNoSession
	}
	if err := m.makeRoom(ctx); err != nil {
		return nil, err
	}
	return m.hold(m.newSession(id, true, fields))
}

// refresh reads the record again, and closes the session if that is gone.
func (s *session) refresh(ctx context.Context) error {
	s.syncMu.RLock()
	s.mu.Lock()
	s.reads++
	turn := s.reads
	s.mu.Unlock()
	fields, err := s.m.read(ctx, s.id)
	s.mu.Lock()
	if err == nil && turn > s.adopted {
		s.fields, s.adopted = fields, turn
	}
	s.mu.Unlock()
	s.syncMu.RUnlock()
	if err != nil && errors.Is(err, errNoSession) {
		s.close(err)
	}
	return err
}

// set changes fields, unless the one named by unless exists. "" removes a field.
func (s *session) set(ctx context.Context, changes map[string]string, unless string) error {
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	s.mu.Lock()
	fields := maps.Clone(s.fields)
	s.mu.Unlock()
	change := state.Change{Set: map[string]string{}, Unless: unless}
	for name, value := range changes {
		if value == "" {
			change.Delete = append(change.Delete, name)
			delete(fields, name)
		} else {
			change.Set[name], fields[name] = value, value
		}
	}
	if len(fields) > maxFields {
		return errors.New("a session holds at most about a thousand values")
	}
	if s.stored {
		if err := s.m.cfg.Backend.Put(ctx, sessionKey(s.id), change); err != nil {
			return storeError(err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fields = fields
	return nil
}

// end deletes a stored session, and closes it on every replica.
func (m *Manager) end(ctx context.Context, id string) (found bool, err error) {
	if !validID(id) {
		return false, nil
	}
	if found, err = m.cfg.Backend.Delete(ctx, sessionKey(id)); !found {
		return false, storeError(err)
	}
	_, _ = m.cfg.Backend.Delete(ctx, subscriptionsKey(id)) // it expires anyway
	_ = m.broadcast(ctx, &order{Op: opClose, Session: id}) // failing that, replicas find the record gone
	return true, nil
}

func (s *session) SetSubscribed(ctx context.Context, uri string, subscribed bool) error {
	err := s.recordSubscription(ctx, uri, subscribed)
	if errors.Is(err, state.ErrFull) {
		return protocol.ErrInvalidParams.Withf("a connection has at most %d subscriptions", s.m.limits.Subscriptions)
	}
	if err != nil {
		return storeError(err)
	}
	change := &order{Op: opSubscribe, Session: s.id, URI: uri, On: subscribed}
	if !s.stored {
		s.m.obey(ctx, change)
		return nil
	}
	// Read after the write: a stream that opens meanwhile sees one or the other.
	if err := s.refresh(ctx); err != nil {
		return err
	}
	if err := s.m.tellFeed(ctx, s.field(fieldFeed), change); errors.Is(err, protocol.ErrUnavailable) {
		return err
	}
	return nil
}

func (s *session) recordSubscription(ctx context.Context, uri string, subscribed bool) error {
	if s.stored {
		change := state.Change{Set: map[string]string{state.FormatField: recordFormat},
			TTL: s.m.limits.SessionIdle, MaxFields: s.m.limits.Subscriptions + 1}
		if subscribed {
			change.Set[uriPrefix+uri] = ""
		} else {
			change.Delete = []string{uriPrefix + uri}
		}
		return s.m.cfg.Backend.Put(ctx, subscriptionsKey(s.id), change)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !subscribed:
		delete(s.uris, uri)
	case len(s.uris) >= s.m.limits.Subscriptions && !s.uris[uri]:
		return state.ErrFull
	case s.uris == nil:
		s.uris = map[string]bool{uri: true}
	default:
		s.uris[uri] = true
	}
	return nil
}

func (s *session) Subscriptions(ctx context.Context) ([]string, error) {
	if !s.stored {
		s.mu.Lock()
		defer s.mu.Unlock()
		return slices.Sorted(maps.Keys(s.uris)), nil
	}
	record, err := s.m.cfg.Backend.Get(ctx, subscriptionsKey(s.id), 0)
	if errors.Is(err, state.ErrNotFound) {
		return nil, nil
	}
	if err == nil {
		err = record.CheckFormat(recordFormat)
	}
	var uris []string
	for name := range record.Fields {
		if uri, ok := strings.CutPrefix(name, uriPrefix); ok {
			uris = append(uris, uri)
		}
	}
	slices.Sort(uris)
	return uris, storeError(err)
}
