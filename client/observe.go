package client

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/protocol"
)

// An Observer is called before each request or notification that a client sends,
// perhaps concurrently. It returns the context to send with, and a function that
// gets the outcome. A notification has no result. Package otelclient has one.
type Observer = func(ctx context.Context, m *Message) (_ context.Context, done func(result jsontext.Value, err error))

// A Message describes a request or a notification to an [Observer].
type Message struct {
	Method    string
	Name      string      // of the tool or prompt, the URI of the resource, or the id of the task
	ID        protocol.ID // zero for a notification
	Version   protocol.Version
	Transport string
	// Meta is empty. What the observer puts in it is sent in the message's _meta.
	Meta map[string]string
}

type sendFunc = func(context.Context, request, protocol.ID) (Response, error)

// observed calls send in view of the observer, if there is one.
func (s *session) observed(ctx context.Context, r request, id protocol.ID, send sendFunc) (Response, error) {
	if s.options.Observe == nil {
		return send(ctx, r, id)
	}
	m := &Message{Method: r.method, ID: id, Version: s.version, Transport: s.transport, Meta: map[string]string{}}
	if r.name.Kind() == jsontext.KindString {
		m.Name = encode.Unquote(r.name)
	}
	ctx, done := s.options.Observe(ctx, m)
	r.observerMeta = m.Meta
	result, err := send(ctx, r, id)
	done(result.Raw, err)
	return result, err
}
