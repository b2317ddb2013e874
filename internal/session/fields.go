package session

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

// The fields that describe a session. Their names are part of the record's format.
const (
	fieldTransport    = "transport"
	fieldOwner        = "owner"
	fieldVersion      = "version"
	fieldClient       = "client"
	fieldCapabilities = "capabilities"
	fieldLevel        = "level"
	fieldQuery        = "query"
	fieldStream       = "feed" // the id of the session's stream, which names its replica
	fieldValuePrefix  = "value:"
)

const maxFields = 1024

// allFields returns the session's fields, which are read-only.
func (s *Session) allFields() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fields
}

func (s *Session) field(name string) string { return s.allFields()[name] }

func (s *Session) version() protocol.Version { return protocol.Version(s.field(fieldVersion)) }

// Query returns the query of the request that opened the session, if its transport keeps that.
func (s *Session) Query() string { return s.field(fieldQuery) }

// Owner implements [pipeline.Session].
func (s *Session) Owner() string { return s.field(fieldOwner) }

// Handshake implements [pipeline.Session].
func (s *Session) Handshake() protocol.InitializeParams {
	fields := s.allFields()
	return protocol.InitializeParams{
		Version:      protocol.Version(fields[fieldVersion]),
		ClientInfo:   jsontext.Value(fields[fieldClient]),
		Capabilities: jsontext.Value(fields[fieldCapabilities]),
	}
}

// LogLevel implements [pipeline.Session].
func (s *Session) LogLevel() protocol.LogLevel {
	return cmp.Or(protocol.LogLevel(s.field(fieldLevel)), protocol.LevelInfo)
}

// Value implements [pipeline.Session].
func (s *Session) Value(key string) string { return s.field(fieldValuePrefix + key) }

// Values implements [pipeline.Session].
func (s *Session) Values() map[string]string {
	values := map[string]string{}
	for name, value := range s.allFields() {
		if key, ok := strings.CutPrefix(name, fieldValuePrefix); ok {
			values[key] = value
		}
	}
	return values
}

// SetValue implements [pipeline.Session].
func (s *Session) SetValue(ctx context.Context, key, value string) error {
	return s.setFields(ctx, map[string]string{fieldValuePrefix + key: value}, "")
}

// setFields changes fields, and removes those whose new value is "". It takes over the map
// changes. If the record already has the field named by unless, it changes nothing and returns ErrNotFound.
func (s *Session) setFields(ctx context.Context, changes map[string]string, unless string) error {
	s.recordMu.Lock()
	defer s.recordMu.Unlock()
	fields := maps.Clone(s.allFields())
	maps.Copy(fields, changes)
	change := state.Change{Set: changes, Unless: unless}
	for name, value := range changes {
		if value == "" {
			change.Delete = append(change.Delete, name)
			delete(changes, name)
			delete(fields, name)
		}
	}
	if len(fields) > maxFields {
		return errors.New("a session holds at most about a thousand values")
	}
	if err := s.layer.table.resize(s, fields); err != nil {
		return cmp.Or(s.endReason(), err)
	}
	if s.stored() {
		if err := s.layer.records.update(share.With(ctx, s.holder), s.id, change); err != nil {
			_ = s.layer.table.resize(s, s.allFields()) // The session had room for these.
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fields = fields
	return nil
}

// refresh reads the record again and renews it. If it is gone, the session closes.
func (s *Session) refresh(ctx context.Context) error {
	err := s.readFields(ctx)
	if err != nil && errors.Is(err, ErrNotFound) {
		s.Close(err)
	}
	return err
}

// readFields adopts the fields of the record. Of reads that overlap, the one that started last wins.
func (s *Session) readFields(ctx context.Context) error {
	s.recordMu.RLock()
	defer s.recordMu.RUnlock()
	s.mu.Lock()
	s.readsStarted++
	number := s.readsStarted
	s.mu.Unlock()

	fields, err := s.layer.records.renew(ctx, s.id)
	if err != nil {
		return err
	}
	if sizeOfFields(fields) != sizeOfFields(s.allFields()) { // Another replica has changed them.
		if err := s.layer.table.resize(s, fields); err != nil {
			return cmp.Or(s.endReason(), err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if number > s.readAdopted {
		s.fields, s.readAdopted = fields, number
	}
	return nil
}
