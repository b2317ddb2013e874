package session

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/protocol"
)

const (
	waitingPerSlot = 16
	sparePings     = 16
	stallTimeout   = 2 * time.Second
)

// slots bound the calls of a session. A running call holds a slot. When all are
// held, more calls wait their turn. When too many wait, reading from the client
// pauses for as long as calls keep finishing. If none does, new calls are refused
// instead, because the cancellation or answer that would end the stall may be behind them.
//
// A subscriptions/listen call never finishes by itself, so it takes no slot and
// has a bound of its own. So have a few pings, which ask only whether the server is there.
type slots struct {
	taken chan struct{} // has an element for each slot that is held; made by the first reserve
	first sync.Once
	pings atomic.Int32 // that run without a slot

	mu           sync.Mutex
	waiting      int
	waitingBytes int
	stalled      bool   // no waiting call has got a slot for the stallTimeout
	progressed   signal // woken when a call stops waiting
	listens      int
	listenBytes  int
	largeTurn    chan struct{} // has an element while a call waits for room for a large result; made on first use
}

type slotState uint8

const (
	slotNone slotState = iota
	slotAwaited
	slotHeld
	slotListening
	slotPinging
)

// reserve gives c a slot, or a place among the calls that wait for one.
func (s *slots) reserve(c *Call) error {
	if c.IsListen() {
		return s.reserveListen(c)
	}
	s.first.Do(func() { s.taken = make(chan struct{}, c.layer.limits.Running) })
	select {
	case s.taken <- struct{}{}:
		c.slot = slotHeld
		return nil
	default:
	}
	if s.reservePing(c) {
		return nil
	}
	if c.traits.Resumable {
		c.session.endAbandoned(s.countWaiting() + 1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.waiting >= waitingPerSlot*cap(s.taken) || s.waitingBytes+c.size > c.layer.limits.MessageBytes {
		if s.stalled {
			return protocol.ErrTooManyRequests.Withf("this connection has %d requests running and %d waiting", cap(s.taken), s.waiting)
		}
		progressed := s.progressed.next()
		s.mu.Unlock()
		stalled := !closesWithin(progressed, stallTimeout)
		s.mu.Lock()
		s.stalled = stalled
	}
	s.waiting++
	s.waitingBytes += c.size
	c.slot = slotAwaited
	return nil
}

func (s *slots) reservePing(c *Call) bool {
	if c.req.Method != protocol.MethodPing {
		return false
	}
	if s.pings.Add(1) > sparePings {
		s.pings.Add(-1)
		return false
	}
	c.slot = slotPinging
	return true
}

func (s *slots) countWaiting() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting
}

func (s *slots) reserveListen(c *Call) error {
	limits := &c.layer.limits
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listens >= limits.Subscriptions || s.listenBytes+c.size > limits.MessageBytes {
		return protocol.ErrInvalidParams.Withf("a connection has at most %d subscriptions, asked for in at most %d bytes", limits.Subscriptions, limits.MessageBytes)
	}
	s.listens++
	s.listenBytes += c.size
	c.slot = slotListening
	return nil
}

// await returns when the waiting call c has a slot, or with an error when it is cancelled.
func (s *slots) await(c *Call) error {
	select {
	case s.taken <- struct{}{}:
		c.slot = slotHeld
	case <-c.Done():
	}
	s.mu.Lock()
	s.waiting--
	s.waitingBytes -= c.size
	s.stalled = false
	s.progressed.wake()
	s.mu.Unlock()
	return c.Err()
}

func (s *slots) free(c *Call) {
	switch c.slot {
	case slotHeld:
		<-s.taken
	case slotPinging:
		s.pings.Add(-1)
	case slotListening:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.listens--
		s.listenBytes -= c.size
	}
}

// awaitLargeTurn returns when a call that expects a large result may ask the budget
// for room, and the call then calls done. The calls of a session ask one at a time,
// and not while its client is behind in reading.
func (s *Session) awaitLargeTurn(ctx context.Context) (done func(), err error) {
	s.slots.mu.Lock()
	if s.slots.largeTurn == nil {
		s.slots.largeTurn = make(chan struct{}, 1)
	}
	turn := s.slots.largeTurn
	s.slots.mu.Unlock()
	select {
	case turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if stream := s.currentStream(); stream != nil && !s.traits.Resumable {
		if err := stream.outbox.awaitRoom(ctx); err != nil {
			<-turn
			return nil, err
		}
	}
	return func() { <-turn }, nil
}
