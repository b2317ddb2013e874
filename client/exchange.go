package client

import (
	"context"
	"io"
	"net/http"
	"time"
)

// An exchange is the POST of one message. It outlives the caller's context once it
// has its answer, so that the rest can be read and the connection used again.
type exchange struct {
	ctx    context.Context
	cancel context.CancelCauseFunc

	ignoreCaller func() bool
}

// newExchange returns one that is cancelled with ctx or with the session's lifetime.
func newExchange(ctx, lifetime context.Context) exchange {
	own, cancel := context.WithCancelCause(withValues{lifetime, ctx})
	return exchange{own, cancel, context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })}
}

// withValues is a context that also has the values of another, for a RoundTripper and for [Options.Token].
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if own := c.Context.Value(key); own != nil {
		return own
	}
	return c.values.Value(key)
}

// end ends an exchange whose response, if it has one, is closed or read to its end.
func (x exchange) end() {
	x.ignoreCaller()
	x.cancel(nil)
}

// drain ends an exchange after reading what is left of its response, in the background and for a moment at most.
func (x exchange) drain(resp *http.Response) {
	if resp.ContentLength == 0 {
		closeBody(resp)
		x.end()
		return
	}
	x.ignoreCaller()
	go func() {
		defer x.end()
		defer closeBody(resp)
		defer time.AfterFunc(minRetry, x.end).Stop()
		_, _ = io.CopyN(io.Discard, resp.Body, 4<<10)
	}()
}
