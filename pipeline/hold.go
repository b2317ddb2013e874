package pipeline

import "context"

// Innermost holds middleware back until the request has passed the rest of the
// chain, whatever its method. Wherever it stands, the middleware therefore has
// the caller, and [Visible] has every filter and edit.
func Innermost(middleware Middleware) Middleware {
	return holdBack(middleware, route.HoldForEnd)
}

// OnTarget holds middleware back until the request has passed the whole chain
// and reached an item that it may see. Wherever it stands in the chain, the
// middleware therefore always has a [Request.Target] with valid arguments, and
// cannot give away that a hidden item exists.
func OnTarget(middleware Middleware) Middleware {
	return holdBack(middleware, route.HoldForTarget)
}

// OnFunc holds middleware back until the request has reached the function of its
// item, inside all other middleware, the item's own included. It is the place for
// a cache, whose hits must still pass every guard.
func OnFunc(middleware Middleware) Middleware {
	return holdBack(middleware, func(r route, h Handler) bool {
		r.HoldForFunc(h)
		return true
	})
}

// holdBack gives middleware to each request's route with keep. If that reports
// false, the request is past the point of waiting, and the middleware runs at once.
func holdBack(middleware Middleware, keep func(route, Handler) bool) Middleware {
	return func(next Handler) Handler {
		h := hold(middleware, next)
		return HandlerFunc(func(ctx context.Context, req *Request) (Result, error) {
			if keep(req.route(), h) {
				return next.ServeMCP(ctx, req)
			}
			return h.ServeMCP(ctx, req)
		})
	}
}

// held is middleware that a request takes along, to run later.
type held struct{ Handler }

// hold builds middleware once for all requests. Inside it, a request that held
// it back goes on to whatever that request has next, and any other goes on to next.
func hold(middleware Middleware, next Handler) *held {
	h := new(held)
	h.Handler = Chain(middleware)(HandlerFunc(func(ctx context.Context, req *Request) (Result, error) {
		if following := req.route().After(h); following != nil {
			return following.ServeMCP(ctx, req)
		}
		return next.ServeMCP(ctx, req)
	}))
	return h
}
