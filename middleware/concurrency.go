package middleware

import (
	"context"
	"sync"
	"time"

	"github.com/mcpipe/mcpipe/pipeline"
)

// ConcurrencyLimit refuses a request with 429 while its group has limit running
// in this process. With a nil key, all requests are one group. A task counts
// until it ends; a subscription does not count.
func ConcurrencyLimit(limit int, key Key) pipeline.Middleware {
	if limit <= 0 {
		panic("middleware: ConcurrencyLimit needs a positive limit")
	}
	var mu sync.Mutex
	running := map[string]int{}
	count := func(group string, change int) bool {
		mu.Lock()
		defer mu.Unlock()
		if running[group]+change > limit {
			return false
		}
		if running[group] += change; running[group] == 0 {
			delete(running, group)
		}
		return true
	}
	return When(isWork, func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			group := ""
			if key != nil {
				group = key(req)
			}
			held := place{&mu, group}
			if req.Rewritten() && ctx.Value(held) != nil {
				return next.ServeMCP(ctx, req)
			}
			if !count(group, +1) {
				return nil, tooMany(time.Second, "the limit of %d running requests is reached", limit)
			}
			defer count(group, -1)
			return next.ServeMCP(context.WithValue(ctx, held, true), req)
		})
	})
}

// A place marks the context of a request that a limit has counted.
type place struct {
	limit *sync.Mutex
	group string
}
