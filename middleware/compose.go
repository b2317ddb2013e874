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

// ForMethods applies middleware only to requests with one of methods. For
// resources/subscribe, that includes each URI of a subscriptions/listen.
func ForMethods(middleware pipeline.Middleware, methods ...string) pipeline.Middleware {
	direct := When(func(req *pipeline.Request) bool { return slices.Contains(methods, req.Method) }, middleware)
	if !slices.Contains(methods, protocol.MethodSubscribe) || slices.Contains(methods, protocol.MethodListen) {
		return direct
	}
	return pipeline.Chain(direct, ForMethods(pipeline.OnTarget(middleware), protocol.MethodListen))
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

// steers reports whether a request only steers work that is under way, which a
// limit must not keep from ending.
func steers(req *pipeline.Request) bool {
	return req.IsControl() || req.Method == protocol.MethodUpdateTask || req.Method == protocol.MethodCancelTask
}

// isWork reports whether a request does something of its own and then ends, as
// limits on time and concurrency suppose.
func isWork(req *pipeline.Request) bool {
	return !steers(req) && req.Method != protocol.MethodListen && req.Method != protocol.MethodGetTask
}
