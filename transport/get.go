package transport

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/mcpipe/mcpipe/internal/workers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// passInSession passes an event of the session that r names through the chain.
// If that is refused, it answers r.
func (m *Manager) passInSession(w http.ResponseWriter, r *http.Request, method string) (opening, bool) {
	o := detach(r, pipeline.TransportHTTP)
	if m.joinSession(o); o.refusal == nil {
		o.refusal = checkHeaderVersion(r.Header)
	}
	by, fault := m.pass(o, method, "")
	if fault != nil {
		writeError(w, fault)
	}
	return by, fault == nil
}

func (m *Manager) delete(w http.ResponseWriter, r *http.Request) {
	by, ok := m.passInSession(w, r, pipeline.MethodClose)
	if !ok {
		return
	}
	if _, err := m.end(r.Context(), by.call.session.id); err != nil {
		writeError(w, by.call.req.Respond(nil, err).Error)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// get serves a session's stream for announcements, or resumes a broken stream.
func (m *Manager) get(w http.ResponseWriter, r *http.Request) {
	if _, events := accepts(r); !events {
		writeError(w, notAcceptable(typeEvents))
		return
	}
	by, ok := m.passInSession(w, r, pipeline.MethodOpen)
	if !ok {
		return
	}
	stream := &eventStream{m: m, w: w}
	defer stream.release()
	last := r.Header.Get("Last-Event-ID")
	if from, ok := parseEventID(last); ok && from.kind == replayOfCall {
		m.resumeCall(r, stream, by, from)
		return
	}
	out := &feedWriter{stream: stream, closed: make(chan struct{})}
	opened := make(chan error, 1)
	m.workers.Go(workers.Func(func() { opened <- out.open(r.Context(), by, last) })) // keeps this stack small
	if err := <-opened; err != nil {
		writeError(w, by.call.req.Respond(nil, err).Error)
		return
	}
	select {
	case <-out.closed:
		stream.hurry()
		return
	case <-r.Context().Done():
	case <-m.closingFor(r).Done():
		out.feed.out.hurry()
		out.feed.out.wait()
	}
	stream.hurry()
	out.detach()
}

// A feedWriter writes a session's announcements to its GET stream, and records
// them. It goes on recording for a while after the client has gone.
type feedWriter struct {
	stream *eventStream
	feed   *feed
	replay *replay
	closed chan struct{}

	mu     sync.Mutex // holds announcements back until missed events are out
	linger *time.Timer
}

// open takes over from the session's earlier stream. last is the id of the last
// event that the client got from that, if it says.
func (w *feedWriter) open(ctx context.Context, by opening, last string) error {
	s := by.call.session
	earlier := s.field(fieldFeed)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.replay = s.newReplay(replayOfFeed)
	if err := s.set(ctx, map[string]string{fieldFeed: w.replay.id}, ""); err != nil {
		w.replay.finish()
		return err
	}
	// The new feed listens before the old one stops, so an update may come twice but is never lost.
	w.feed = s.newFeed(w.replay.id, by, w, w.onClose)
	if err := w.feed.start(ctx); err != nil {
		return err
	}
	var events []byte
	complete := last == ""
	if from, ok := parseEventID(last); !ok || from.stream != earlier {
		s.releaseFeed(ctx, earlier)
	} else if _, err := s.m.ask(ctx, earlier, &order{Op: opRelease, Session: s.id, Stream: earlier}); !errors.Is(err, errNoSession) {
		missed, err := s.m.fetch(ctx, s.id, from, false)
		events, complete = missed.appendEvents(nil, from), err == nil && !missed.Gap
	}
	if !complete {
		w.feed.with(pipeline.Listener.Resync)
	}
	_ = w.stream.write(w.replay.appendPriming(events))
	w.stream.keep()
	return nil
}

func (w *feedWriter) Write(messages ...[]byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := newBuffer()
	defer b.free()
	for _, message := range messages {
		b.data = appendEvent(b.data, w.replay.add(message), message)
	}
	_ = w.stream.write(b.data) // net/http ends the request, and the client may resume
	return nil
}

func (w *feedWriter) detach() {
	f := w.feed
	f.detached.Store(true)
	m := f.session.m
	m.touch(f.session.id)
	_ = f.session.refresh(m.closing) // the idle time counts from now
	linger := time.AfterFunc(m.limits.ResumeWindow, func() { f.close(errStreamGone) })
	f.mu.Lock()
	defer f.mu.Unlock()
	if w.linger = linger; f.closed {
		linger.Stop()
	}
}

func (w *feedWriter) onClose(reason error) {
	close(w.closed)
	if errors.Is(reason, errReplaced) && w.feed.complete {
		w.replay.finish()
	} else {
		w.replay.discard() // it lacks what comes next, so a client that resumes must read again
	}
	w.feed.mu.Lock()
	defer w.feed.mu.Unlock()
	if w.linger != nil {
		w.linger.Stop()
	}
}

var errStreamGone = protocol.ErrTransport.
	Withf("the stream of that Last-Event-ID has expired, or its server has gone; send the request again").
	WithStatus(http.StatusGone)

// resumeCall relays the rest of a call's stream from the replica that runs it.
func (m *Manager) resumeCall(r *http.Request, stream *eventStream, by opening, from eventID) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	closing := m.closingFor(r)
	if m.isLocal(from.stream) { // a shutdown waits for the call, so it waits for the reply too
		closing = m.closing
		m.acquire(&m.running)
		defer m.release(&m.running)
	}
	defer context.AfterFunc(closing, func() {
		stream.hurry()
		cancel()
	})()
	if caller := by.call.req.Caller(); caller != nil && !caller.Expiry.IsZero() {
		defer time.AfterFunc(time.Until(caller.Expiry), cancel).Stop()
	}
	id := by.call.session.id
	missed, err := m.fetch(ctx, id, from, false)
	if missed.Done && missed.Gap && len(missed.Events) == 0 {
		err = errStreamGone // there was no room to keep the reply
	}
	switch {
	case err != nil:
		writeError(stream.w, by.call.req.Respond(nil, err).Error)
		return
	case missed.Done && len(missed.Events) == 0:
		stream.w.WriteHeader(http.StatusNoContent) // tells the client to stop trying
		return
	}
	stream.keep()
	for err == nil && stream.write(missed.appendEvents(nil, from)) == nil && !missed.Done && ctx.Err() == nil {
		from.number = missed.Last
		missed, err = m.fetch(ctx, id, from, true)
	}
}
