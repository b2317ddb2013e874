package session

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

var errReplaced = protocol.ErrTransport.Withf("a newer stream has taken over")

// A stream carries what a session sends outside the response to a request. In a
// resumable session that is the GET stream, and in any other it is the whole
// connection. It delivers announcements as the request that opened it may see them.
type stream struct {
	id      string
	session *Session
	opening *Opening
	outbox  outbox
	onClose func(reason error)

	disconnected atomic.Bool // its client is gone, but may resume
	unauthorized atomic.Bool // its token is no longer valid, so it carries only the output of calls
	complete     bool        // it has written every announcement; set just before onClose

	mu       sync.Mutex
	closed   bool
	listener wiring.Listener
	stops    []func() bool // of the timers and callbacks that wait on its behalf
}

func (op *Opening) newStream(id string, w Writer, onClose func(reason error)) *stream {
	s := op.session
	st := &stream{id: id, session: s, opening: op, onClose: onClose}
	st.outbox = outbox{layer: s.layer, writer: w, onFailure: st.close, holder: share.Of(op.call.req)}
	st.outbox.hold.Init(s.layer.budget, &st.outbox)
	if !s.traits.OwnsProcess {
		st.outbox.timeout = s.layer.limits.WriteTimeout
	}
	return st
}

// start makes st the stream of its session, in place of any other, and opens the
// session if it is new. On failure st is closed.
func (st *stream) start(ctx context.Context) error {
	s := st.session
	s.mu.Lock()
	earlier, err := s.stream, s.ending
	s.stream = st
	s.mu.Unlock()
	room := s.layer.config.Streams.Open(s.holder, st.close)
	st.stopOnClose(func() bool {
		room.Close()
		return true
	})
	if err == nil {
		err = room.Resize(share.StreamCost)
	}
	if err == nil && !s.traits.Resumable {
		_, err = s.layer.table.add(s)
	}
	if err == nil {
		err = st.listen(ctx)
	}
	if earlier != nil {
		earlier.close(errReplaced)
	}
	if err != nil {
		st.close(err)
		return err
	}
	st.stopOnClose(afterExpiry(st.opening.call.req.Caller(), st.Drop))
	return nil
}

// stopOnClose calls stop when the stream closes, or now if it has.
func (st *stream) stopOnClose(stop func() bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.closed {
		stop()
	} else {
		st.stops = append(st.stops, stop)
	}
}

// listen starts announcements for the subscriptions of an initialized session,
// in place of any earlier ones.
func (st *stream) listen(ctx context.Context) error {
	// The lock spans the read, so a change that arrives meanwhile is applied after it.
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.closed || st.unauthorized.Load() || st.session.version() == "" {
		return nil
	}
	uris, err := st.session.Subscriptions(ctx)
	if err != nil {
		return err
	}
	earlier := st.listener
	st.listener = st.session.layer.config.Listen(st.opening.ctx, st.opening.call.req, st)
	for _, uri := range uris {
		st.listener.SetSubscribed(uri, true)
	}
	if earlier != nil {
		earlier.Close()
	}
	return nil
}

// stopListening ends announcements, and reports whether all so far have been queued.
func (st *stream) stopListening() (complete bool) {
	st.mu.Lock()
	listener := st.listener
	st.listener = nil
	st.mu.Unlock()
	return listener == nil || listener.Close()
}

func (st *stream) setSubscribed(uri string, subscribed bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.listener != nil {
		st.listener.SetSubscribed(uri, subscribed)
	}
}

// resync tells the client to read everything again.
func (st *stream) resync() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.listener != nil {
		st.listener.Resync()
	}
}

// Notify implements [wiring.Outlet].
func (st *stream) Notify(ctx context.Context, method string, params any, inBatch bool) error {
	if st.unauthorized.Load() {
		return pipeline.ErrNoListener
	}
	message, err := encodeRequest(protocol.ID{}, method, params)
	if err != nil {
		return err
	}
	if inBatch {
		return st.outbox.sendSoon(ctx, message)
	}
	return st.outbox.send(ctx, message, false)
}

// AwaitWritten implements [wiring.Outlet].
func (st *stream) AwaitWritten(ctx context.Context) { st.outbox.awaitWritten(ctx) }

// pushNotification queues what Server.Notify has encoded, as the interceptors of
// the request that opened the stream leave it.
func (st *stream) pushNotification(ctx context.Context, data []byte) error {
	if st.unauthorized.Load() {
		return pipeline.ErrNoListener
	}
	wires := wiring.Of(st.opening.call.req)
	if !wires.Intercepted() {
		return st.push(ctx, bufferOf(data))
	}
	var msg jsonrpc.Message
	if fault := msg.Parse(data, len(data)); fault != nil {
		return fault
	}
	params, err := wires.InterceptParams(msg.Method, msg.Params.Raw)
	if err != nil {
		return err
	}
	message, err := encodeRequest(protocol.ID{}, msg.Method, params)
	if err != nil {
		return err
	}
	return st.push(ctx, message)
}

// push waits only with a message so large that a few of them would make any client seem slow.
func (st *stream) push(ctx context.Context, message *Buffer) error {
	if len(message.Data) > max(st.session.layer.limits.OutboundBytes/8, 1<<20) {
		return st.outbox.send(ctx, message, false)
	}
	return st.outbox.push(message)
}

// Drop implements [wiring.Outlet]. A stream that carries replies stays open for
// those of the running calls when its token is no longer valid.
func (st *stream) Drop(reason error) {
	switch {
	case errors.Is(reason, errValuesGone):
		st.stopListening()
	case errors.Is(reason, protocol.ErrUnauthorized) && !st.session.traits.Resumable:
		already := st.unauthorized.Swap(true)
		if !already {
			st.stopListening()
			go st.session.drainUnauthorized(reason)
		}
	default:
		st.outbox.close(reason)
	}
}

func (st *stream) close(reason error) {
	st.mu.Lock()
	already, stops := st.closed, st.stops
	st.closed, st.stops = true, nil
	st.mu.Unlock()
	if already {
		return
	}
	for _, stop := range stops {
		stop()
	}
	allQueued := st.stopListening()
	st.outbox.close(reason)
	st.complete = allQueued && st.outbox.empty()

	s := st.session
	s.mu.Lock()
	if s.stream == st {
		s.stream = nil
	}
	s.mu.Unlock()
	st.onClose(reason)
}
