package middleware

import (
	"context"
	"slices"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// When applies middleware only to the requests that match.
func When(match func(*pipeline.Request) bool, middleware pipeline.Middleware) pipeline.Middleware {
	return func(next pipeline.Handler) pipeline.Handler {
		wrapped := middleware(next)
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			if match(req) {
				return wrapped.ServeMCP(ctx, req)
			}
			return next.ServeMCP(ctx, req)
		})
	}
}

// ForMethods applies middleware only to requests with one of methods.
func ForMethods(middleware pipeline.Middleware, methods ...string) pipeline.Middleware {
	return When(func(req *pipeline.Request) bool { return slices.Contains(methods, req.Method) }, middleware)
}

// ForTags applies middleware to the items that have one of tags, as if it were
// in their Use. So it runs after all filters, wherever it stands in the chain.
func ForTags(middleware pipeline.Middleware, tags ...string) pipeline.Middleware {
	return pipeline.OnTarget(When(func(req *pipeline.Request) bool {
		target, ok := req.Target()
		return ok && target.HasTag(tags...)
	}, middleware))
}

// gate returns middleware that lets through the requests that check accepts.
func gate(check func(context.Context, *pipeline.Request) error) pipeline.Middleware {
	return func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			if err := check(ctx, req); err != nil {
				return nil, err
			}
			return next.ServeMCP(ctx, req)
		})
	}
}

// isWork reports whether a request does something and then ends, as limits on
// time and concurrency suppose.
func isWork(req *pipeline.Request) bool {
	return !req.IsControl() && req.Method != protocol.MethodListen
}
