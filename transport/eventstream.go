package transport

import (
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/internal/workers"
	"github.com/mcpipe/mcpipe/pipeline"
)

// An eventStream is an HTTP response that becomes a stream of server-sent
// events on its first write. Any goroutine may write until it is released.
type eventStream struct {
	m       *Manager
	w       http.ResponseWriter
	beat    beat
	hurried atomic.Bool

	deadlineMu sync.Mutex // lets hurry reach past a blocked write
	gone       bool       // the handler may have returned

	mu    sync.Mutex
	begun bool
	held  bool // events are waiting for a flush, under a write deadline
	err   error
}

var keepAliveComment = []byte(": keep-alive\n\n")

// keep sends keep-alive comments from now on.
func (e *eventStream) keep() { e.m.joinPulse(&e.beat, workers.Func(e.comment)) }

func (e *eventStream) comment() { _ = e.write(keepAliveComment) }

// write sends whole events, and the headers if they have not been.
func (e *eventStream) write(events []byte) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hold(events)
	return e.flush()
}

// writeSoon is write, except that another goroutine does the flush. Events that
// come in a burst, and the end of the response, then share one system call.
func (e *eventStream) writeSoon(events []byte) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	scheduled := e.held
	if e.hold(events); !scheduled && e.err == nil {
		e.m.workers.Go(e)
	}
	return e.err
}

// Run flushes what writeSoon has left.
func (e *eventStream) Run() {
	e.mu.Lock()
	defer e.mu.Unlock()
	_ = e.flush() // the next write reports it
}

func (e *eventStream) hold(events []byte) {
	if e.err != nil {
		return
	}
	if !e.begun {
		e.begun = true
		h := e.w.Header()
		h.Set("Content-Type", typeEvents)
		h.Set("Cache-Control", "no-cache, no-transform")
		h.Set("X-Accel-Buffering", "no")
	}
	timeout := e.m.limits.WriteTimeout
	e.setDeadline(time.Now().Add(allowance(timeout, len(events))))
	if e.hurried.Load() { // asked afterwards, so as not to undo a hurry that comes meanwhile
		e.setDeadline(time.Now().Add(allowance(min(timeout, closingTimeout), len(events))))
	}
	e.held = true
	_, e.err = e.w.Write(events)
}

func (e *eventStream) flush() error {
	if e.err != nil || !e.held {
		return e.err
	}
	e.held = false
	if e.err = http.NewResponseController(e.w).Flush(); errors.Is(e.err, http.ErrNotSupported) {
		e.err = nil
		e.m.cfg.Server.Logger.Error().Msg("events are held back: a middleware's http.ResponseWriter has neither Flush nor Unwrap")
	}
	if e.err == nil {
		e.setDeadline(time.Time{}) // a quiet stream outlives http.Server.WriteTimeout
	}
	return e.err
}

func (e *eventStream) setDeadline(t time.Time) {
	e.deadlineMu.Lock()
	defer e.deadlineMu.Unlock()
	if !e.gone {
		_ = http.NewResponseController(e.w).SetWriteDeadline(t) // not every writer has one
	}
}

// hurry cuts short a write that is stuck, on a stream that is being ended.
func (e *eventStream) hurry() {
	e.hurried.Store(true)
	e.setDeadline(time.Now().Add(closingTimeout))
}

// release ends all use of the response by other goroutines. The handler calls
// it before it returns.
func (e *eventStream) release() {
	e.m.pulse.leave(&e.beat)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.begun && !e.held && e.err == nil {
		e.setDeadline(time.Now().Add(closingTimeout)) // for the end of the response
	}
	e.err = pipeline.ErrNoListener
	e.deadlineMu.Lock()
	defer e.deadlineMu.Unlock()
	e.gone = true
}

// appendEvent appends one event. id may be empty, and message has no newline.
func appendEvent(dst []byte, id string, message []byte) []byte {
	if id != "" {
		dst = append(append(append(dst, "id: "...), id...), '\n')
	}
	return append(append(append(dst, "event: message\ndata: "...), message...), "\n\n"...)
}
