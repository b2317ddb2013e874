package middleware

import (
	"context"
	"errors"
	"time"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Timeout cancels a request's context after limit, and answers with
// [protocol.ErrTimeout] then even if the handler goes on. To bound handlers that
// do, put a [ConcurrencyLimit] after it. It covers tasks, but not subscriptions.
// Waiting for an answer from the client counts, except where the client answers
// by repeating its request.
func Timeout(limit time.Duration) pipeline.Middleware {
	if limit <= 0 {
		panic("middleware: Timeout needs a positive limit")
	}
	late := protocol.ErrTimeout.Withf("the request took longer than %v; it may have done part of its work", limit)
	type outcome struct {
		result pipeline.Result
		err    error
	}
	return When(isWork, func(next pipeline.Handler) pipeline.Handler {
		next = Recover(next) // it runs on another goroutine
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			ctx, cancel := context.WithTimeoutCause(ctx, limit, late)
			defer cancel()
			// Not ctx.Done: after a cancellation, shutdown should still wait for the handler.
			deadline := time.NewTimer(limit)
			defer deadline.Stop()
			done := make(chan outcome, 1)
			go func() {
				result, err := next.ServeMCP(ctx, req)
				done <- outcome{result, err}
			}()
			select {
			case o := <-done:
				if errors.Is(o.err, context.DeadlineExceeded) && errors.Is(context.Cause(ctx), late) {
					return nil, late
				}
				return o.result, o.err
			case <-deadline.C:
				<-ctx.Done() // so that the handler sees the deadline, and not our cancel
				return nil, late
			}
		})
	})
}
