package openapi

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A tool calls one operation.
type tool struct {
	api     *API
	item    pipeline.Item // without its Input
	listing *protocol.Entry[protocol.Tool]

	method      string
	server      *url.URL
	path        []pathPart
	query       []string // the pairs in the key of the path
	parameters  []*parameter
	credentials []*parameter
	security    [][]*scheme
	body        *body // nil if there is none
	accept      string
	wrapsReply  bool
}

// served is a tool's entry in one server, whose options say how arguments are read.
type served struct {
	server *pipeline.Server
	entry  pipeline.Entry
}

func (t *namedTool) entry(ctx context.Context) *pipeline.Entry {
	server := pipeline.FromContext(ctx).Server
	s := t.served.Load()
	if s == nil || s.server != server {
		item, listing := t.item, protocol.Listing(t.listing)
		if t.name != item.Name {
			item.Name, listing = t.name, listing.WithName(t.name)
		}
		item.Input = handlers.ImportSchema(ctx, t.listing.Value().InputSchema)
		if t.method == "PATCH" && t.body != nil && t.body.encoding == asJSON {
			item.Input = patchSchema{item.Input, t.tool}
		}
		s = &served{server, pipeline.Entry{Target: pipeline.Target{Item: &item}, Listing: listing, Handler: t.tool}}
		t.served.Store(s)
	}
	return &s.entry
}

// ServeMCP makes the call.
func (t *tool) ServeMCP(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	arguments, err := req.Arguments()
	if err != nil {
		return nil, err
	}
	r, err := t.newRequest(ctx, arguments)
	if err != nil {
		return nil, err
	}
	outgoing, err := t.toHTTP(ctx, r)
	if err != nil {
		return nil, err
	}
	received, err := t.api.send(outgoing, req)
	if err != nil {
		return nil, t.unanswered(ctx, err)
	}
	return t.result(received, r.secrets), nil
}

// unanswered words a failure without the URL, which may hold a credential.
func (t *tool) unanswered(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	if t.item.ReadOnly() {
		return handlers.Failf("the call of the API failed: %v", err)
	}
	return handlers.Failf("the call of the API failed, and may still have had its effect: %v", err)
}

// A patchSchema keeps the nulls of a body, with which a PATCH clears a field. Many
// descriptions do not say which fields may be null, and a schema drops it for the others.
type patchSchema struct {
	pipeline.Schema
	tool *tool
}

func (s patchSchema) Without(names ...string) (pipeline.Schema, error) {
	narrower, err := s.Schema.Without(names...)
	return patchSchema{narrower, s.tool}, err
}

func (s patchSchema) Check(arguments jsontext.Value) (jsontext.Value, error) {
	checked, err := s.Schema.Check(arguments)
	if err != nil || !bytes.Contains(arguments, []byte("null")) {
		return checked, err
	}
	given, err := parseJSON(arguments)
	if err != nil {
		return nil, err
	}
	kept, err := parseJSON(checked)
	if err != nil {
		return nil, err
	}
	restoreNulls(kept, given, func(name string) bool {
		return s.Has(name) && slices.ContainsFunc(s.tool.parameters, func(p *parameter) bool { return p.in == inField && p.argument == name })
	})
	return kept.appendJSON(nil), nil
}

// restoreNulls puts back the members of given that are null, at the top only those that isField names.
func restoreNulls(kept, given *node, isField func(name string) bool) {
	if !kept.is(kindObject) {
		return
	}
	for name, value := range given.members() {
		if value.is(kindNull) && isField(name) {
			kept.set(name, value)
		}
		restoreNulls(kept.get(name), value, func(string) bool { return true })
	}
}
