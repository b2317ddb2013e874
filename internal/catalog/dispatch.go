package catalog

import (
	"context"
	"slices"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// EndOfMiddleware follows the application's middleware in a server's chain. It
// refuses a request whose guards could not do their job. A request that another
// server has handed over goes from here straight to its item, and the rest to next.
func EndOfMiddleware(next pipeline.Handler) pipeline.Handler {
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		r := RouteOf(req)
		if r == nil {
			return nil, misuse("middleware must pass on the request that it was given")
		}
		if wiring.Of(req).PresetChanged(ctx) {
			return nil, misuse("pipeline.WithHandler and pipeline.WithCaller are for net/http middleware; in MCP middleware, mount a pipeline.Source or call Request.SetCaller")
		}
		r.refilter(ctx)
		if err := r.state().failure; err != nil {
			return nil, err
		}
		r.reached.Store(true)
		if len(r.state().held[atEnd]) == 0 {
			return r.leaveChain(ctx, next)
		}
		r.update(func(g *gathered) { g.afterChain = next })
		defer r.update(func(g *gathered) { g.afterChain = nil }) // middleware may try the request again
		return r.runAtEnd(ctx, 0)
	})
}

// runAtEnd goes on with the middleware at index i of those that pipeline.Innermost has held back.
func (r *Route) runAtEnd(ctx context.Context, i int) (pipeline.Result, error) {
	g := r.state()
	switch {
	case g.failure != nil:
		return nil, g.failure
	case g.afterChain == nil: // the request was answered while it was on its way here
		return nil, context.Canceled
	case i < len(g.held[atEnd]):
		return g.held[atEnd][i].ServeMCP(ctx, &r.req)
	}
	return r.leaveChain(ctx, g.afterChain)
}

// leaveChain takes a request on from the end of the application's middleware.
func (r *Route) leaveChain(ctx context.Context, next pipeline.Handler) (pipeline.Result, error) {
	switch {
	case r.probe:
		r.noteProbed(ctx)
		return nil, nil
	case r.outer != nil:
		if err := r.claimSession(ctx); err != nil {
			return nil, err
		}
		return Serve(ctx, &r.req)
	}
	return next.ServeMCP(ctx, &r.req)
}

// Serve answers a request for a list or for an item.
func Serve(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	r := RouteOf(req)
	switch req.Method {
	case protocol.MethodListTools:
		return page[protocol.Tool](ctx, r, pipeline.KindTool)
	case protocol.MethodListResources:
		return page[protocol.Resource](ctx, r, pipeline.KindResource)
	case protocol.MethodListTemplates:
		return page[protocol.Template](ctx, r, pipeline.KindTemplate)
	case protocol.MethodListPrompts:
		return page[protocol.Prompt](ctx, r, pipeline.KindPrompt)
	}
	l := r.resolve(ctx)
	if l.err != nil {
		return nil, l.err
	}
	switch {
	case len(r.mounts) == 0:
		return r.dispatch(ctx, l)
	case exists(l.entry) && isBuiltApp(l.entry.Item):
		return r.serveApp(ctx, l)
	}
	return r.serveWithMounts(ctx, l)
}

// dispatch serves a request that has passed the middleware of every server on
// its way. r is its route in the innermost server, where l is its item.
func (r *Route) dispatch(ctx context.Context, l *lookup) (pipeline.Result, error) {
	innermost, stale := r, false
	for {
		if l.err != nil {
			return nil, l.err
		}
		if !r.sees(l.entry) {
			return nil, innermost.notFound(ctx)
		}
		r.settled.Store(true)
		stale = stale || r.stale.Load()
		if r.outer == nil {
			break
		}
		r.outer.inner.Store(r)
		if seen := r.withSeenTools(l.entry); seen != l.entry {
			l = &lookup{entry: seen}
		}
		l = r.outer.adopt(l)
		r = r.outer
	}
	// From here on, r is the outermost route.
	if stale {
		return r.restartWith(ctx, l)
	}
	if err := r.validate(l); err != nil {
		return nil, err
	}
	r.setDispatching(true)
	defer r.setDispatching(false)
	return r.runHeld(ctx, onTarget, 0)
}

func (r *Route) setDispatching(on bool) {
	for ; r != nil; r = r.inner.Load() {
		r.dispatching.Store(on)
	}
}

// validate refuses arguments that break the item's schema, or that differ from
// the headers which mirror them.
func (r *Route) validate(l *lookup) error {
	req := &r.req
	if req.HTTP != nil && req.Transport == pipeline.TransportHTTP && req.Version.Stateless() && !req.Rewritten() {
		for _, header := range l.entry.Headers {
			if err := jsonrpc.CheckParamHeader(req.Header(), header, req.Params().Arguments); err != nil {
				return err
			}
		}
	}
	_, err := r.argumentsOf(l)
	return err
}

// A stage is a point at which middleware that was held back runs. The stage atEnd
// ends each server's chain. A request for an item then goes through the stage
// onTarget, the item's own middleware, the stage onFunc, and the item's function.
// In those two stages an outer server's middleware comes first.
type stage int

const (
	atEnd stage = iota
	onTarget
	onFunc
	stages
)

// HoldForEnd serves [pipeline.Innermost].
func (r *Route) HoldForEnd(h pipeline.Handler) bool {
	if r.dispatching.Load() || r.state().afterChain != nil {
		return false
	}
	r.hold(atEnd, h)
	return true
}

// HoldForTarget serves [pipeline.OnTarget].
func (r *Route) HoldForTarget(h pipeline.Handler) bool {
	if r.dispatching.Load() {
		return false
	}
	r.hold(onTarget, h)
	return true
}

// HoldForFunc serves [pipeline.OnFunc].
func (r *Route) HoldForFunc(h pipeline.Handler) { r.hold(onFunc, h) }

func (r *Route) hold(s stage, h pipeline.Handler) {
	r.update(func(g *gathered) {
		if !slices.Contains(g.held[s], h) { // middleware may be trying again
			g.held[s] = append(g.held[s], h)
		}
	})
}

// After returns what follows h, or nil if h was not held.
func (r *Route) After(h pipeline.Handler) pipeline.Handler {
	for s, held := range r.state().held {
		if i := slices.Index(held, h); i >= 0 {
			return pipeline.HandlerFunc(func(ctx context.Context, _ *pipeline.Request) (pipeline.Result, error) {
				if stage(s) == atEnd {
					return r.runAtEnd(ctx, i+1)
				}
				return r.proceed(ctx, stage(s), i+1)
			})
		}
	}
	return nil
}

// ToFunc is the handler that an item's own middleware wraps.
func ToFunc(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	r := RouteOf(req).outermost()
	result, err := r.proceed(ctx, onFunc, 0)
	r.notePublic(result)
	return result, err
}

// proceed is runHeld after middleware has had the request, and may have hidden its item.
func (r *Route) proceed(ctx context.Context, s stage, i int) (pipeline.Result, error) {
	for route := r.outermost(); route != nil; route = route.inner.Load() {
		if !route.sees(route.found.Load().entry) {
			return nil, route.notFound(ctx)
		}
	}
	return r.runHeld(ctx, s, i)
}

// runHeld goes on with the middleware at index i of a stage, or with what follows that stage.
func (r *Route) runHeld(ctx context.Context, s stage, i int) (pipeline.Result, error) {
	if held := r.state().held[s]; i < len(held) {
		return held[i].ServeMCP(r.scope(ctx), &r.req)
	}
	if inner := r.inner.Load(); inner != nil {
		return inner.runHeld(ctx, s, 0)
	}
	entry := r.found.Load().entry
	if s == onFunc {
		return r.callFunc(r.scope(ctx), entry)
	}
	if use := wiring.Of(entry).Use; use != nil {
		return use.ServeMCP(r.scope(ctx), &r.req)
	}
	outermost := r.outermost()
	result, err := outermost.runHeld(ctx, onFunc, 0)
	outermost.notePublic(result)
	return result, err
}

// callFunc does the work of a request that has passed every guard.
func (r *Route) callFunc(ctx context.Context, entry *pipeline.Entry) (pipeline.Result, error) {
	outermost := r.outermost()
	if peer := wiring.Of(&outermost.req).Peer; peer != nil {
		if !peer.Retain() {
			return nil, context.Canceled // the request was answered while it was on its way here
		}
		defer peer.Release()
	}
	switch r.req.Method {
	case protocol.MethodComplete:
		return r.complete(ctx)
	case protocol.MethodSubscribe:
		return nil, watchBriefly(ctx, entry)
	case protocol.MethodListResources:
		return nil, nil // this only asks whether the guards agree
	}
	functions := outermost.functions()
	if functions != nil && wiring.Of(&r.req).Params.HasState {
		result, served, err := functions.Resume(ctx, &r.req, repeatable(entry))
		if served {
			return result, err
		}
	}
	if err := outermost.beginTask(ctx, entry.Task); err != nil {
		return nil, err
	}
	var result pipeline.Result
	var err error
	if functions == nil || repeatable(entry) || outermost.isTask() {
		result, err = entry.Handler.ServeMCP(ctx, &r.req)
	} else {
		result, err = functions.Call(ctx, &r.req, entry.Handler)
	}
	if _, fresh := entry.Handler.(pipeline.FreshHandler); !fresh {
		result = protocol.CloneResult(result)
	}
	return result, err
}

// functions returns nil unless the request is a tool call whose client answers by repeating it.
func (r *Route) functions() Functions {
	if r.req.Method != protocol.MethodCallTool || !r.req.Version.Stateless() {
		return nil
	}
	return r.server.Functions
}

// repeatable reports whether a tool is marked as one that can run again without harm.
func repeatable(entry *pipeline.Entry) bool {
	if entry.Rounds != 0 {
		return entry.Rounds == pipeline.RoundsRepeat
	}
	return entry.Annotations != nil && (entry.Annotations.ReadOnly || entry.Annotations.Idempotent)
}

func (r *Route) isTask() bool {
	task, ok := wiring.Of(&r.req).Peer.(wiring.TaskPeer)
	return ok && task.Began()
}

// beginTask makes the call a task if its tool and its client both allow that.
func (r *Route) beginTask(ctx context.Context, mode pipeline.TaskMode) error {
	if mode == wiring.TaskNever {
		return nil
	}
	if task, ok := wiring.Of(&r.req).Peer.(wiring.TaskPeer); ok {
		owner, err := r.TaskOwner(ctx)
		if err != nil {
			return err
		}
		return task.Begin(ctx, owner)
	}
	if mode == wiring.TaskOptional {
		return nil
	}
	if err := r.req.ClientCapabilities().CheckTasks(r.req.Version); err != nil {
		return err
	}
	return protocol.ErrUnavailable.Withf("the tool changed while the request was on its way; try again")
}
