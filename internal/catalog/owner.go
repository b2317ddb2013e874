package catalog

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
)

// This file says whose sessions, tasks and sealed state a request may use. Those
// belong to the outermost server, and so to the caller that it establishes. If it
// establishes none, they belong to the callers that its mounted servers establish.

// An identity is what the mounted servers have made of an anonymous request. It is read-only once stored.
type identity struct {
	keys    []string // of their callers, in the order of the mounts, each once
	refusal error    // of a server that has refused the request
	failure error    // of a server that could not tell
}

// Identify asks the mounted servers who has sent an anonymous request. It does
// that once, and only if they have middleware.
func (r *Route) Identify(ctx context.Context) {
	if r.probe {
		return
	}
	r = r.outermost()
	if r.req.Caller() == nil && r.state().identity == nil && r.MayGainCaller() {
		r.identify(ctx)
	}
}

// IdentifyAgain repeats what [Route.Identify] has asked, because the token of a stream may have expired or been revoked.
func (r *Route) IdentifyAgain(ctx context.Context) {
	r = r.outermost()
	if r.identified() != nil {
		r.identify(ctx)
	}
}

func (r *Route) identify(ctx context.Context) {
	found := new(identity)
	r.identifyInMounts(ctx, found)
	r.update(func(g *gathered) { g.identity = found })
}

func (r *Route) identifyInMounts(ctx context.Context, found *identity) {
	for _, m := range r.mounts {
		server, ok := m.source.(*Server)
		if !ok || !server.hasAnyMiddleware() {
			continue
		}
		inner := r.nestApart(ctx, server, pipeline.MethodIdentify, jsonrpc.Params{Meta: wiring.Of(&r.req).Params.Meta})
		passed, err := inner.serveProbe()
		key := inner.req.Caller().Key()
		switch {
		case isRefusal(err):
			found.refusal = err
		case err != nil:
			found.failure = err
		case key == "" && passed != nil:
			inner.identifyInMounts(passed, found)
		case key != "" && !slices.Contains(found.keys, key):
			found.keys = append(found.keys, key)
		}
	}
}

// identified returns nil unless the request is anonymous and [Route.Identify] has asked about it.
func (r *Route) identified() *identity {
	if r.req.Caller() != nil {
		return nil
	}
	return r.state().identity
}

// Owner returns the owner of what the request creates. That is the key of its
// caller, or else the keys that [Route.Identify] has found, one after another,
// and then that of a caller whom it has missed.
func (r *Route) Owner() string {
	r = r.outermost()
	if found := r.identified(); found != nil {
		return strings.Join(found.keys, "") + r.missedCaller(found).Key()
	}
	return r.req.Caller().Key()
}

// Owns reports whether the request may use what has that owner. Where that is
// several keys, the request needs all of them.
func (r *Route) Owns(owner string) bool {
	r = r.outermost()
	found := r.identified()
	if found == nil || len(found.keys) == 0 {
		return r.req.Caller().Is(owner)
	}
	rest := owner
	for _, key := range found.keys {
		rest = strings.TrimPrefix(rest, key) // no key is the start of another
	}
	return owner != "" && rest == ""
}

// NotOwned returns the error for a request that names something which it does not
// own or which does not exist. That is notFound, unless the client should rather
// try again or get a token.
func (r *Route) NotOwned(notFound error) error {
	found := r.outermost().identified()
	switch {
	case found == nil:
		return notFound
	case found.failure != nil:
		return found.failure
	case found.refusal != nil && len(found.keys) == 0:
		return found.refusal
	}
	return notFound
}

// claimSession gives a session that has no owner to the caller that the mounted server of r has established.
func (r *Route) claimSession(ctx context.Context) error {
	req := &r.outermost().req
	sessions := wiring.Of(req).Sessions
	if sessions == nil || r.req.Caller() == nil || req.Caller() != nil {
		return nil
	}
	return sessions.Claim(ctx, req)
}

// TaskOwner returns the owner of the task that the request is about to become.
func (r *Route) TaskOwner(ctx context.Context) (string, error) {
	r = r.outermost()
	r.Identify(ctx)
	if found := r.identified(); found != nil && r.missedCaller(found) != nil {
		return "", cmp.Or(found.failure, misuse("a mounted server whose tools are tasks must establish its caller for every method"))
	}
	return r.Owner(), nil
}

// missedCaller returns the caller that a mounted server has established on the way to
// the request's item, if it did not do so for [pipeline.MethodIdentify]. Otherwise it is nil.
func (r *Route) missedCaller(found *identity) *pipeline.Caller {
	for inner := r.inner.Load(); inner != nil; inner = inner.inner.Load() {
		caller := inner.req.Caller()
		if caller == nil {
			continue
		}
		if slices.Contains(found.keys, caller.Key()) {
			return nil
		}
		return caller
	}
	return nil
}
