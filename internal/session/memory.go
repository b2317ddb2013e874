package session

import (
	"context"
	"errors"
	"hash/maphash"
	"strings"
	"sync/atomic"

	"github.com/mcpipe/mcpipe/internal/budget"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

const (
	// callOverhead is about what a call takes with its goroutine.
	callOverhead = 8 << 10
	// resultCopies is how often a result is in memory at once: as the handler
	// read it, as it returned it, and encoded.
	resultCopies = 3
)

var errResultDropped = protocol.ErrUnavailable.Withf("the request was carried out, but the server had no memory to spare for its result; send fewer large requests at a time, and read their replies")

// A callMemory is a call's part of the budget: its message, its decoded arguments,
// and its output until that is written. It is the request's [wiring.Memory], and a
// [budget.Owner].
type callMemory struct {
	call      *Call
	hold      budget.Hold
	anonymous share.Holder // of its connection, or 0 if each message has its own
	started   bool

	ended       atomic.Bool
	users       atomic.Int32 // the work that may outlive the call; it is -1 once all has ended
	forResult   atomic.Int64 // the part of the hold that is meant for the result
	largestSent atomic.Int64
	sending     atomic.Bool
	gaveWay     atomic.Bool

	ticket    budget.Ticket // is set before hasTicket
	hasTicket atomic.Bool
	onGiveWay atomic.Pointer[context.CancelCauseFunc]
}

// An Interrupter is a [Sink] that can be made to give up on a client that does not read.
type Interrupter interface {
	// Interrupt makes a Send or Finish that is under way return soon. It does not block.
	Interrupt()
}

func interrupt(sink Sink) {
	if s, ok := sink.(Interrupter); ok {
		s.Interrupt()
	}
}

func (m *callMemory) Holder() share.Holder {
	if m.anonymous != 0 && m.call.req.Caller() == nil {
		return m.anonymous
	}
	return share.Of(m.call.req)
}

func (m *callMemory) GiveWay() {
	m.gaveWay.Store(true)
	if cancel := m.onGiveWay.Load(); cancel != nil {
		(*cancel)(budget.ErrGaveWay)
	}
	m.call.Cancel(budget.ErrGaveWay)
	if m.sending.Load() {
		interrupt(m.call.sink)
	}
}

// Reserve implements [wiring.Memory].
func (m *callMemory) Reserve(ctx context.Context, bytes int) error { return m.hold.Grow(ctx, bytes) }

// Keep implements [wiring.Memory].
func (m *callMemory) Keep(bytes int) error {
	if !m.hold.Add(bytes) {
		return budget.ErrSpent
	}
	return nil
}

// Free implements [wiring.Memory].
func (m *callMemory) Free(bytes int) { m.hold.Change(-bytes) }

// IsSpare implements [wiring.Memory].
func (m *callMemory) IsSpare(bytes int) bool { return m.call.layer.budget.IsSpare(bytes) }

// OnGiveWay implements [wiring.Memory].
func (m *callMemory) OnGiveWay(cancel context.CancelCauseFunc) { m.onGiveWay.Store(&cancel) }

// start counts the call as running until all its work has ended.
func (m *callMemory) start() {
	m.started = !m.call.IsListen()
	if m.started {
		m.call.layer.pacer.Enter()
	}
}

// release is called when the call ends, and when each piece of work that retained it does.
func (m *callMemory) release() {
	if m.users.Add(-1) >= 0 {
		return
	}
	m.hold.Close()
	m.Idle()
}

// Idle implements [wiring.Memory].
func (m *callMemory) Idle() {
	m.returnTicket(true)
	if m.started && !m.ended.Swap(true) {
		m.call.layer.pacer.Leave()
	}
}

// reserveMessage gets room for the call itself, and for its message if that has none yet.
func (m *callMemory) reserveMessage() error {
	c := m.call
	bytes := c.unpaid
	if !c.IsListen() { // A listen counts toward StreamBytes instead.
		bytes += callOverhead
	}
	if bytes > budget.Small {
		return m.hold.Grow(c, bytes)
	}
	// Waiting would hold up the messages that follow, which may be the ones that free memory.
	return m.hold.TryGrow(c, bytes)
}

// reserveParams gets room to decode the params, other than the arguments. Those
// are paid for once their schema is known.
func (m *callMemory) reserveParams() error {
	const perValue, mostPerByte = 256, 16
	params := &wiring.Of(m.call.req).Params
	size := len(params.Raw) - len(params.Arguments)
	if size <= callOverhead/mostPerByte || m.call.req.IsControl() {
		return nil
	}
	values := jsonrpc.MostValues(params.Raw) - jsonrpc.MostValues(params.Arguments)
	return m.hold.Grow(m.call, min(size+values*perValue, size*mostPerByte))
}

// reserveResult decides when the call's handler may start, now that its caller is
// known. If the same caller's like calls have lately had large output, it waits
// for room for as much.
func (m *callMemory) reserveResult(ctx context.Context) error {
	c, l := m.call, m.call.layer
	m.hold.Reassign()
	if c.InOrder() || c.IsListen() || c.req.Method == protocol.MethodPing {
		return nil
	}
	if l.pacer.Crowded() && !m.needsRoom() {
		ticket, err := l.pacer.Start(ctx, m.Holder())
		if err != nil {
			return err
		}
		m.ticket = ticket
		m.hasTicket.Store(true)
		if m.users.Load() < 0 { // Middleware has given up on the call meanwhile.
			m.returnTicket(false)
		}
	}
	if !m.needsRoom() {
		return nil
	}
	m.returnTicket(false)
	if c.session != nil {
		done, err := c.session.awaitLargeTurn(ctx)
		if err != nil {
			return err
		}
		defer done()
	}
	if b, batched := c.sink.(*batch); batched && b.isFull() {
		return b.tooLarge("was not carried out")
	}
	// A result that was larger than the budget must not keep the next from being tried.
	bytes := min(resultCopies*m.expectedSize(), l.limits.MemoryBytes/2)
	if err := m.hold.Grow(ctx, bytes); err != nil {
		return err
	}
	m.forResult.Add(int64(bytes))
	return nil
}

// returnTicket tells the pacer that the handler no longer counts, if it ever did.
func (m *callMemory) returnTicket(small bool) {
	if m.hasTicket.Load() && m.hasTicket.Swap(false) {
		m.call.layer.pacer.Finish(m.ticket, small)
	}
}

// needsRoom reports whether the handler must wait for room for its result. One
// call of a holder need not if the forecast is moderate, since that is only a guess.
func (m *callMemory) needsRoom() bool {
	size := m.expectedSize()
	return size > m.call.layer.limits.MemoryBytes/64 || size > 0 && !m.hold.Alone()
}

// expectedSize returns the forecast for the call's output, or 0 if that is small.
func (m *callMemory) expectedSize() int {
	forecast := &m.call.layer.forecast
	// The size of a task's result is in its record, so there is no need to guess it.
	if !forecast.Active() || strings.HasPrefix(m.call.req.Method, "tasks/") {
		return 0
	}
	return forecast.Size(m.forecastKey())
}

var forecastSeed = maphash.MakeSeed()

// forecastKey is the same for the calls of one holder to one tool or prompt, or
// else of one method. One resource has too many names for its URI to count.
func (m *callMemory) forecastKey() uint64 {
	req := m.call.req
	key := uint64(m.Holder()) ^ maphash.String(forecastSeed, req.Method)
	if req.Method == protocol.MethodCallTool || req.Method == protocol.MethodGetPrompt {
		key += maphash.String(forecastSeed, req.Name())
	}
	return key
}

// recordOutput tells the forecast how large the call's reply is.
func (m *callMemory) recordOutput(size int) {
	size = max(size, int(m.largestSent.Load()))
	if f := &m.call.layer.forecast; size > budget.Small || f.Active() && m.call.admitted.Load() {
		f.Record(m.forecastKey(), size)
	}
	m.returnTicket(size <= budget.Small) // From here on, the budget counts it.
}

// keepResult makes the room for the result that many bytes. It reports false if the
// result must be dropped.
func (m *callMemory) keepResult(bytes int) bool {
	more := bytes - int(m.forResult.Load())
	switch {
	case bytes > budget.Small && m.gaveWay.Load():
		return false
	case more <= 0 || bytes <= budget.Small:
		m.hold.Change(more)
	case !m.hold.Add(more):
		return false
	}
	m.forResult.Add(int64(more))
	return true
}

// prepareEncoding keeps a result of that size, and waits for room to make it that
// many copies. It reports false if the result must be dropped.
func (m *callMemory) prepareEncoding(ctx context.Context, size, copies int) bool {
	if int(m.forResult.Load()) >= copies*size {
		return m.keepResult(copies * size)
	}
	if !m.keepResult(max(size, int(m.forResult.Load()))) {
		return false
	}
	more := copies*size - int(m.forResult.Load())
	err := m.hold.Grow(ctx, more)
	if errors.Is(err, budget.ErrNoFit) { // No wait could help, and most of the memory is taken already.
		return m.keepResult(copies * size)
	}
	if err == nil {
		m.forResult.Add(int64(more))
	}
	return err == nil
}

// keepTaskResult is prepareEncoding for a call that has become a task, whose result is
// stored and not written. It reports true for any other call.
func (m *callMemory) keepTaskResult(ctx context.Context, result pipeline.Result) bool {
	task, ok := wiring.Of(m.call.req).Peer.(wiring.TaskPeer)
	if !ok || !task.Began() {
		return true
	}
	size := encodedSize(result)
	m.recordOutput(size)
	return m.prepareEncoding(ctx, size, resultCopies)
}

// send gives the sink a message that comes before the reply, and pays for it meanwhile.
func (m *callMemory) send(ctx context.Context, message *Buffer, first bool) error {
	size := cap(message.Data)
	m.sending.Store(true)
	defer m.sending.Store(false)
	if size <= SmallMessage {
		if first && m.hasTicket.Load() {
			m.call.layer.pacer.Alive(m.ticket)
		}
		return m.call.sink.Send(ctx, message)
	}
	m.largestSent.Store(max(m.largestSent.Load(), int64(len(message.Data))))
	if len(message.Data) > budget.Small {
		m.recordOutput(0)
	}
	if !m.hold.Add(size) {
		message.Free()
		return budget.ErrSpent
	}
	defer m.hold.Change(-size)
	message.admitted = true
	return m.call.sink.Send(ctx, message)
}

// encodedSize returns about how long a result is once encoded, or 0 if that is not cheap to tell.
func encodedSize(result pipeline.Result) (size int) {
	switch r := result.(type) {
	case *protocol.CallToolResult:
		if r == nil {
			return 0
		}
		for i := range r.Content {
			size += contentSize(&r.Content[i])
		}
		size += len(r.StructuredContent)
	case *protocol.ReadResourceResult:
		if r == nil {
			return 0
		}
		for i := range r.Contents {
			size += resourceSize(&r.Contents[i])
		}
	case *protocol.GetPromptResult:
		if r == nil {
			return 0
		}
		for i := range r.Messages {
			size += contentSize(&r.Messages[i].Content)
		}
	case *protocol.Task:
		if r != nil {
			size = len(r.Result)
		}
	case protocol.RawResult:
		size = len(r)
	case *protocol.ListResult[protocol.Tool]:
		size = listSize(r)
	case *protocol.ListResult[protocol.Resource]:
		size = listSize(r)
	case *protocol.ListResult[protocol.Template]:
		size = listSize(r)
	case *protocol.ListResult[protocol.Prompt]:
		size = listSize(r)
	}
	return size
}

func listSize[T protocol.Listed[T]](list *protocol.ListResult[T]) (size int) {
	if list == nil {
		return 0
	}
	for _, entry := range list.Entries {
		if entry != nil {
			size += entry.Size()
		}
	}
	return size
}

func contentSize(c *protocol.Content) int {
	size := len(c.Text) + len(c.Data)/3*4
	if c.Resource != nil {
		size += resourceSize(c.Resource)
	}
	return size
}

func resourceSize(r *protocol.ResourceContents) int { return len(r.Text) + len(r.Blob)/3*4 }
