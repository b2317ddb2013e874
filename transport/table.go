package transport

import (
	"context"
	"errors"
	"time"

	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

// hold enters s in the table, and returns the session that is there for its id.
func (m *Manager) hold(s *session) (*session, error) {
	m.mu.Lock()
	if known := m.sessions[s.id]; known != nil {
		m.mu.Unlock()
		return known, nil
	}
	if m.closing.Err() != nil {
		m.mu.Unlock()
		return nil, protocol.ErrShuttingDown
	}
	m.sessions[s.id] = s
	m.holding++
	if s.stored {
		s.place, s.lastUsed = m.idle.PushBack(s), time.Now()
		if m.sweeper == nil {
			m.sweeper = time.AfterFunc(m.limits.SessionIdle/3, m.sweep)
		}
	}
	m.mu.Unlock()
	m.callback(m.cfg.OnOpen, s)
	return s, nil
}

// forget takes s out of the table, and reports whether it was there.
func (m *Manager) forget(s *session) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sessions[s.id] != s {
		return false
	}
	delete(m.sessions, s.id)
	if s.place != nil {
		m.idle.Remove(s.place)
	}
	return true
}

// touch returns the local session of that id, or nil, and marks it as used.
func (m *Manager) touch(id string) *session {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sessions[id]
	if s != nil && s.stored {
		s.lastUsed = time.Now()
		m.idle.MoveToBack(s.place)
	}
	return s
}

// makeRoom evicts the longest idle sessions until there is room for another.
func (m *Manager) makeRoom(ctx context.Context) error {
	const tries = 256
	for range tries {
		m.mu.Lock()
		full, oldest := len(m.sessions) >= m.limits.Sessions, m.idle.Front()
		if full && oldest != nil {
			m.idle.MoveToBack(oldest) // so that whoever else needs room takes the next
		}
		m.mu.Unlock()
		if !full {
			return nil
		}
		if oldest == nil {
			break
		}
		if s := oldest.Value.(*session); s.busy() {
			m.touch(s.id)
		} else {
			m.evict(ctx, s)
		}
	}
	return protocol.ErrUnavailable.Withf("the server is at its limit of %d sessions", m.limits.Sessions)
}

// evict lets go of an idle session. The replica that opened it also ends it,
// unless another may have its stream or has served it since.
func (m *Manager) evict(ctx context.Context, s *session) {
	const slack = time.Second
	defer s.close(errNoSession)
	if !m.isLocal(s.id) {
		return
	}
	record, err := m.cfg.Backend.Get(ctx, sessionKey(s.id), 0)
	if feed := record.Fields[fieldFeed]; err != nil || feed != "" && !m.isLocal(feed) {
		return
	}
	if m.limits.SessionIdle-record.TTL+slack >= m.idleFor(s) {
		_, _ = m.end(ctx, s.id) // failing that, it expires
	}
}

func (m *Manager) idleFor(s *session) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(s.lastUsed)
}

// sweep keeps the records of busy sessions alive, and lets go of sessions that
// nobody has used here for as long as a record lasts.
func (m *Manager) sweep() {
	for _, s := range m.all() {
		switch {
		case !s.stored:
		case s.busy():
			m.touch(s.id)
			_ = s.refresh(m.closing) // the next sweep tries again
		case m.idleFor(s) >= m.limits.SessionIdle:
			s.close(errNoSession)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.idle.Len() == 0 || m.closing.Err() != nil {
		m.sweeper = nil
	} else {
		m.sweeper.Reset(m.limits.SessionIdle / 3)
	}
}

// locate returns the id of the stream, or else of the socket, where messages
// for a connection go. Either names its replica.
func (m *Manager) locate(ctx context.Context, id string) (string, error) {
	if !validID(id) {
		return "", errNoSession
	}
	if s := m.local(id); s != nil && !s.stored {
		return id, nil
	}
	record, err := m.cfg.Backend.Get(ctx, sessionKey(id), 0)
	if errors.Is(err, state.ErrNotFound) {
		return id, nil
	}
	return record.Fields[fieldFeed], storeError(err)
}
