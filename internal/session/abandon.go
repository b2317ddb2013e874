package session

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcpipe/mcpipe/internal/share"
)

// This file ends calls that nobody can collect any more. In a resumable session a
// broken connection does not cancel a call, because its client may resume the stream.

// unresumableGrace lets a short call finish its work, though its reply is lost.
const unresumableGrace = 5 * time.Second

var errAbandoned = errors.New("the client has gone, and has not resumed the request's stream")

// watchDelay is how long a call waits before its client is watched. Watching costs
// as much as parsing a small call, and most calls have ended by then.
const watchDelay = 100 * time.Millisecond

// Done implements [context.Context]. The client is watched only once the call could notice its end.
func (c *Call) Done() <-chan struct{} {
	if c.outlivesClient() && !c.watched.Load() {
		c.layer.unwatched.add(c.session)
	}
	return c.lazyCancelContext.Done()
}

// unwatchedSessions are those in which a call has begun to wait within the last watchDelay.
type unwatchedSessions struct {
	mu       sync.Mutex
	sessions map[*Session]bool
}

func (u *unwatchedSessions) add(s *Session) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.sessions == nil {
		u.sessions = map[*Session]bool{}
		time.AfterFunc(watchDelay, u.watchClients)
	}
	u.sessions[s] = true
}

func (u *unwatchedSessions) watchClients() {
	u.mu.Lock()
	sessions := u.sessions
	u.sessions = nil
	u.mu.Unlock()
	for s := range sessions {
		for _, c := range s.calls.matching((*Call).outlivesClient) {
			c.watchClient()
		}
	}
}

// Err implements [context.Context].
func (c *Call) Err() error {
	if c.clientIsGone() {
		c.watchClient()
	}
	return c.lazyCancelContext.Err()
}

func (c *Call) outlivesClient() bool {
	return c.traits.Resumable && c.session != nil && c.values != nil && !c.finished.Load()
}

func (c *Call) clientIsGone() bool { return c.outlivesClient() && c.values.Err() != nil }

func (c *Call) watchClient() {
	already := c.watched.Swap(true)
	if !already {
		context.AfterFunc(c.values.Context, c.awaitCollection)
	}
}

// awaitCollection runs once the HTTP request of the call has ended. It cancels the call
// when its client can no longer come back, or when its caller has left too many behind.
func (c *Call) awaitCollection() {
	if c.finished.Load() {
		return
	}
	defer c.Cancel(errAbandoned)
	room := c.layer.config.Streams.Open(c.session.holder, func(error) { c.Cancel(errAbandoned) })
	defer room.Close()
	if err := room.Resize(share.StreamCost + c.size); err != nil {
		return
	}
	replay := c.replay()
	window := c.layer.limits.ResumeWindow
	if replay == nil {
		closesWithin(c.Done(), min(window, unresumableGrace))
		return
	}
	for left := window; left > 0; left = window - replay.unreadFor() {
		if closesWithin(c.Done(), left) {
			return
		}
	}
}

// replay returns the record of the call's stream, or nil if its client cannot resume that.
func (c *Call) replay() *Replay {
	return c.session.findReplay(func(r *Replay) bool { return r.request == c.values })
}

// endAbandoned cancels up to count calls, oldest first, whose client has gone and is
// not following them on a resumed stream. A call that has a client needs their slots.
func (s *Session) endAbandoned(count int) {
	const betweenFetches = time.Second
	gone := s.calls.matching(func(c *Call) bool { return c.clientIsGone() && c.lazyCancelContext.Err() == nil })
	for _, c := range slices.Backward(gone) {
		if count == 0 {
			return
		}
		if replay := c.replay(); replay == nil || replay.unreadFor() > betweenFetches {
			c.Cancel(errAbandoned)
			count--
		}
	}
}
