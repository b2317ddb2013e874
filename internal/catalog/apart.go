package catalog

import (
	"bytes"
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// This file keeps the middleware of a mounted server to that server's own items,
// where it gets a request that the server does not answer alone.

// nestApart is nest for such a request. It gets a copy of the metadata.
func (r *Route) nestApart(ctx context.Context, s *Server, method string, params jsonrpc.Params) *Route {
	inner := r.nest(ctx, s, method, params)
	wiring.Of(&inner.req).SetApart()
	inner.copyMetadata(r)
	return inner
}

func (r *Route) copyMetadata(from *Route) {
	for key, value := range from.req.Metadata().All() {
		r.req.Metadata().Set(key, value)
	}
}

// interceptList returns the listings of a mounted server's page as the interceptors of that server leave them.
func (r *Route) interceptList(list protocol.List, listings []protocol.Listing) ([]protocol.Listing, error) {
	w := wiring.Of(&r.req)
	if !w.InterceptedApart() {
		return listings, nil
	}
	before, err := list.AppendJSON(nil, r.req.Version)
	if err != nil {
		return nil, err
	}
	out := pipeline.Outgoing{Body: before}
	if err := w.InterceptApart(&out); err != nil {
		return nil, err
	}
	if bytes.Equal(before, out.Body) {
		return listings, nil
	}
	return r.listingsIn(out.Body)
}

// listingsIn returns the listings in what interceptors have made of the route's list.
func (r *Route) listingsIn(body jsontext.Value) ([]protocol.Listing, error) {
	var page struct {
		Tools     []jsontext.Value `json:"tools"`
		Resources []jsontext.Value `json:"resources"`
		Templates []jsontext.Value `json:"resourceTemplates"`
		Prompts   []jsontext.Value `json:"prompts"`
	}
	if err := decode.Unmarshal(body, &page); err != nil {
		return nil, Faultf("an interceptor of a mounted server left no list: %w", err)
	}
	switch r.req.Method {
	case protocol.MethodListTools:
		return parseListings[protocol.Tool](page.Tools)
	case protocol.MethodListResources:
		return parseListings[protocol.Resource](page.Resources)
	case protocol.MethodListTemplates:
		return parseListings[protocol.Template](page.Templates)
	}
	return parseListings[protocol.Prompt](page.Prompts)
}

func parseListings[T protocol.Listed[T]](members []jsontext.Value) ([]protocol.Listing, error) {
	listings := make([]protocol.Listing, len(members))
	for i, member := range members {
		entry, err := protocol.ParseEntry[T](member)
		if err != nil {
			return nil, Faultf("an interceptor of a mounted server spoilt its list: %w", err)
		}
		listings[i] = entry
	}
	return listings, nil
}
