package catalog

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Review is what a request that stays open may see now. It is for one
// goroutine. An error from any of its methods means that it could not tell.
type Review struct {
	ctx     context.Context
	route   *Route
	filters []appliedFilter
	inner   map[*Server]*Review // nil for a mounted server that refuses the request
}

// Review runs afresh the request's filters, and what [pipeline.Request.KeepWhile] was given.
func (r *Route) Review(ctx context.Context) (review *Review, err error) {
	defer wiring.Recover(&err)
	g := r.state()
	for _, check := range g.conditions {
		if err := check(ctx); err != nil {
			return nil, err
		}
	}
	review = &Review{ctx: ctx, route: r}
	for _, earlier := range g.filters {
		applied, err := r.apply(ctx, earlier.filter)
		if err != nil {
			return nil, err
		}
		review.filters = append(review.filters, applied)
	}
	return review, nil
}

// Judges reports whether a review of the request runs a filter or asks a source.
func (r *Route) Judges() bool { return r.narrowed() || len(r.catalog.mounted()) > 0 }

// SeesResource reports whether the request may hear of the resource at uri.
func (v *Review) SeesResource(uri string) (bool, error) {
	req, err := v.RequestForResource(uri)
	return req != nil, err
}

// RequestForResource returns the request as it is in the server that has the
// resource at uri. It is nil if the request may not hear of that resource.
func (v *Review) RequestForResource(uri string) (*pipeline.Request, error) {
	if !v.route.Judges() {
		return &v.route.req, nil
	}
	entry, in, err := v.resource(uri)
	if entry == nil {
		return nil, err
	}
	return &in.route.req, nil
}

// RequestIn returns the request as it is in server, which is this one or is
// mounted in it. It is nil if that server refuses the request.
func (v *Review) RequestIn(server *Server) (*pipeline.Request, error) {
	if v.route.server == server {
		return &v.route.req, nil
	}
	for _, m := range v.route.catalog.mounted() {
		next, ok := m.source.(*Server)
		if !ok || !next.Catalog.includes(server.Catalog) {
			continue
		}
		inner, err := v.reviewIn(next)
		if inner == nil {
			return nil, err
		}
		return inner.RequestIn(server)
	}
	return nil, nil
}

// SameResource reports whether two URIs give the same values to a template that the request may see.
func (v *Review) SameResource(uri, other string) (bool, error) {
	a, _, err := v.resource(uri)
	if a == nil {
		return false, err
	}
	b, _, err := v.resource(other)
	if b == nil {
		return false, err
	}
	return a.Name == b.Name && a.Vars.Encode() == b.Vars.Encode(), nil
}

// resource returns the entry for uri and the review in its server, or nil if the request sees none.
func (v *Review) resource(uri string) (_ *pipeline.Entry, in *Review, err error) {
	defer wiring.Recover(&err)
	catalog := v.route.catalog
	entry := catalog.findOwn(pipeline.KindResource, uri)
	if entry == nil {
		found, err := findMounted(v.ctx, catalog.mounted(), pipeline.KindResource, uri)
		if err != nil {
			return nil, nil, failure(v.ctx, theSource, err)
		}
		entry = found.entry
	}
	if entry != nil {
		in, err = v.sees(entry)
		if in == nil {
			return nil, nil, err
		}
		return entry, in, nil
	}
	// A mounted server may know the resource only after its middleware has run.
	for inner, err := range v.mountedReviews {
		if err == nil {
			entry, in, err = inner.resource(uri)
		}
		if err != nil {
			return nil, nil, err
		}
		if entry != nil && v.route.admits(v.filters, entry.Target) {
			return entry, in, nil
		}
	}
	return nil, nil, nil
}

// mountedReviews yields the review in each mounted server that lets the request in.
func (v *Review) mountedReviews(yield func(*Review, error) bool) {
	for _, m := range v.route.catalog.mounted() {
		server, ok := m.source.(*Server)
		if !ok {
			continue
		}
		inner, err := v.reviewIn(server)
		if (inner != nil || err != nil) && !yield(inner, err) {
			return
		}
	}
}

// MayGainCaller reports whether the middleware of a mounted server may give the request another caller.
func (r *Route) MayGainCaller() bool { return r.catalog.mountsMiddleware() }

func (c *Catalog) mountsMiddleware() bool {
	return slices.ContainsFunc(c.mounted(), func(m *mount) bool {
		server, ok := m.source.(*Server)
		return ok && server.hasAnyMiddleware()
	})
}

// hasAnyMiddleware reports whether the server, or one that is mounted in it, has middleware.
func (s *Server) hasAnyMiddleware() bool {
	return s.HasMiddleware.Load() || s.Catalog.mountsMiddleware()
}

// IsIn reports whether the request's caller, in this server or in a mounted one, is in audience.
func (v *Review) IsIn(audience pipeline.Audience) (bool, error) {
	if audience.Includes(v.route.req.Caller()) {
		return true, nil
	}
	for inner, err := range v.mountedReviews {
		included := false
		if err == nil {
			included, err = inner.IsIn(audience)
		}
		if included || err != nil {
			return included, err
		}
	}
	return false, nil
}

// sees judges an entry in this server, and then in each mounted one on the way to
// it. It returns the review in the last of those, or nil if the entry is hidden.
func (v *Review) sees(entry *pipeline.Entry) (*Review, error) {
	if !exists(entry) || !v.route.admits(v.filters, entry.Target) {
		return nil, nil
	}
	f, mounted := entry.Handler.(*forward)
	if !mounted {
		return v, nil
	}
	inner, err := v.reviewIn(f.server)
	if inner == nil {
		return nil, err
	}
	return inner.sees(f.entry)
}

// SeesChange reports whether the request may hear that an item has been added, replaced or removed.
func (v *Review) SeesChange(change Change) (visible bool, err error) {
	defer wiring.Recover(&err)
	target := pipeline.Target{Item: change.Item}
	if change.Kind == pipeline.KindResource {
		target.URI = change.Name
	}
	if !v.route.admits(v.filters, target) {
		return false, nil
	}
	mounts := v.route.catalog.mounted()
	if len(change.Mounts) == 0 || change.Mounts[0] >= len(mounts) {
		return true, nil
	}
	m := mounts[change.Mounts[0]]
	server, ok := m.source.(*Server)
	if !ok {
		return true, nil
	}
	inner, err := v.reviewIn(server)
	if inner == nil {
		return false, err
	}
	item := *change.Item
	item.Name, _ = m.innerName(item.Kind, item.Name)
	item.Tools = renameTools(item.Tools, func(name string) string { return strings.TrimPrefix(name, m.prefix) })
	return inner.SeesChange(Change{Item: &item, Mounts: change.Mounts[1:]})
}

// reviewIn returns the review of the request in a mounted server, or nil if that refuses it.
func (v *Review) reviewIn(server *Server) (*Review, error) {
	if inner, known := v.inner[server]; known {
		return inner, nil
	}
	var inner *Review
	route, err := v.route.probeIn(v.ctx, server)
	if route != nil {
		inner, err = route.reviewProbe(v.ctx)
	}
	if err != nil {
		return nil, err
	}
	if v.inner == nil {
		v.inner = map[*Server]*Review{}
	}
	v.inner[server] = inner
	return inner, nil
}

// reviewProbe reviews a request that a mounted server's middleware has let through,
// with the context values that this middleware gave it.
func (r *Route) reviewProbe(ctx context.Context) (*Review, error) {
	if caller := r.req.Caller(); caller != nil && !caller.Expiry.IsZero() && time.Now().After(caller.Expiry) {
		return nil, protocol.ErrUnauthorized.Withf("the token has expired")
	}
	return r.Review(&withValues{Context: ctx, values: context.WithoutCancel(r.probed())})
}

func (r *Route) noteProbed(ctx context.Context) {
	r.withNotes(func(n *notes) { n.probed = ctx })
}

// probed returns the context with which a probe left the middleware, or nil.
func (r *Route) probed() (ctx context.Context) {
	r.withNotes(func(n *notes) { ctx = n.probed })
	return ctx
}

// A withValues is a context that ends with the embedded one, and has the values of another.
type withValues struct {
	context.Context
	values context.Context
}

func (c *withValues) Value(key any) any { return c.values.Value(key) }

// probeIn passes a request that stays open through the middleware of a mounted
// server, once, and returns the route that has gathered that server's filters.
// The route is nil if the middleware did not let the request through.
func (r *Route) probeIn(ctx context.Context, server *Server) (*Route, error) {
	var inner *Route
	var known bool
	r.withNotes(func(n *notes) { inner, known = n.probes[server] })
	if known {
		return inner, nil
	}
	inner = r.nestApart(ctx, server, r.req.Method, wiring.Of(&r.req).Params)
	passed, err := inner.serveProbe()
	if err != nil && !isRefusal(err) {
		return nil, err
	}
	if passed == nil {
		inner = nil
	}
	r.withNotes(func(n *notes) {
		if n.probes == nil {
			n.probes = map[*Server]*Route{}
		}
		n.probes[server] = inner
	})
	return inner, nil
}

// serveProbe passes a mounted server's request through its middleware and no further.
// It returns the context with which the request came out, or nil if it did not.
func (r *Route) serveProbe() (context.Context, error) {
	r.probe = true
	if _, err := r.serve(); err != nil {
		return nil, err
	}
	return r.probed(), nil
}
