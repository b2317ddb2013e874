// Package middleware is the standard middleware of mcpipe. Each piece is a plain
// [pipeline.Middleware], written on the public API, and acts the same on every
// transport. A typical order, outermost first:
//
//	srv.Use(
//		middleware.Log(middleware.LogOptions{}),
//		middleware.Auth(middleware.AuthOptions{Verifier: verifier}),
//		middleware.RateLimit("calls", middleware.Rate{Limit: 10, Per: time.Second}),
//		middleware.Filter(middleware.TagNeedsRole("admin", "admin")),
//		middleware.Timeout(time.Minute),
//	)
package middleware

import (
	"context"

	"github.com/mcpipe/mcpipe/pipeline"
)

// Recover turns a panic into an error that holds the stack, which is logged and
// not shown to the client. A server has it outermost already.
func Recover(next pipeline.Handler) pipeline.Handler {
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (result pipeline.Result, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				result, err = nil, pipeline.PanicError(cause)
			}
		}()
		return next.ServeMCP(ctx, req)
	})
}
