package session

import (
	"context"
	"sync/atomic"
	"time"
)

// A lazyCancelContext behaves like the context of [context.WithCancelCause], but
// creates that only once somebody waits on it or cancels it. Most calls see
// neither, and tying one to an HTTP request costs as much as parsing the call.
type lazyCancelContext struct {
	parent   context.Context
	created  atomic.Pointer[cancelContext]
	finished atomic.Bool
}

type cancelContext struct {
	context.Context
	cancel context.CancelCauseFunc
}

// get returns the real context, and creates it if need be.
func (c *lazyCancelContext) get() *cancelContext {
	if c.created.Load() == nil {
		fresh := new(cancelContext)
		fresh.Context, fresh.cancel = context.WithCancelCause(c.parent)
		if !c.created.CompareAndSwap(nil, fresh) {
			fresh.cancel(nil)
		}
	}
	created := c.created.Load()
	if c.finished.Load() {
		created.cancel(nil)
	}
	return created
}

// Cancel cancels the context with a cause.
func (c *lazyCancelContext) Cancel(cause error) { c.get().cancel(cause) }

// finish cancels the context of a call that has ended, without creating it.
func (c *lazyCancelContext) finish() {
	c.finished.Store(true)
	if created := c.created.Load(); created != nil {
		created.cancel(nil)
	}
}

func (c *lazyCancelContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *lazyCancelContext) Done() <-chan struct{}       { return c.get().Done() }

func (c *lazyCancelContext) Err() error {
	if c.finished.Load() || c.created.Load() != nil {
		return c.get().Err()
	}
	return c.parent.Err()
}

func (c *lazyCancelContext) Value(key any) any {
	if created := c.created.Load(); created != nil {
		return created.Value(key)
	}
	return c.parent.Value(key)
}
