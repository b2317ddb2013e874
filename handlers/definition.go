// Package handlers turns typed Go functions into tools, resources and prompts,
// and routes requests to them.
//
//	srv.MustAdd(handlers.Tool[AddIn, int]{Name: "add", Func: add})
//
// Schemas come from the types. Struct tags refine them: doc, title, enum,
// default, minimum, maximum, exclusiveMinimum, exclusiveMaximum, multipleOf,
// minLength, maxLength, pattern, format, minItems, maxItems, uniqueItems, secret
// and mcpHeader. A field is optional if it is a pointer, is omitempty or
// omitzero, or has a default.
package handlers

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/internal/uritemplate"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Definition is something to add to a server or a [Mux]: a [Tool], [Resource],
// [Template], [Prompt], [Method] or [Group].
type Definition interface {
	build(scope) ([]*entry, error)
}

// A Func is a typed handler.
type Func[In, Out any] = func(ctx context.Context, in In) (Out, error)

// Failf returns an error whose message is meant for the model, so that it can
// correct itself. A tool's is sent as a result with isError set.
func Failf(format string, args ...any) error { return protocol.ErrFailed.Withf(format, args...) }

// A Group adds its items under a prefix, with tags and middleware in common.
// Groups nest.
type Group struct {
	// Prefix goes before the name of each item. URIs stay as they are.
	Prefix string
	Tags   []string
	// Use wraps each item, outside the item's own middleware.
	Use   []pipeline.Middleware
	Items []Definition
}

func (g Group) build(s scope) ([]*entry, error) {
	s.prefix, s.tags, s.use = s.prefix+g.Prefix, slices.Concat(s.tags, g.Tags), slices.Concat(s.use, g.Use)
	var entries []*entry
	var faults []error
	for _, definition := range g.Items {
		if definition == nil {
			return nil, errors.New("a definition is nil")
		}
		built, err := definition.build(s)
		entries, faults = append(entries, built...), append(faults, err)
	}
	return entries, errors.Join(faults...)
}

// A scope is what a definition inherits from its mux and its groups.
type scope struct {
	options MuxOptions
	prefix  string
	tags    []string
	use     []pipeline.Middleware
}

// An entry is a registered item. It is immutable.
type entry struct {
	item    pipeline.Item
	handler pipeline.Handler
	listed  any // its *protocol.Entry, whose type depends on the kind

	template   *uritemplate.Template
	fields     []schema.Field // the arguments of a prompt or a template
	completers map[string]Completer
}

// A common holds the fields that every definition has.
type common struct {
	tags     []string
	metadata map[string]string
	use      []pipeline.Middleware
}

// newEntry returns an entry that serves with serve, inside all its middleware.
func (s scope) newEntry(kind pipeline.Kind, name string, c common, serve pipeline.HandlerFunc) *entry {
	e := &entry{item: pipeline.Item{Kind: kind, Name: name, Tags: slices.Concat(s.tags, c.tags), Metadata: maps.Clone(c.metadata)}}
	function := pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		switch req.Method {
		case protocol.MethodComplete:
			return e.complete(ctx, req)
		case protocol.MethodSubscribe:
			return nil, subscribe(ctx, req, true)
		}
		return req.Settle(serve(ctx, req))
	})
	e.handler = pipeline.Chain(slices.Concat(s.use, c.use)...)(pipeline.HandlerFunc(
		func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			return req.Invoke(ctx, function)
		}))
	return e
}

// list gives e its list entry.
func list[T protocol.Listed[T]](e *entry, description T) (err error) {
	e.listed, err = protocol.NewEntry(description)
	return err
}

var errNoFunc = errors.New("Func is nil")
