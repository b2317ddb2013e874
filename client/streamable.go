package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/eventstream"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

const (
	resumeAttempts  = 5  // that fail in a row, before a stream counts as lost
	maxEmptyResumes = 20 // that succeed in a row and end at once, with no message

	// A stream that stays open this long is at work, and was cut by a proxy's idle timeout.
	steadyStream = 10 * time.Second
	// Some servers hold back the headers of a GET until they have an event.
	headerTimeout = 2 * time.Second
)

var errEmptyResumes = fmt.Errorf("the server ended the stream %d times in a row without a message", maxEmptyResumes)

var errNoReply = errors.New("the server sent no reply")

// A streamable is the link of Streamable HTTP.
type streamable struct {
	*endpoint
	s         *session
	id        atomic.Pointer[string] // of the session, if the server keeps one
	listenErr atomic.Pointer[error]  // why there is no stream for announcements
}

func (e *endpoint) openStreamable(ctx context.Context, pin protocol.Version) (*session, error) {
	s := newSession(e.options, pipeline.TransportHTTP)
	s.link = &streamable{endpoint: e, s: s}
	return s.open(ctx, pin)
}

func (l *streamable) header(v protocol.Version) http.Header {
	h := http.Header{}
	if v != "" {
		h.Set(protocol.HeaderVersion, string(v))
	}
	if id := l.id.Load(); id != nil {
		h.Set(protocol.HeaderSession, *id)
	}
	return h
}

func (l *streamable) send(ctx context.Context, m *outgoing) error {
	h := l.header(m.version)
	h["Content-Type"], h["Accept"] = onlyJSON, jsonOrEvents
	if m.version.Stateless() {
		m.mirror(h)
	}
	via := l.calls
	if m.listen != nil {
		via = l.streams
	}
	x := newExchange(ctx, l.s.lifetime)
	resp, err := l.do(x.ctx, via, http.MethodPost, l.url, h, m.data) //nolint:bodyclose // below
	if err != nil {
		x.end()
		err = l.check(err)
		if errors.As(err, new(*protocol.Error)) && errors.Is(err, ErrDisconnected) {
			return notRun{err}
		}
		return err
	}
	if id := resp.Header.Get(protocol.HeaderSession); id != "" && m.method == protocol.MethodInitialize {
		l.id.Store(&id)
	}
	if !m.id.IsZero() {
		err = l.readReply(x.ctx, m, resp)
	}
	if err == nil && (m.id.IsZero() || mediaType(resp) == typeEvents) {
		x.drain(resp)
		return nil
	}
	closeBody(resp)
	x.end()
	return err
}

// mirror sets the headers that repeat parts of the body.
func (m *outgoing) mirror(h http.Header) {
	h.Set(protocol.HeaderMethod, m.method)
	if m.name.Kind() == jsontext.KindString {
		h.Set(protocol.HeaderName, jsonrpc.EncodeHeader(encode.Unquote(m.name)))
	}
	for _, p := range m.paramHeaders {
		jsonrpc.SetParamHeader(h, p, m.arguments)
	}
}

// check ends the session if err says that the server no longer knows it.
func (l *streamable) check(err error) error {
	if e, ok := errors.AsType[*protocol.Error](err); ok && e.Status == http.StatusNotFound && l.id.Load() != nil {
		err = disconnected(err)
		l.s.cancel(err)
	}
	return err
}

func (l *streamable) readReply(ctx context.Context, m *outgoing, resp *http.Response) error {
	if mediaType(resp) == typeEvents {
		return l.readStream(ctx, m, resp)
	}
	return l.readBody(m, resp)
}

func (l *streamable) readBody(m *outgoing, resp *http.Response) error {
	limit := l.options.MessageBytes
	data, err := readAll(resp, limit+1)
	switch {
	case err != nil:
		return disconnected(err)
	case len(data) > limit:
		return tooLarge(limit)
	case mediaType(resp) == typeJSON && len(data) > 0:
		err = l.s.receiveFor(&m.request, data)
	}
	if err != nil || m.resolved() {
		return err
	}
	return fmt.Errorf("%w, only status %d and %d bytes of %.100q", errNoReply, resp.StatusCode, len(data), mediaType(resp))
}

// readAll reads a body, or the first limit bytes of it.
func readAll(resp *http.Response, limit int) ([]byte, error) {
	const trusted = 2 << 20 // of a length that the server has only announced
	if size := resp.ContentLength; size > 0 && size <= min(trusted, int64(limit)) {
		data := make([]byte, size)
		_, err := io.ReadFull(resp.Body, data)
		return data, err
	}
	return io.ReadAll(io.LimitReader(resp.Body, int64(limit)))
}

// readStream reads until m has its reply. In the handshake era a server may break
// the stream off, and expect the client to come back for the rest.
func (l *streamable) readStream(ctx context.Context, m *outgoing, first *http.Response) error {
	resp := first // which the caller closes
	events := eventstream.NewReader(resp.Body, l.options.MessageBytes)
	var fault error // what was wrong with the latest message
	emptyResumes := 0
	for {
		opened := time.Now()
		err := l.readEvents(events, func(data []byte) bool {
			fault = l.s.receiveFor(&m.request, data)
			emptyResumes = 0
			return !m.resolved()
		})
		if resp != first {
			closeBody(resp)
		}
		if time.Since(opened) > steadyStream {
			emptyResumes = 0
		}
		switch {
		case err != nil && fault != nil:
			return fault
		case !errors.Is(err, ErrDisconnected) || events.LastID == "" || m.version.Stateless():
			return err
		case emptyResumes == maxEmptyResumes:
			return disconnected(errEmptyResumes)
		}
		emptyResumes++
		resp, err = l.resume(ctx, m.version, events) //nolint:bodyclose // by closeBody
		if err != nil {
			return err
		}
	}
}

// resume opens a stream again, from its last event.
func (l *streamable) resume(ctx context.Context, v protocol.Version, events *eventstream.Reader) (resp *http.Response, err error) {
	for range resumeAttempts {
		if err := sleep(ctx, max(events.Retry, minRetry)); err != nil {
			return nil, err
		}
		h := l.header(v)
		if events.LastID != "" {
			h.Set("Last-Event-ID", events.LastID)
		}
		resp, err = l.stream(ctx, h)
		if err == nil {
			events.Resume(resp.Body)
			return resp, nil
		}
		if !temporary(err) {
			_ = l.check(err) // it is reported as a lost connection either way
			break
		}
	}
	return nil, disconnected(err)
}

// listen opens the stream on which a server of the handshake era speaks first.
func (l *streamable) listen(ctx context.Context, v protocol.Version) {
	opening, opened := context.WithCancel(ctx)
	go func() {
		resp, err := l.stream(l.s.lifetime, l.header(v)) //nolint:bodyclose // by closeBody
		if err != nil {                                  // a server need not offer one
			l.listenErr.Store(&err)
			opened()
			return
		}
		opened()
		l.s.fail(l.readAnnouncements(v, resp))
	}()
	_ = sleep(opening, headerTimeout)
}

// readAnnouncements reads the stream of listen, resumes it when it breaks, and returns why that ended.
func (l *streamable) readAnnouncements(v protocol.Version, resp *http.Response) error {
	events := eventstream.NewReader(resp.Body, l.options.MessageBytes)
	for {
		err := l.readEvents(events, l.s.receiveEvent)
		closeBody(resp)
		if !errors.Is(err, ErrDisconnected) {
			return err
		}
		resp, err = l.resume(l.s.lifetime, v, events) //nolint:bodyclose // by closeBody
		if err != nil {
			return err
		}
		if events.LastID == "" { // the server cannot tell what was missed
			l.s.announceAll()
		}
	}
}

func (l *streamable) close() error {
	if l.id.Load() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	// A server may refuse, and then lets the session expire.
	if resp, err := l.do(ctx, l.calls, http.MethodDelete, l.url, l.header(l.s.version), nil); err == nil {
		closeBody(resp)
	}
	return nil
}
