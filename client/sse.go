package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// An sseLink is the link of the legacy HTTP+SSE transport.
type sseLink struct {
	*endpoint
	inbox *url.URL // where messages go
}

func (e *endpoint) openSSE(ctx context.Context, pin protocol.Version) (*session, error) {
	s, l := newSession(e.options, pipeline.TransportSSE), &sseLink{endpoint: e}
	s.link = l
	ready := make(chan struct{})
	go func() { s.cancel(l.read(s, ready)) }()
	select {
	case <-ready:
		return s.open(ctx, pin)
	case <-s.life.Done():
	case <-ctx.Done():
		s.cancel(context.Cause(ctx))
	}
	return nil, context.Cause(s.life)
}

// read serves the stream, and returns why that ended.
func (l *sseLink) read(s *session, ready chan<- struct{}) error {
	resp, err := l.stream(s.life, http.Header{})
	if err != nil {
		return err
	}
	defer discard(resp)
	var fault error
	err = newEventReader(l.options.MessageBytes).read(resp.Body, func(name string, data []byte) bool {
		if l.inbox != nil {
			return s.receiveEvent(name, data)
		}
		inbox, err := resp.Request.URL.Parse(string(data))
		switch {
		case name != "endpoint" || err != nil:
			fault = errors.New("the event stream does not start with an endpoint")
		case !l.owns(inbox):
			fault = fmt.Errorf("the server wants messages sent to %s: %w", public(inbox), errOrigin)
		default:
			inbox.User, l.inbox = l.url.User, inbox
			close(ready)
		}
		return fault == nil
	})
	if fault != nil {
		return fault
	}
	if !errors.Is(err, ErrDisconnected) {
		err = disconnected(err)
	}
	return err
}

func (l *sseLink) send(ctx context.Context, m *outgoing) error {
	resp, err := l.do(ctx, l.calls, http.MethodPost, l.inbox, http.Header{"Content-Type": {typeJSON}}, m.data)
	if err == nil {
		discard(resp)
	}
	return err
}

func (l *sseLink) close() error { return nil } // the stream ends with the session's context
