package catalog

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
)

const maxRewrites = 8

var errRewriteLoop = errors.New("the request was rewritten too many times")

// Rewrite serves [pipeline.Request.Rewrite]. A request to a mounted server starts
// again at the top of the outermost server, whose guards must see the change too.
func (r *Route) Rewrite(ctx context.Context, name string, arguments jsontext.Value) (pipeline.Result, error) {
	if r.outer != nil {
		if r.req.Method != r.outer.req.Method || r.outer.found.Load() == nil {
			return nil, errors.New("a mounted server can rewrite only a request for a tool, a prompt or a resource")
		}
		return r.outer.Rewrite(ctx, r.prefix()+name, arguments)
	}
	params, err := wiring.Of(&r.req).Params.With(r.req.Method, name, arguments)
	if err != nil {
		return nil, err
	}
	return r.restart(r.again(ctx, params))
}

// restartWith serves the request again with l as its item from the start, because
// some middleware was told of another item or other arguments.
func (r *Route) restartWith(ctx context.Context, l *lookup) (pipeline.Result, error) {
	again := r.again(ctx, wiring.Of(&r.req).Params)
	again.found.Store(l)
	again.settled.Store(true)
	return r.restart(again)
}

// again returns the route of a request that takes the place of the outermost route r.
func (r *Route) again(ctx context.Context, params jsonrpc.Params) *Route {
	again := r.derive(r.scope(ctx), r.server, r.req.Method, params)
	from, to := wiring.Of(&r.req), wiring.Of(&again.req)
	to.Peer, to.Rewrites = from.Peer, from.Rewrites+1
	if waiter := from.Waiter(); waiter != nil { // a function has rewritten its own request
		to.SetWaiter(&waiter)
	}
	again.req.SetCaller(from.Preset.Caller) // the middleware establishes any other again
	for _, f := range from.Interceptors() {
		again.req.Intercept(f)
	}
	return again
}

// restart serves again from the top of the chain, and takes over from it what
// the response and the outer middleware need.
func (r *Route) restart(again *Route) (pipeline.Result, error) {
	w := wiring.Of(&again.req)
	if w.Rewrites > maxRewrites {
		return nil, errRewriteLoop
	}
	inherited := len(w.Interceptors())
	result, err := again.serve()
	if r.req.Caller() == nil {
		r.req.SetCaller(again.req.Caller())
	}
	for key, value := range w.ResultMeta() {
		r.req.SetResultMeta(key, value)
	}
	for _, f := range w.Interceptors()[inherited:] {
		r.req.Intercept(f)
	}
	again.RestrictCache(result)
	return result, err
}

// serve passes the route's request through its server's whole chain.
func (r *Route) serve() (pipeline.Result, error) {
	return r.server.Handler.ServeMCP(&r.context, &r.req)
}
