package catalog

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Server is what all requests to one server share. The root package fills it in.
type Server struct {
	Public  pipeline.Server
	Catalog *Catalog
	// Values supplies the context values that a request's own context lacks.
	Values context.Context
	// Handler is the whole chain, which must have [EndOfMiddleware] after the application's middleware.
	Handler pipeline.Handler
	// HasMiddleware says that the application has given the server some.
	HasMiddleware atomic.Bool
	Generations   Generations
	// Functions, if set, lets the functions of tools wait for answers in the stateless era.
	Functions Functions

	firstPages [len(Kinds)]atomic.Pointer[firstPage] // if the server is mounted
	misordered sync.Once                             // the warning about a filter before Auth
}

// Functions calls functions that may wait for answers while their client repeats its request.
type Functions interface {
	// Call calls a function, and returns its outcome or its first questions.
	Call(ctx context.Context, req *pipeline.Request, function pipeline.Handler) (pipeline.Result, error)
	// Resume serves a request that has a requestState. It reports false if the function must be
	// called instead. State that does not open is an error, unless the function is repeatable.
	Resume(ctx context.Context, req *pipeline.Request, repeatable bool) (result pipeline.Result, served bool, err error)
}

// A Route is one request's way to its item: what has been looked up for it, and
// the filters, edits and middleware that it has gathered on its way through the chain.
//
// A request for an item of a mounted server has a route in each server. The outer
// one belongs to the request that the client sent.
type Route struct {
	req     pipeline.Request
	context requestContext

	server  *Server
	catalog *Catalog // the server's, or that of the Mux given to pipeline.WithHandler
	mounts  []*mount // those of the catalog when the request arrived
	kind    pipeline.Kind
	name    string // of the item, as the client knows it

	outer *Route                // nil unless the server is mounted
	inner atomic.Pointer[Route] // set once the request has reached an item of a mounted server
	// probe says that a mounted server's middleware runs only to give the route its filters.
	probe   bool
	reached atomic.Bool // the request has passed the application's middleware

	found atomic.Pointer[lookup] // the requested item, once somebody has needed it
	// firstLookup is the memory of the first lookup, which saves an allocation. firstTaken says that it is in use.
	firstLookup lookup
	firstTaken  atomic.Bool
	settled     atomic.Bool   // found no longer follows the caller and the edits
	stale       atomic.Bool   // middleware was told of another target than found, so the request must start again
	dispatching atomic.Bool   // the request is between the end of the chain and its item's function
	private     atomic.Bool   // the result may differ between callers
	apps        atomic.Uint32 // what showsApps has found
	gathered    atomic.Pointer[gathered]

	mu    sync.Mutex
	notes *notes // nil until one is taken
}

// notes are what few requests need. Every request allocates a Route, so they are kept out of it.
type notes struct {
	lookupCtx context.Context // of the middleware that has the request now; nil on the way out
	prefix    string          // what the outer route has before the name of the requested item
	public    uint64          // the fingerprint of a public result as its source gave it, or 0
	listed    []*pipeline.Entry
	probes    map[*Server]*Route
	probed    context.Context // that with which a probe left the middleware
}

// withNotes calls f with the route's notes, and with r.mu held.
func (r *Route) withNotes(f func(*notes)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.notes == nil {
		r.notes = &notes{lookupCtx: &r.context}
	}
	f(r.notes)
}

func (r *Route) prefix() (prefix string) {
	r.withNotes(func(n *notes) { prefix = n.prefix })
	return prefix
}

// gathered is what middleware has added to a route. It is replaced, never
// changed, so that reading it takes no lock.
type gathered struct {
	filters    []appliedFilter
	edits      []pipeline.Edit
	conditions []func(context.Context) error
	held       [stages][]pipeline.Handler
	// afterChain is what follows the chain. It is set while the stage atEnd runs.
	afterChain pipeline.Handler
	// failure is why the request sees nothing and must be refused.
	failure error
	// identity is set by [Route.Identify], in the outermost route.
	identity *identity
}

var nothingGathered gathered

// state returns what middleware has added to the route so far.
func (r *Route) state() *gathered {
	if g := r.gathered.Load(); g != nil {
		return g
	}
	return &nothingGathered
}

// update replaces the route's gathered state with a changed copy. change may
// append to its slices, which no earlier copy reads beyond its own length.
func (r *Route) update(change func(*gathered)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	g := *r.state()
	change(&g)
	r.gathered.Store(&g)
}

// fail makes the request see nothing, and end with err unless it has failed already.
func (r *Route) fail(err error) {
	r.update(func(g *gathered) {
		if g.failure == nil {
			g.failure = err
		}
	})
}

// RouteOf returns the route of req, or nil if no server is serving it.
func RouteOf(req *pipeline.Request) *Route {
	route, _ := wiring.Of(req).Route.(*Route)
	return route
}

// NewRequest returns the request for a message, and the context to serve it
// with. It adopts what pipeline.WithCaller and pipeline.WithHandler put in ctx.
func (s *Server) NewRequest(ctx context.Context, msg *jsonrpc.Message) (context.Context, *pipeline.Request) {
	r := s.newRoute(ctx, msg.Method, msg.Params)
	r.req.ID = msg.ID
	preset := wiring.Of(&r.req).Adopt(ctx)
	r.req.SetCaller(preset.Caller)
	if preset.Handler == nil {
		return &r.context, &r.req
	}
	if other := Of(preset.Handler); other != nil {
		r.catalog, r.mounts = other, nil
	} else {
		r.fail(misuse("pipeline.WithHandler needs a *handlers.Mux, since no guard can tell what another handler will do; put middleware in a handlers.Group"))
	}
	return &r.context, &r.req
}

func (s *Server) newRoute(ctx context.Context, method string, params jsonrpc.Params) *Route {
	r := &Route{server: s, catalog: s.Catalog, mounts: s.Catalog.mounted()}
	r.context = requestContext{Context: ctx, route: r}
	r.req.Method, r.req.Server = method, &s.Public
	w := wiring.Of(&r.req)
	w.Params, w.Route = params, r
	r.kind, r.name = requested(method, &w.Params)
	return r
}

// derive returns a route in s for a request that comes from the same client in
// the same way as that of r, and that no middleware has worked on.
func (r *Route) derive(ctx context.Context, s *Server, method string, params jsonrpc.Params) *Route {
	derived := s.newRoute(ctx, method, params)
	if s == r.server {
		derived.catalog, derived.mounts = r.catalog, r.mounts
	}
	from, to := &r.req, &derived.req
	to.ID, to.Version, to.Transport, to.ConnectionID, to.HTTP = from.ID, from.Version, from.Transport, from.ConnectionID, from.HTTP
	to.OwnsProcess = from.OwnsProcess
	to.SetCaller(from.Caller())
	wiring.Of(to).Preset, wiring.Of(to).Sessions = wiring.Of(from).Preset, wiring.Of(from).Sessions
	wiring.Of(to).Memory = wiring.Of(from).Memory
	return derived
}

// requested returns the kind and the name of the item that a message asks for.
func requested(method string, params *jsonrpc.Params) (pipeline.Kind, string) {
	switch method {
	case protocol.MethodCallTool:
		return pipeline.KindTool, params.Name
	case protocol.MethodGetPrompt:
		return pipeline.KindPrompt, params.Name
	case protocol.MethodReadResource, protocol.MethodSubscribe:
		return pipeline.KindResource, params.Name
	case protocol.MethodComplete:
		var complete protocol.CompleteParams
		_ = params.Decode(&complete) // the completion itself reports the error
		if complete.Ref.Type == protocol.RefResource {
			return pipeline.KindTemplate, complete.Ref.URI
		}
		return pipeline.KindPrompt, complete.Ref.Name
	}
	return pipeline.KindMethod, method
}

// Requested serves [pipeline.Request.Requested].
func (r *Route) Requested() (pipeline.Kind, string) { return r.kind, r.name }

// Source serves [pipeline.Request.Source].
func (r *Route) Source() pipeline.Source { return r.catalog }

// BaseContext returns the context with which the request entered the middleware.
func (r *Route) BaseContext() context.Context { return &r.context }

// Catalog returns the catalog that the request is headed for.
func (r *Route) Catalog() *Catalog { return r.catalog }

// Own returns the Mux of the request's server.
func (r *Route) Own() pipeline.Source { return r.server.Catalog.Own }

func (r *Route) outermost() *Route {
	for r.outer != nil {
		r = r.outer
	}
	return r
}

// A requestContext adds a request and its server's values to a context.
type requestContext struct {
	context.Context
	route *Route
	// serverFirst is set where the context may hold the values of another server.
	serverFirst bool
}

func (c *requestContext) Value(key any) any {
	if key == (wiring.RequestKey{}) {
		return &c.route.req
	}
	first, second := c.Context, c.route.server.Values
	if c.serverFirst {
		first, second = second, first
	}
	if value := first.Value(key); value != nil {
		return value
	}
	return second.Value(key)
}

// scope returns ctx as the handlers of the route's server must see it.
func (r *Route) scope(ctx context.Context) context.Context {
	if r.outer == nil && len(r.mounts) == 0 {
		return ctx
	}
	if ctx.Value(wiring.RequestKey{}) == &r.req {
		return ctx
	}
	return &requestContext{Context: ctx, route: r, serverFirst: true}
}
