package transport

import (
	"context"
	"sync/atomic"
	"time"
)

// A cancelable is a context like that of [context.WithCancelCause], which it only
// makes once somebody waits on it or cancels it. Most calls see neither, and
// tying one to an HTTP request costs as much as parsing the call.
type cancelable struct {
	parent context.Context
	made   atomic.Pointer[madeContext]
	over   atomic.Bool
}

type madeContext struct {
	context.Context
	cancel context.CancelCauseFunc
}

func (c *cancelable) make() *madeContext {
	if c.made.Load() == nil {
		made := new(madeContext)
		made.Context, made.cancel = context.WithCancelCause(c.parent)
		if !c.made.CompareAndSwap(nil, made) {
			made.cancel(nil)
		}
	}
	made := c.made.Load()
	if c.over.Load() {
		made.cancel(nil)
	}
	return made
}

func (c *cancelable) current() context.Context {
	if c.over.Load() || c.made.Load() != nil {
		return c.make()
	}
	return c.parent
}

func (c *cancelable) cancel(cause error) { c.make().cancel(cause) }

// expire cancels the context of a call that has ended.
func (c *cancelable) expire() {
	if c.over.Store(true); c.made.Load() != nil {
		c.make()
	}
}

func (c *cancelable) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *cancelable) Done() <-chan struct{}       { return c.make().Done() }
func (c *cancelable) Err() error                  { return c.current().Err() }

func (c *cancelable) Value(key any) any {
	if made := c.made.Load(); made != nil {
		return made.Value(key)
	}
	return c.parent.Value(key)
}
