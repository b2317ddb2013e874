package pipeline

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/protocol"
)

// A route is worked out once per request, so that middleware and the handler
// get the same item and the same arguments whatever changes meanwhile.
type route struct {
	Route
	router      Router
	dispatching bool
	checked     bool
	argsErr     error
}

// Router returns the router that the request is headed for, or nil.
func (r *Request) Router() Router {
	if r.override == nil {
		return r.Server.Router
	}
	router, _ := r.override.(Router)
	return router
}

// Subject returns the kind and name of the item that the request asks for,
// whether or not that exists. Any unknown method asks for a [KindMethod].
func (r *Request) Subject() (Kind, string) {
	switch r.Method {
	case protocol.MethodCallTool:
		return KindTool, r.params.Name
	case protocol.MethodGetPrompt:
		return KindPrompt, r.params.Name
	case protocol.MethodReadResource, protocol.MethodSubscribe:
		return KindResource, r.params.Name
	case protocol.MethodComplete:
		var params protocol.CompleteParams
		_ = r.params.Decode(&params) // the mux reports the error
		if params.Ref.Type == protocol.RefResource {
			return KindTemplate, params.Ref.URI
		}
		return KindPrompt, params.Ref.Name
	}
	return KindMethod, r.Method
}

// resolve returns the request's route in router; nil means in the one that it
// was last resolved in, or else is headed for.
func (r *Request) resolve(router Router) Route {
	r.mu.Lock()
	defer r.mu.Unlock()
	if router == nil {
		if router = r.route.router; router == nil {
			router = r.Router()
		}
	}
	if router != r.route.router {
		r.route = route{Route: router.Route(r.Subject()), router: router}
	}
	return r.route.Route
}

// Target returns the item that the request addresses. It reports false if
// there is none, or if the filters that have run so far hide it.
func (r *Request) Target() (Target, bool) {
	if t := r.resolve(nil).Target; t.Item != nil && r.Sees(t) {
		return t, true
	}
	return Target{}, false
}

// Arguments returns the arguments of a tool call, prompt, template or custom
// method exactly as its handler gets them: checked, coerced and with defaults.
// They are nil if there is no [Request.Target] or it takes none.
func (r *Request) Arguments() (jsontext.Value, error) {
	t, ok := r.Target()
	if !ok || t.Input == nil || r.Method == protocol.MethodComplete {
		return nil, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.route.checked {
		given := r.route.Arguments
		if given == nil {
			given = r.params.Arguments
			if t.Kind == KindMethod {
				given = r.params.Raw
			}
		}
		r.route.Arguments, r.route.argsErr = t.Input.Check(given)
		r.route.checked = true
	}
	return r.route.Arguments, r.route.argsErr
}

// Dispatch serves the request with its route in router, inside the middleware
// that [OnTarget] held back. It reports false, having done nothing, if the
// request sees no such item. A [Router] calls it from its ServeMCP.
func (r *Request) Dispatch(ctx context.Context, router Router) (result Result, found bool, err error) {
	if t := r.resolve(router).Target; t.Item == nil || !r.Sees(t) {
		return nil, false, nil
	}
	r.setDispatching(true)
	defer r.setDispatching(false)
	result, err = r.after(nil).ServeMCP(ctx, r)
	return result, true, err
}

// MaySubscribe reports whether a subscriptions/listen request may follow uri. The
// resource's own middleware, and what [OnTarget] held back, judge that as a
// resources/subscribe, so that one guard holds in both eras.
func (r *Request) MaySubscribe(ctx context.Context, uri string) bool {
	params, err := new(protocol.Params).With(protocol.MethodSubscribe, uri, nil)
	if err != nil || r.Router() == nil {
		return false
	}
	ctx, sub := r.Clone(ctx)
	params.Meta = r.params.Meta
	sub.Method, sub.params, sub.override = protocol.MethodSubscribe, params, r.override
	sub.Peer = nil // nothing may precede the acknowledgement
	sub.SetCaller(r.Caller())
	sub.views.Store(r.views.Load())
	sub.Metadata().values = r.Metadata().All()
	r.mu.Lock()
	sub.more().deferred = slices.Clone(r.more().deferred)
	r.mu.Unlock()
	if _, err := sub.Arguments(); err != nil {
		return false
	}
	_, found, err := sub.Dispatch(ctx, r.Router())
	return found && err == nil
}

func (r *Request) setDispatching(on bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.route.dispatching = on
}

// A deferral is middleware that waits for [Request.Dispatch].
type deferral struct{ Handler }

// after returns the handler that follows d, or with nil the first.
func (r *Request) after(d *deferral) Handler {
	r.mu.Lock()
	defer r.mu.Unlock()
	if x := r.extra.Load(); x != nil {
		if next := slices.Index(x.deferred, d) + 1; next < len(x.deferred) {
			return x.deferred[next].Handler
		}
	}
	return r.route.Handler
}

// hold keeps d for the dispatch, and reports false if that is under way.
func (r *Request) hold(d *deferral) bool {
	x := r.more()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.route.dispatching && !slices.Contains(x.deferred, d) {
		x.deferred = append(x.deferred, d)
	}
	return !r.route.dispatching
}

// OnTarget holds middleware back until the request has passed the whole chain
// and reached an item that it may see. Wherever it stands in the chain, the
// middleware therefore always has a [Request.Target] with valid arguments, and
// cannot give away that a hidden item exists.
func OnTarget(middleware Middleware) Middleware {
	return func(next Handler) Handler {
		d, now := new(deferral), middleware(next)
		d.Handler = middleware(HandlerFunc(func(ctx context.Context, req *Request) (Result, error) {
			return req.after(d).ServeMCP(ctx, req)
		}))
		return HandlerFunc(func(ctx context.Context, req *Request) (Result, error) {
			if req.hold(d) {
				return next.ServeMCP(ctx, req)
			}
			return now.ServeMCP(ctx, req)
		})
	}
}
