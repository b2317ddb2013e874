package session

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// An Opening is a request to open a stream or a socket, or to end a session,
// that the middleware has accepted.
type Opening struct {
	session *Session
	call    *Call
	ctx     context.Context // as the innermost middleware saw it, but never cancelled
}

// Session returns the session that the opening concerns.
func (op *Opening) Session() *Session { return op.session }

// Caller returns the caller that the middleware has established, or nil.
func (op *Opening) Caller() *pipeline.Caller { return op.call.req.Caller() }

// Fault returns what the client may see of err, and logs the rest.
func (op *Opening) Fault(err error) *protocol.Error { return op.call.response(nil, err).Error }

// Accept asks the middleware whether a connection that is not resumable may
// open, and creates its session. [Opening.Serve] or [Opening.StartStream] follows.
// The query is what [Session.Query] then returns.
func (l *Layer) Accept(o *Origin, query string) (*Opening, *protocol.Error) {
	c := l.newCall(o, &jsonrpc.Message{Method: pipeline.MethodOpen})
	c.req.ConnectionID = l.replicas.newID()
	op, fault := c.serveOpening()
	if fault != nil {
		return nil, fault
	}
	// The one stream of such a session has the same id as the session.
	s, err := c.createSession(o.Context, map[string]string{fieldQuery: query, fieldStream: c.req.ConnectionID})
	if err != nil {
		return nil, op.Fault(err)
	}
	op.session, c.session = s, s
	return op, nil
}

// Authorize passes [pipeline.MethodOpen] or [pipeline.MethodClose] through the
// middleware, for the resumable session that [Layer.Attach] has looked for.
func (l *Layer) Authorize(o *Origin, method string) (*Opening, *protocol.Error) {
	c := l.newCall(o, &jsonrpc.Message{Method: method})
	c.Refuse(checkHeaderVersion(o.Header))
	return c.serveOpening()
}

func (c *Call) serveOpening() (*Opening, *protocol.Error) {
	var admitted atomic.Pointer[Opening] // Middleware may admit it on another goroutine.
	c.onAdmit = func(ctx context.Context) {
		admitted.Store(&Opening{session: c.session, call: c, ctx: context.WithoutCancel(ctx)})
	}
	c.register()
	defer c.end()
	var err error
	c.layer.workers.Do(func() { _, err = c.serve() })
	if err != nil {
		return nil, cmp.Or(c.response(nil, err).Error, protocol.ErrForbidden)
	}
	op := admitted.Load()
	if op == nil {
		// Middleware answered by itself, so the filters further in have not been applied.
		return nil, protocol.ErrForbidden
	}
	c.onAdmit = nil
	return op, nil
}

// StartStream makes w the one stream of a session that [Layer.Accept] created.
// The session drains when closing is done. When the stream or the session closes,
// the other does too, and hangUp is called; that includes a failure to start.
func (op *Opening) StartStream(closing context.Context, w Writer, hangUp func(reason error)) error {
	s := op.session
	stream := op.newStream(s.id, w, func(reason error) {
		s.abort(reason) // This comes first, because hanging up may take a moment.
		hangUp(reason)
		s.Close(reason)
	})
	if err := stream.start(closing); err != nil {
		return err
	}
	stream.stopOnClose(context.AfterFunc(closing, func() { s.drain(protocol.ErrShuttingDown) }))
	return nil
}
