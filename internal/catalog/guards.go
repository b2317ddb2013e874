package catalog

import (
	"context"
	"slices"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// This file asks a resource's guards about a request that concerns many
// resources. The guards are the resource's own middleware, and what
// pipeline.OnTarget has held back. They get a request of its own for each.

// MaySubscribe reports whether a subscriptions/listen request may follow uri. The
// guards judge that as a resources/subscribe, so that one guard holds in both eras.
//
// The error says that they could not judge, or is a refusal with a challenge,
// which the client can meet with a better token.
func (r *Route) MaySubscribe(ctx context.Context, uri string) (bool, error) {
	one := r.forResource(ctx, protocol.MethodSubscribe, uri)
	_, err := Serve(&one.context, &one.req)
	if isVerdict(err) && wiring.Shown(err).Challenge == "" {
		return false, nil
	}
	return err == nil, err
}

// mayList reports whether a resources/list request may show a resource that a
// template has listed. Such names are data, which the guards must not give away.
func (r *Route) mayList(ctx context.Context, entry *pipeline.Entry) (bool, error) {
	mounted := forwardOf(entry) != nil
	if lister := wiring.Of(entry).Lister; lister != nil {
		if !r.admits(r.state().filters, lister.Target) {
			return false, nil
		}
		if allowed, err := r.guardsList(ctx, lister, mounted); !allowed {
			return false, err
		}
	}
	return r.guardsList(ctx, entry, mounted)
}

// guardsList asks the guards of one template whether a list may show its resource.
func (r *Route) guardsList(ctx context.Context, entry *pipeline.Entry, mounted bool) (bool, error) {
	if mounted { // its own middleware has run in its own server
		entry = new(*entry)
		wiring.Of(entry).Use = nil
	}
	if wiring.Of(entry).Use == nil && len(r.state().held[onTarget]) == 0 {
		return true, nil
	}
	one := r.forResource(ctx, protocol.MethodListResources, entry.URI)
	l := &lookup{name: entry.URI, base: entry, entry: entry}
	one.found.Store(l)
	_, err := one.dispatch(&one.context, l)
	if isVerdict(err) {
		return false, nil
	}
	return err == nil, err
}

// isVerdict reports whether err is a guard's answer, and not its failure to give one.
func isVerdict(err error) bool {
	e := wiring.Shown(err)
	return e != nil && !IsTemporary(e) && !e.Is(protocol.ErrInternal)
}

// forResource returns the route of a request for one resource that has passed
// the same middleware as r. It has no peer, so it can send the client nothing.
func (r *Route) forResource(ctx context.Context, method, uri string) *Route {
	raw := append(encode.AppendString([]byte(`{"uri":`), uri), '}')
	one := r.derive(ctx, r.server, method, jsonrpc.Params{Raw: raw, Name: uri, Meta: wiring.Of(&r.req).Params.Meta})
	one.kind, one.name = pipeline.KindResource, uri
	one.reached.Store(true)
	g := r.state()
	one.gathered.Store(&gathered{
		filters:  slices.Clip(g.filters),
		identity: r.outermost().state().identity,
		held:     [stages][]pipeline.Handler{onTarget: slices.Clip(g.held[onTarget])},
	})
	one.copyMetadata(r)
	return one
}
