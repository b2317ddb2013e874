package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpipe/mcpipe/internal/share"
)

// This file ends calls that nobody can collect any more. In a resumable session a
// broken connection does not cancel a call, because its client may resume the stream.

// unresumableGrace lets a short call finish its work, though its reply is lost.
const unresumableGrace = 5 * time.Second

var errAbandoned = errors.New("the client has gone, and has not resumed the request's stream")

// Done implements [context.Context]. Watching the client costs as much as
// parsing a small call, so it starts only once the call could notice its end.
func (c *Call) Done() <-chan struct{} {
	if c.outlivesClient() {
		c.watchClient()
	}
	return c.lazyCancelContext.Done()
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
		stop := context.AfterFunc(c.values.Context, c.awaitCollection)
		c.get().stopWatching.Store(&stop)
	}
}

// stopWatchingClient spares a call that has ended the goroutine of awaitCollection.
func (c *Call) stopWatchingClient() {
	if !c.watched.Load() {
		return
	}
	if stop := c.get().stopWatching.Load(); stop != nil {
		(*stop)()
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
