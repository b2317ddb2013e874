package catalog

import (
	"context"
	"slices"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// An appliedFilter is a filter with the view that it gave one caller.
type appliedFilter struct {
	filter pipeline.Filter
	view   pipeline.View
	caller *pipeline.Caller
}

// Narrow serves [pipeline.Request.Narrow].
func (r *Route) Narrow(ctx context.Context, filter pipeline.Filter) error {
	r.markPrivate()
	applied, err := r.apply(ctx, filter)
	if err != nil && r.onlyConnects() && !isVerdict(err) {
		r.req.LogFields(r.req.Server.Logger.Warn()).Err(err).Msg("a filter failed while a client was connecting")
		applied.view, err = func(pipeline.Target) bool { return false }, nil
	}
	if err != nil {
		r.fail(err)
		return err
	}
	r.update(func(g *gathered) { g.filters = append(g.filters, applied) })
	if r.dispatching.Load() && !r.sees(r.found.Load().entry) {
		return r.notFound(ctx) // the middleware that follows counts on a target
	}
	return nil
}

// onlyConnects reports whether the request's outcome is the same whatever it sees,
// so that it need not fail with a filter. A stream's filters run again for each delivery.
func (r *Route) onlyConnects() bool {
	method := r.req.Method
	return method == pipeline.MethodOpen || method == protocol.MethodInitialize || method == protocol.MethodDiscover
}

func (r *Route) apply(ctx context.Context, filter pipeline.Filter) (applied appliedFilter, err error) {
	defer wiring.Recover(&err)
	applied = appliedFilter{filter: filter, caller: r.req.Caller()}
	applied.view, err = filter(ctx, &r.req)
	if err != nil {
		err = failure(ctx, theFilter, err)
	}
	return applied, err
}

// refilter runs again the filters that ran before the caller was known. Their
// earlier views stay, since nothing widens a view.
func (r *Route) refilter(ctx context.Context) {
	for _, applied := range r.state().filters {
		if applied.caller == r.req.Caller() {
			continue
		}
		r.server.misordered.Do(func() {
			r.req.Server.Logger.Warn().Msg("a filter runs before middleware.Auth, so it hides what it hides from anonymous callers too")
		})
		_ = r.Narrow(ctx, applied.filter) // the route keeps the error
	}
}

// KeepWhile serves [pipeline.Request.KeepWhile].
func (r *Route) KeepWhile(check func(context.Context) error) {
	r.update(func(g *gathered) { g.conditions = append(g.conditions, check) })
}

func (r *Route) narrowed() bool { return len(r.state().filters) > 0 }

// sees reports whether entry exists, and the filters so far let the request see it.
func (r *Route) sees(entry *pipeline.Entry) bool { return exists(entry) && r.seesTarget(entry.Target) }

// seesTarget makes the request fail if a view panics.
func (r *Route) seesTarget(target pipeline.Target) bool {
	g := r.state()
	if g.failure != nil || !mayBeHidden(g.filters, target) {
		return g.failure == nil
	}
	visible, err := r.judge(g.filters, target)
	if err != nil {
		r.fail(err)
	}
	return visible
}

// withSeenTools returns entry, or for an app of several tools a copy that has only those
// which the route sees. An outer server must not show the app for the sake of any other.
func (r *Route) withSeenTools(entry *pipeline.Entry) *pipeline.Entry {
	if len(entry.Tools) < 2 {
		return entry
	}
	entry = copyEntry(entry)
	entry.Tools = slices.DeleteFunc(slices.Clone(entry.Tools), func(tool *pipeline.Item) bool { return !r.seesTarget(pipeline.Target{Item: tool}) })
	return entry
}

// mayBeHidden reports false where [Route.admits] has nothing to judge.
func mayBeHidden(filters []appliedFilter, target pipeline.Target) bool {
	return len(filters) > 0 || target.Visibility == protocol.AppOnly || target.Tools != nil
}

// judge is admits with a panic as an error.
func (r *Route) judge(filters []appliedFilter, target pipeline.Target) (visible bool, err error) {
	defer wiring.Recover(&err)
	return r.admits(filters, target), nil
}

// admits reports whether the route's client sees target through filters.
func (r *Route) admits(filters []appliedFilter, target pipeline.Target) bool {
	if target.Tools != nil {
		return slices.ContainsFunc(target.Tools, func(tool *pipeline.Item) bool { return r.admits(filters, pipeline.Target{Item: tool}) })
	}
	for i := range filters {
		if view := filters[i].view; view != nil && !view(target) {
			return false
		}
	}
	return target.Visibility != protocol.AppOnly || r.showsApps()
}
