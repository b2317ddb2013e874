package transport

import (
	"sync"
	"time"

	"github.com/mcpipe/mcpipe/protocol"
)

const (
	waitingPerSlot = 16
	stallTimeout   = 2 * time.Second
)

// slots bound the calls of a session. Past the running ones, more wait their
// turn. Past those, reading pauses for as long as calls keep finishing. If none
// does, new ones are refused instead: the cancellation or the answer that would
// end the stall may be behind them.
//
// A subscriptions/listen call never finishes by itself, so it takes no slot and
// has a bound of its own.
type slots struct {
	taken chan struct{}

	mu      sync.Mutex
	waiting int
	bytes   int
	stalled bool
	moved   signal

	listens, listenBytes int
}

type slotState uint8

const (
	slotNone slotState = iota
	slotAwaited
	slotHeld
	slotListening
)

// reserve gives c a slot, or a place among those that wait for one.
func (s *slots) reserve(c *call) error {
	if c.listens() {
		return s.listen(c)
	}
	select {
	case s.taken <- struct{}{}:
		c.slot = slotHeld
		return nil
	default:
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.waiting >= waitingPerSlot*cap(s.taken) || s.bytes+c.size > c.m.limits.MessageBytes {
		if s.stalled {
			return protocol.ErrTooManyRequests.Withf("this connection has %d requests running and %d waiting", cap(s.taken), s.waiting)
		}
		moved := s.moved.next()
		s.mu.Unlock()
		stalled := false
		select {
		case <-moved:
		case <-time.After(stallTimeout):
			stalled = true
		}
		s.mu.Lock()
		s.stalled = stalled
	}
	s.waiting, s.bytes, c.slot = s.waiting+1, s.bytes+c.size, slotAwaited
	return nil
}

func (s *slots) listen(c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if limits := &c.m.limits; s.listens >= limits.Subscriptions || s.listenBytes+c.size > limits.MessageBytes {
		return protocol.ErrInvalidParams.Withf("a connection has at most %d subscriptions, asked for in at most %d bytes", limits.Subscriptions, limits.MessageBytes)
	}
	s.listens, s.listenBytes, c.slot = s.listens+1, s.listenBytes+c.size, slotListening
	return nil
}

func (s *slots) free(c *call) {
	switch c.slot {
	case slotHeld:
		<-s.taken
	case slotListening:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.listens, s.listenBytes = s.listens-1, s.listenBytes-c.size
	}
}

func (s *slots) await(c *call) (err error) {
	select {
	case s.taken <- struct{}{}:
		c.slot = slotHeld
	case <-c.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting, s.bytes, s.stalled = s.waiting-1, s.bytes-c.size, false
	s.moved.wake()
	return c.Err()
}
