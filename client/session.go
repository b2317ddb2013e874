package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// closeTimeout bounds telling the server that a call or a session is over.
const closeTimeout = time.Second

// A link carries one session's messages, and hands what comes to [session.receive].
type link interface {
	// send may return before the reply to a request has come, but not if none can come.
	// It returns when ctx or the session ends.
	send(ctx context.Context, m *outgoing) error
	close() error
}

// A session matches replies to requests for as long as one link lasts.
type session struct {
	options   *Options
	transport string
	link      link
	lifetime  context.Context // its cause says why the session ended
	cancel    context.CancelCauseFunc
	closeLink func() error // only its first call has an effect

	info, capabilities jsontext.Value // the client's, for each request of the stateless era

	inUse  context.Context // ends with lifetime, or earlier if a newer session replaces this one
	retire context.CancelCauseFunc

	// These are settled before the session is used.
	version protocol.Version
	server  protocol.DiscoverResult
	expiry  time.Time // of a socket's token; zero is never

	tokenRefused  atomic.Bool // it is a socket whose token the server no longer takes
	lastID        atomic.Int64
	mu            sync.Mutex
	agreed        protocol.Version // version, for the reader, which runs before that is settled
	pending       map[protocol.ID]*outgoing
	questions     map[protocol.ID]context.CancelFunc
	questionBytes int                                  // what the open questions count for
	listeners     map[*Subscription]protocol.Interests // of the handshake era
	lastError     *protocol.Error                      // the last error without an id, which may explain a hang-up

	subscribing chan struct{}  // held while subscribed changes
	subscribed  map[string]int // how many listeners want each URI
}

// An outgoing is one message on its way to the server.
type outgoing struct {
	request
	id      protocol.ID // zero unless it awaits a reply
	version protocol.Version
	data    []byte

	done   chan struct{} // closed once it has its reply, or if it awaits none, once a Conn has written it
	result Response
	err    error
}

func (m *outgoing) resolved() bool {
	select {
	case <-m.done:
		return true
	default:
		return false
	}
}

func newSession(o *Options, transport string) *session {
	s := &session{
		options: o, transport: transport, pending: map[protocol.ID]*outgoing{}, questions: map[protocol.ID]context.CancelFunc{},
		listeners: map[*Subscription]protocol.Interests{}, subscribing: make(chan struct{}, 1), subscribed: map[string]int{},
	}
	s.lifetime, s.cancel = context.WithCancelCause(context.Background())
	s.info, _ = encode.Marshal(o.Info) // both hold only text
	s.capabilities, _ = encode.Marshal(o.capabilities(protocol.V20260728))
	s.inUse, s.retire = context.WithCancelCause(s.lifetime)
	s.closeLink = sync.OnceValue(func() error { return s.link.close() })
	return s
}

// roundTrip sends r once, and waits for the reply.
func (s *session) roundTrip(ctx context.Context, r request) (Response, error) {
	if ctx.Err() != nil {
		return Response{}, context.Cause(ctx)
	}
	return s.observed(ctx, r, protocol.IntID(s.lastID.Add(1)), s.sendRequest)
}

func (s *session) sendRequest(ctx context.Context, r request, id protocol.ID) (Response, error) {
	m, err := s.encode(r, id)
	if err != nil {
		return Response{}, err
	}
	s.mu.Lock()
	s.pending[m.id] = m
	s.mu.Unlock()
	err = s.send(ctx, m)
	if err == nil {
		err = s.await(ctx, m.done)
	}
	if err == nil {
		return m.result, m.err
	}
	unanswered := s.resolve(m.id, Response{}, cmp.Or(context.Cause(ctx), err))
	if unanswered && (ctx.Err() != nil || errors.Is(err, errEmptyResumes)) {
		s.sendCancelled(m)
	}
	return m.result, m.err
}

// await waits for done, unless ctx or the session ends first.
func (s *session) await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.lifetime.Done():
		return context.Cause(s.lifetime)
	}
}

// call is roundTrip for the client's own requests.
func (s *session) call(ctx context.Context, method string, params, result any) error {
	r, err := newRequest(method, params)
	if err != nil {
		return err
	}
	response, err := s.roundTrip(ctx, r)
	if err != nil {
		return err
	}
	return decodeResult(method, response.Raw, result)
}

func decodeResult(method string, data jsontext.Value, result any) error {
	if result == nil {
		return nil
	}
	if err := schema.UnmarshalResult(data, result); err != nil {
		return undecodable(method, err)
	}
	return nil
}

func undecodable(method string, cause error) error {
	return fmt.Errorf("decoding the result of %s: %w", method, cause)
}

func (s *session) notify(ctx context.Context, method string, params any) error {
	r, err := newRequest(method, params)
	if err != nil {
		return err
	}
	_, err = s.observed(ctx, r, protocol.ID{}, s.sendNotification)
	return err
}

func (s *session) sendNotification(ctx context.Context, r request, id protocol.ID) (Response, error) {
	m, err := s.encode(r, id)
	if err != nil {
		return Response{}, err
	}
	return Response{}, s.send(ctx, m)
}

func (s *session) send(ctx context.Context, m *outgoing) error {
	if s.options.OnMessage != nil {
		s.options.OnMessage(true, m.data)
	}
	return s.link.send(ctx, m)
}

// resolve gives a pending request its outcome, and reports whether it was the first to.
func (s *session) resolve(id protocol.ID, result Response, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.pending[id]
	if m != nil {
		delete(s.pending, id)
		result.method = m.method
		m.result, m.err = result, err
		close(m.done)
	}
	return m != nil
}

// sendCancelled tells the server to stop working on requests.
func (s *session) sendCancelled(requests ...*outgoing) {
	ctx, cancel := context.WithTimeout(s.lifetime, closeTimeout)
	defer cancel()
	for _, m := range requests {
		closed := m.version.Stateless() && s.transport == pipeline.TransportHTTP // closing its stream has cancelled it
		if ctx.Err() == nil && !closed && m.method != protocol.MethodInitialize && m.method != protocol.MethodDiscover {
			_ = s.notify(ctx, protocol.NotifyCancelled, jsonrpc.CancelledParams{RequestID: m.id})
		}
	}
}

// fail ends a session whose link has failed.
func (s *session) fail(cause error) {
	s.mu.Lock()
	if s.lastError != nil {
		cause = s.lastError
	}
	s.mu.Unlock()
	s.cancel(disconnected(cause))
	_ = s.closeLink() // close reports it
}

func (s *session) close() error {
	s.mu.Lock()
	running := slices.Collect(maps.Values(s.pending))
	s.mu.Unlock()
	for _, m := range running {
		s.resolve(m.id, Response{}, ErrClosed)
	}
	s.sendCancelled(running...)
	s.cancel(ErrClosed)
	return s.closeLink()
}
