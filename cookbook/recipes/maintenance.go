package recipes

import (
	"context"
	"sync/atomic"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
)

// Maintenance is middleware of one's own: while on is set, it refuses every tool
// that is not read-only. OnTarget makes sure that there is a target, and that it
// is one which the caller may see.
func Maintenance(on *atomic.Bool) pipeline.Middleware {
	return pipeline.OnTarget(func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			target, _ := req.Target()
			readOnly := target.Annotations != nil && target.Annotations.ReadOnly
			if on.Load() && target.Kind == pipeline.KindTool && !readOnly {
				return nil, handlers.Failf("%s is paused for maintenance; reading still works", target.Name)
			}
			return next.ServeMCP(ctx, req)
		})
	})
}
