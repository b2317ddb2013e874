package recipes

import (
	"context"
	"sync"

	"golang.org/x/time/rate"

	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Budget hides tools tagged "expensive" from a caller that has used them faster
// than limit, so that its model plans without them. It belongs after Auth, and
// keeps one bucket for each caller that has signed in.
func Budget(limit rate.Limit, burst int) pipeline.Middleware {
	var buckets sync.Map
	bucketOf := func(req *pipeline.Request) *rate.Limiter {
		bucket, _ := buckets.LoadOrStore(req.Caller().Key(), rate.NewLimiter(limit, burst))
		return bucket.(*rate.Limiter)
	}
	hide := func(ctx context.Context, req *pipeline.Request) (pipeline.View, error) {
		if bucketOf(req).Tokens() >= 1 {
			return nil, nil
		}
		return middleware.HideTags("expensive")(ctx, req)
	}
	// A filter only looks, since it also runs for lists and notifications.
	spend := func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			if !bucketOf(req).Allow() { // a concurrent call took the last one
				return nil, protocol.ErrTooManyRequests
			}
			return next.ServeMCP(ctx, req)
		})
	}
	return pipeline.Chain(middleware.Filter(hide), middleware.ForTags(spend, "expensive"))
}
