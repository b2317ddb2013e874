package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/mcpipe/mcpipe/internal/eventstream"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// An sseLink is the link of the legacy HTTP+SSE transport.
type sseLink struct {
	*endpoint
	postURL  *url.URL        // where messages go
	lifetime context.Context // the session's
}

func (e *endpoint) openSSE(ctx context.Context, pin protocol.Version) (*session, error) {
	s := newSession(e.options, pipeline.TransportSSE)
	l := &sseLink{endpoint: e, lifetime: s.lifetime}
	s.link = l
	ready := make(chan struct{})
	go func() { s.cancel(l.read(s, ready)) }()
	select {
	case <-ready:
		return s.open(ctx, pin)
	case <-s.lifetime.Done():
	case <-ctx.Done():
		s.cancel(context.Cause(ctx))
	}
	return nil, context.Cause(s.lifetime)
}

// read serves the stream, and returns why that ended.
func (l *sseLink) read(s *session, ready chan<- struct{}) error {
	resp, err := l.stream(s.lifetime, http.Header{})
	if err != nil {
		return err
	}
	defer closeBody(resp)
	events := eventstream.NewReader(resp.Body, l.options.MessageBytes)
	first, err := events.Next()
	if err != nil {
		return disconnected(err)
	}
	postURL, err := resp.Request.URL.Parse(string(first.Data))
	if first.Name != "endpoint" || err != nil {
		return errors.New("the event stream does not start with an endpoint")
	}
	if !l.hasOrigin(postURL) {
		return fmt.Errorf("the server wants messages sent to %s: %w", redactURL(postURL), errOrigin)
	}
	postURL.User = l.url.User
	l.postURL = postURL
	close(ready)
	err = l.readEvents(events, s.receiveEvent)
	if !errors.Is(err, ErrDisconnected) {
		err = disconnected(err)
	}
	return err
}

func (l *sseLink) send(ctx context.Context, m *outgoing) error {
	x := newExchange(ctx, l.lifetime)
	resp, err := l.do(x.ctx, l.calls, http.MethodPost, l.postURL, http.Header{"Content-Type": onlyJSON}, m.data) //nolint:bodyclose // by drain
	if err != nil {
		x.end()
		return err
	}
	x.drain(resp)
	return nil
}

func (l *sseLink) close() error { return nil } // the stream ends with the session's context
