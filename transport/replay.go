package transport

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/protocol"
)

// The kinds of stream that can be resumed, as event ids spell them.
const (
	replayOfCall = "c"
	replayOfFeed = "f"
)

const (
	finishedReplays = 16        // kept per session
	allReplayBytes  = 256 << 20 // kept per process
	eventOverhead   = 32
	fetchWait       = 5 * time.Second
)

type replayBudget struct{ used atomic.Int64 }

// A replay keeps the latest events of one HTTP stream, on the replica that
// produces them, so that a client can resume it from any replica.
type replay struct {
	session  *session
	kind, id string
	finished atomic.Bool

	mu        sync.Mutex
	events    []jsontext.Value
	last      int // the number of the newest event
	bytes     int
	discarded bool
	expiry    *time.Timer
	changed   signal
}

// An eventID is kind.stream.number.
type eventID struct {
	kind, stream string
	number       int
}

func (id eventID) String() string { return id.kind + "." + id.stream + "." + strconv.Itoa(id.number) }

func parseEventID(text string) (eventID, bool) {
	kind, rest, _ := strings.Cut(text, ".")
	stream, digits, _ := strings.Cut(rest, ".")
	number, err := strconv.Atoi(digits)
	return eventID{kind, stream, number}, err == nil && number >= 0 && validID(stream) && (kind == replayOfCall || kind == replayOfFeed)
}

func (s *session) newReplay(kind string) *replay {
	r := &replay{session: s, kind: kind, id: s.m.newID()}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.discarded = s.closed; !s.closed {
		s.replays = append(s.replays, r)
	}
	return r
}

// appendPriming appends the event that gives a client an id to resume from.
// Clients before 2025-11-25 choke on empty data, but pass over an event with none.
func (r *replay) appendPriming(dst []byte) []byte {
	dst = append(dst, "id: "+eventID{r.kind, r.id, 0}.String()+"\nretry: 1000\n"...)
	if r.session.version().PrimesStreams() {
		dst = append(dst, "data: \n"...)
	}
	return append(dst, '\n')
}

// add records a message, and returns the id of its event.
func (r *replay) add(message []byte) string {
	m := r.session.m
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last++
	r.events = append(r.events, bytes.Clone(message))
	r.account(len(message) + eventOverhead)
	for len(r.events) > 1 && r.bytes > m.limits.ReplayBytes ||
		len(r.events) > 0 && (r.discarded || m.replays.used.Load() > allReplayBytes) {
		r.account(-len(r.events[0]) - eventOverhead)
		r.events[0], r.events = nil, r.events[1:]
	}
	r.changed.wake()
	return eventID{r.kind, r.id, r.last}.String()
}

func (r *replay) account(bytes int) {
	r.bytes += bytes
	r.session.m.replays.used.Add(int64(bytes))
}

// finish marks the end of the stream, which is then kept for a while.
func (r *replay) finish() {
	s := r.session
	r.mu.Lock()
	r.finished.Store(true)
	if !r.discarded {
		r.expiry = time.AfterFunc(s.m.limits.ResumeWindow, r.discard)
	}
	r.changed.wake()
	r.mu.Unlock()

	var oldest *replay
	count := 0
	s.mu.Lock()
	for _, other := range slices.Backward(s.replays) {
		if other.finished.Load() {
			oldest, count = other, count+1
		}
	}
	s.mu.Unlock()
	if count > finishedReplays {
		oldest.discard()
	}
}

func (r *replay) discard() {
	s := r.session
	s.mu.Lock()
	s.replays = slices.DeleteFunc(s.replays, func(other *replay) bool { return other == r })
	s.mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.expiry != nil {
		r.expiry.Stop()
	}
	r.account(-r.bytes)
	r.events, r.discarded = nil, true
	r.changed.wake()
}

// A backlog is the part of a stream that follows some event.
type backlog struct {
	Events []jsontext.Value `json:"events"`
	Last   int              `json:"last"` // the number of the last of them
	Gap    bool             `json:"gap"`  // earlier ones are lost
	Done   bool             `json:"done"` // no more will come
}

// since returns what follows event number after in a stream, or nil if the stream
// is unknown. With wait, which only a call's stream allows, it waits a while for
// there to be something.
func (s *session) since(ctx context.Context, stream string, after int, wait bool) *backlog {
	s.mu.Lock()
	i := slices.IndexFunc(s.replays, func(r *replay) bool { return r.id == stream && (!wait || r.kind == replayOfCall) })
	if i < 0 {
		s.mu.Unlock()
		return nil
	}
	r := s.replays[i]
	s.mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if wait && after >= r.last && !r.finished.Load() {
		changed := r.changed.next()
		r.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		case <-time.After(fetchWait):
		}
		r.mu.Lock()
	}
	missed := max(r.last-after, 0)
	kept := r.events[max(len(r.events)-missed, 0):]
	return &backlog{Events: slices.Clone(kept), Last: r.last, Gap: len(kept) < missed, Done: r.finished.Load()}
}

// fetch gets a backlog from the replica that has the stream.
func (m *Manager) fetch(ctx context.Context, session string, from eventID, wait bool) (backlog, error) {
	answer, err := m.ask(ctx, from.stream, &order{Op: opFetch, Session: session, Stream: from.stream, After: from.number, On: wait})
	if errors.Is(err, protocol.ErrUnavailable) {
		return backlog{}, err
	}
	if err != nil || answer.Backlog == nil {
		return backlog{}, errStreamGone
	}
	return *answer.Backlog, nil
}

func (b backlog) appendEvents(dst []byte, id eventID) []byte {
	for i, message := range b.Events {
		id.number = b.Last - len(b.Events) + i + 1
		dst = appendEvent(dst, id.String(), message)
	}
	return dst
}
