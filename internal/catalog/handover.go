package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
)

// This file decides which mounted servers get a request for an item. If the request
// sees no item, each server that could have the name gets it. Such a server may know
// the item only after its middleware has run. And whatever that middleware answers
// for an absent item, it must also answer for a hidden one.

// serveWithMounts serves a request for an item, in a server that has mounts.
func (r *Route) serveWithMounts(ctx context.Context, l *lookup) (pipeline.Result, error) {
	visible := r.sees(l.entry)
	// A settled request keeps its item, and no other item stands in for a hidden one.
	// An app is the exception, because a mounted server may have it for another tool too.
	settled := r.settled.Load() || exists(l.entry) && !visible && !isBuiltApp(l.entry.Item)
	var asked []*Server
	if visible && !settled {
		for _, way := range l.undecided() {
			result, err := r.handOver(ctx, l, way, false)
			if !isMissing(err) {
				return result, err
			}
			asked = append(asked, forwardOf(way).server)
		}
	}
	if visible {
		owner := forwardOf(l.entry)
		if owner == nil {
			return r.dispatch(ctx, l)
		}
		result, err := r.handOver(ctx, l, l.entry, settled)
		if !isMissing(err) {
			return result, err
		}
		asked = append(asked, owner.server)
		settled = true
	}
	for _, m := range r.mounts {
		way := m.wayToServer(r.kind, l.name)
		if way == nil || slices.Contains(asked, forwardOf(way).server) {
			continue
		}
		result, err := r.handOver(ctx, l, way, settled)
		if !isMissing(err) {
			return result, err
		}
	}
	return nil, r.notFound(ctx)
}

// leavesToServer reports whether the only mount that could have the name is a server
// that would ask its sources again after its middleware. They need not be asked before.
func (r *Route) leavesToServer(name string) bool {
	leaves := false
	for _, m := range r.mounts {
		inner, fits := m.innerName(r.kind, name)
		if !fits {
			continue
		}
		server, isServer := m.source.(*Server)
		if leaves || !isServer || !server.hasAnyMiddleware() || !server.Catalog.needsSource(r.kind, inner) {
			return false
		}
		leaves = true
	}
	return leaves
}

// wayToServer returns an entry that leads to the mount's server without being an
// item. It is nil if the source is no server, or if the name cannot be one of its.
func (m *mount) wayToServer(kind pipeline.Kind, name string) *pipeline.Entry {
	server, isServer := m.source.(*Server)
	inner, fits := m.innerName(kind, name)
	if !isServer || !fits || name == "" || kind == pipeline.KindMethod && IsBuiltIn(name) {
		return nil
	}
	way := (&forward{server: server, name: inner}).outerEntry(kind, name)
	wiring.Of(way).Prefix = m.prefix
	return way
}

// handOver passes the request through the mounted server that way leads to. Unless
// settled is set, that server may find another item than the one that way has.
func (r *Route) handOver(ctx context.Context, l *lookup, way *pipeline.Entry, settled bool) (pipeline.Result, error) {
	f := forwardOf(way)
	if way != l.entry && !settled {
		r.replace(r.found.Load(), &lookup{name: l.name, base: way, entry: way, finding: &nothingFound, edits: l.edits, caller: l.caller, mounted: true})
	}
	method, params := r.req.Method, wiring.Of(&r.req).Params
	if r.kind == pipeline.KindMethod {
		method = f.name
	} else if params.Name != "" {
		params.Name = f.name
	}
	inner := r.nest(ctx, f.server, method, params)
	inner.name = f.name
	inner.withNotes(func(n *notes) { n.prefix = strings.TrimSuffix(l.name, f.name) })
	// What a source has said before its server's middleware ran was only a guess.
	unasked := f.entry == nil || f.server.HasMiddleware.Load() && f.server.Catalog.needsSource(r.kind, f.name)
	inner.found.Store(&lookup{name: f.name, base: f.entry, entry: f.entry, caller: r.req.Caller(), mounted: true, unasked: unasked})
	inner.settled.Store(settled)
	result, err := inner.serve()
	// No URI says which server it belongs to, so a resource that one refuses may be another's.
	mayBeElsewhere := !inner.reached.Load() && !TakesPrefix(r.kind, l.name)
	// A server that shuts the caller out lists nothing, so it has no item to come before a later source's.
	shutOut := way != l.entry && exists(l.entry) && !settled && r.inner.Load() == nil
	if isRefusal(err) && (mayBeElsewhere || shutOut) {
		err = missing{err}
	}
	if isMissing(err) {
		wiring.Of(&inner.req).SetApart()
	}
	if err != nil && r.inner.Load() == nil {
		r.found.Store(l)
	}
	return result, err
}

// A missing is the error of a mounted server in which the request sees no item.
// The outermost server words the error that the client gets.
type missing struct{ error }

func (m missing) Unwrap() error { return m.error }

func isMissing(err error) bool {
	_, ok := errors.AsType[missing](err)
	return ok
}
