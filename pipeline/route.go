package pipeline

import (
	"errors"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/protocol"
)

// A route is worked out once per request, so that middleware and the handler
// get the same item and the same arguments whatever changes meanwhile.
type route struct {
	Route
	router Router
	check  sync.Once
}

// Router returns the router that the request is headed for, or nil.
func (r *Request) Router() Router {
	if r.override == nil {
		return r.Server.Router
	}
	router, _ := r.override.(Router)
	return router
}

// Requested returns the kind and name of the item that the request asks for,
// whether or not that exists. Any unknown method asks for a [KindMethod].
func (r *Request) Requested() (Kind, string) {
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
func (r *Request) resolve(router Router) *route {
	if known := r.route.Load(); known != nil && (router == nil || router == known.router) {
		return known
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	found := r.route.Load()
	switch {
	case found == nil:
		if found = &r.firstRoute; router == nil {
			router = r.Router()
		}
	case router == nil || router == found.router:
		return found
	default:
		found = new(route)
	}
	if found.router = router; router != nil {
		found.Route = router.Route(r.Requested())
	}
	r.route.Store(found)
	return found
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
	t := r.resolve(nil)
	if t.Item == nil || t.Input == nil || r.Method == protocol.MethodComplete || !r.Sees(t.Target) {
		return nil, nil
	}
	if t.Kind != KindTemplate {
		t.check.Do(func() {
			given := r.params.Arguments
			if t.Kind == KindMethod {
				given = r.params.Raw
			}
			t.ArgumentsErr = errUnchecked // stays, should Check panic
			t.Arguments, t.ArgumentsErr = t.Input.Check(given)
		})
	}
	return t.Arguments, t.ArgumentsErr
}

var errUnchecked = errors.New("checking the arguments failed")
