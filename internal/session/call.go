package session

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpipe/mcpipe/internal/budget"
	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/reply"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/internal/yield"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Call is one message on its way through the middleware chain. It is the
// request's [wiring.Peer], and also the context in which [Admit] finds it.
type Call struct {
	lazyCancelContext

	layer     *Layer
	traits    *Traits
	values    *RequestValues
	session   *Session
	sink      Sink
	req       *pipeline.Request
	answer    *jsonrpc.Message           // set if the message answers a question
	handshake *protocol.InitializeParams // set if the message is initialize
	size      int                        // of the message, in bytes
	unpaid    int                        // the bytes of the message that have no room in the budget yet
	memory    callMemory

	invalid  error // answers the call before any middleware runs
	refusal  error // answers it in Admit, so that an authentication error comes first
	onAdmit  func(context.Context)
	admitted atomic.Bool
	watched  atomic.Bool // it is ended if its client goes

	begun      bool // it is counted, and in a callList
	retained   bool // it has retained values
	slot       slotState
	prev, next *Call // in the callList

	sendMu   sync.Mutex
	returned bool // the chain has returned, so only the reply may follow
	hasSent  bool
	progress *progressQueue // nil until the first report
}

type callKey struct{}

// Value implements [context.Context].
func (c *Call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.lazyCancelContext.Value(key)
}

func (l *Layer) newCall(o *Origin, msg *jsonrpc.Message) *Call {
	c := &Call{layer: l, traits: o.Traits, values: o.Values, session: o.Session, sink: o.Sink, refusal: o.Refusal}
	c.parent = o.Context
	if msg.Method == "" && (msg.Result != nil || msg.Error != nil) {
		c.answer = new(*msg)
		_, c.req = l.config.Server.NewRequest(c, &jsonrpc.Message{Method: pipeline.MethodReply})
	} else {
		_, c.req = l.config.Server.NewRequest(c, msg)
	}
	c.req.Transport, c.req.OwnsProcess, c.req.HTTP = o.Traits.Name, o.Traits.OwnsProcess, o.HTTP
	wires := wiring.Of(c.req)
	c.memory.call, c.memory.anonymous = c, o.holder
	c.memory.hold.Init(l.budget, &c.memory)
	wires.Peer, wires.Sessions, wires.Memory = c, c, &c.memory
	if c.session != nil {
		c.req.ConnectionID, c.req.Version = c.session.id, c.session.version()
	}
	return c
}

// Request returns the request that the middleware sees.
func (c *Call) Request() *pipeline.Request { return c.req }

// IsListen reports whether the call is subscriptions/listen, which never ends by itself.
func (c *Call) IsListen() bool { return c.req.Method == protocol.MethodListen }

// InOrder reports whether the call must end before the client's next message is
// taken. Such a call changes how later ones are served, or is so quick that it
// is exempt from the limit on running calls.
func (c *Call) InOrder() bool {
	switch c.req.Method {
	case protocol.MethodInitialize, protocol.MethodSetLevel, protocol.MethodSubscribe, protocol.MethodUnsubscribe:
		return true
	}
	return c.req.IsControl() || c.invalid != nil
}

// Refuse makes [Admit] answer the call with err, unless the call has been refused
// already. It is called before the call begins. A nil err has no effect.
func (c *Call) Refuse(err error) {
	if c.refusal == nil {
		c.refusal = err
	}
}

// OnAdmit has [Admit] call f once the call has passed all other middleware, with
// the context as it arrives there. It is called before the call begins.
func (c *Call) OnAdmit(f func(context.Context)) { c.onAdmit = f }

// Begin makes the call known, so that it can be cancelled and waited for, and
// reserves a place for it among the running calls of its session. It blocks
// while that session has too many waiting. [Call.Run] must follow.
func (c *Call) Begin() {
	c.register()
	if c.invalid == nil && !c.req.IsControl() {
		c.invalid = c.memory.reserveMessage()
	}
	if c.invalid == nil && c.session != nil && !c.req.IsControl() {
		c.invalid = c.session.slots.reserve(c)
	}
}

// register is Begin for a call that is exempt from the limit on running calls.
func (c *Call) register() {
	if c.invalid != nil {
		return
	}
	// The call is counted first, so that Drain either waits for it or is seen by it.
	c.counter().add()
	if c.layer.draining.Load() && c.isNewWork() {
		c.counter().done()
		c.invalid = protocol.ErrShuttingDown
		return
	}
	c.list().add(c)
	c.begun = true
	c.retained = c.values.Retain()
	if c.session != nil && !c.req.IsControl() {
		c.invalid = c.session.checkOpen()
	}
}

// isNewWork reports false for what a running call or task may need from its client.
func (c *Call) isNewWork() bool {
	return !c.req.IsControl() && !strings.HasPrefix(c.req.Method, "tasks/")
}

func (c *Call) counter() *counter {
	if c.IsListen() {
		return &c.layer.lasting
	}
	return &c.layer.running
}

func (c *Call) list() *callList {
	if c.session != nil {
		return &c.session.calls
	}
	return &c.layer.sessionlessCalls
}

// Run serves a call that has begun, and gives its reply to the sink.
func (c *Call) Run() {
	yielded := c.mayYield() && yield.IfBusy()
	c.memory.start()
	result, err := c.serve()
	c.sendMu.Lock()
	c.flushProgressLocked()
	c.returned = true
	c.sendMu.Unlock()

	encoded, fault := c.encodeReply(result, err)
	if yielded && encoded != nil && len(encoded.Data) <= SmallMessage {
		runtime.Gosched() // The others encode their replies before any is written.
	}
	c.sink.Finish(c, encoded, fault)
	c.memory.sending.Store(false)
	// The slot is freed only now, or replies would pile up for a client that does not read.
	if c.slot != slotNone {
		c.session.slots.free(c)
	}
	c.end()
}

// mayYield reports whether the call could gain by letting those of other connections catch up.
// Calls that share a connection are read and written together anyway.
func (c *Call) mayYield() bool {
	sharesConnection := c.sink == Sink(c.session) && c.session.calls.len() > 1
	return c.size <= SmallMessage && !sharesConnection && !c.req.IsControl()
}

// serve passes the call through the middleware chain.
func (c *Call) serve() (pipeline.Result, error) {
	if c.retained {
		defer c.values.Release()
	}
	if c.invalid != nil {
		return nil, c.invalid
	}
	if c.slot == slotAwaited {
		if err := c.session.slots.await(c); err != nil {
			return nil, err
		}
	}
	if err := c.memory.reserveParams(); err != nil {
		return nil, err
	}
	ctx := catalog.RouteOf(c.req).BaseContext()
	result, err := c.layer.config.Server.Handler.ServeMCP(ctx, c.req)
	if err == nil && !c.admitted.Load() {
		// Middleware answered by itself, which must not get a refused call past Admit.
		err = c.checkAdmission(ctx, c.req)
	}
	if err == nil && c.req.Method == protocol.MethodInitialize {
		err = c.recordHandshake()
	}
	return result, err
}

// end cancels the call's context, and undoes register.
func (c *Call) end() {
	c.finish()
	c.memory.release()
	if !c.begun {
		return
	}
	c.list().remove(c)
	if c.session != nil {
		c.session.closeIfDrained()
	}
	c.counter().done()
}

// encodeReply returns the reply, if one is owed, and the error that the call ended with.
func (c *Call) encodeReply(result pipeline.Result, err error) (*Buffer, *protocol.Error) {
	if c.Err() != nil {
		cause := context.Cause(c)
		if errors.Is(cause, context.DeadlineExceeded) { // The deadline is that of net/http middleware.
			cause = protocol.ErrTimeout
		}
		if _, byServer := errors.AsType[*protocol.Error](cause); !byServer {
			return nil, nil // The client has cancelled the call, or is gone.
		}
		if errors.Is(err, c.Err()) {
			err = cause
		}
	}
	response := c.response(result, err)
	unreadable := errors.Is(c.invalid, protocol.ErrParse) || errors.Is(c.invalid, protocol.ErrInvalidRequest)
	if c.req.ID.IsZero() && !unreadable {
		return nil, response.Error
	}
	encoded, err := c.encodeWithinBudget(&response)
	if err != nil {
		response, encoded = c.response(nil, err), NewBuffer()
		_ = encoded.encodeResponse(&response) // This one holds only text, so it cannot fail.
	}
	encoded.admitted = true
	return encoded, response.Error
}

// encodeWithinBudget encodes a response, and pays for it until the call ends.
func (c *Call) encodeWithinBudget(response *jsonrpc.Response) (*Buffer, error) {
	m := &c.memory
	response.ServerInfo = c.layer.serverInfo
	_, isHandle := response.Result.(*protocol.TaskCreated)
	if isHandle { // The room for the result is still needed.
		encoded := NewBuffer()
		return encoded, encoded.encodeResponse(response)
	}
	size := encodedSize(response.Result)
	if size > budget.Small {
		m.recordOutput(size)
		if !m.prepareEncoding(c, size, 2) {
			return nil, errResultDropped
		}
	}
	encoded := NewBufferFor(size)
	if err := encoded.encodeResponse(response); err != nil {
		return nil, fmt.Errorf("encoding the response: %s", err.Error())
	}
	m.recordOutput(len(encoded.Data))
	if cap(encoded.Data) <= SmallMessage && m.forResult.Load() == 0 {
		return encoded, nil
	}
	// This comes first, so that GiveWay either interrupts the write or is seen before it.
	m.sending.Store(true)
	if !m.keepResult(cap(encoded.Data)) {
		m.sending.Store(false)
		return nil, errResultDropped
	}
	return encoded, nil
}

// response returns what the client may see of an outcome, and logs the rest.
func (c *Call) response(result pipeline.Result, err error) jsonrpc.Response {
	return reply.For(c.req, result, err)
}

// Notify implements [wiring.Peer].
func (c *Call) Notify(ctx context.Context, method string, params any) error {
	message, err := encodeRequest(protocol.ID{}, method, params)
	if err != nil {
		return err
	}
	if method == protocol.NotifyProgress {
		return c.sendProgress(ctx, message)
	}
	return c.send(ctx, message)
}

func (c *Call) send(ctx context.Context, message *Buffer) error {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	c.flushProgressLocked()
	return c.sendLocked(ctx, message)
}

func (c *Call) sendLocked(ctx context.Context, message *Buffer) error {
	if !c.maySend() {
		message.Free()
		return pipeline.ErrNoListener
	}
	first := !c.hasSent
	c.hasSent = true
	return c.memory.send(ctx, message, first)
}

func (c *Call) maySend() bool {
	switch {
	case c.returned || c.req.ID.IsZero():
		return false
	case c.handshake != nil && c.traits.Resumable:
		// The response would begin before there is a session id to put in its headers.
		return false
	case c.session != nil && !c.admitted.Load() && !c.session.allows(c.req):
		// The session, and so its stream, may be somebody else's.
		return false
	}
	return c.Err() == nil || errors.Is(context.Cause(c), protocol.ErrShuttingDown)
}

// Session returns the call's session if req may use it, or else nil.
func (c *Call) Session(req *pipeline.Request) pipeline.Session {
	if c.session == nil || !c.session.allows(req) {
		return nil
	}
	return c.session
}

// Retain implements [wiring.Peer].
func (c *Call) Retain() bool {
	retained := c.values.Retain()
	if retained {
		c.memory.users.Add(1)
	}
	return retained
}

// Release implements [wiring.Peer].
func (c *Call) Release() {
	c.values.Release()
	c.memory.release()
}
