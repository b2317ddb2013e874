// Package handlers turns typed Go functions into tools, resources and prompts.
//
//	srv.MustAdd(handlers.Tool[AddIn, int]{Name: "add", Description: "Adds two numbers.", Func: add})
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
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/internal/uritemplate"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Definition is something to add to a server or a [Mux]: a [Tool], [Resource],
// [Template], [Prompt], [Method] or [Group].
type Definition interface {
	build(scope) ([]*entry, error)
	// ownName returns the name without any prefix, or "" for a group.
	ownName() string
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

func (Group) ownName() string { return "" }

func (g Group) build(s scope) ([]*entry, error) {
	s.prefix, s.tags, s.use = s.prefix+g.Prefix, slices.Concat(s.tags, g.Tags), slices.Concat(s.use, g.Use)
	var entries []*entry
	var faults []error
	for _, definition := range g.Items {
		if definition == nil {
			return nil, errors.New("a definition is nil")
		}
		if s.only != "" && !strings.HasSuffix(s.only, definition.ownName()) {
			continue // this spares a call among many definitions the cost of copying each
		}
		built, err := definition.build(s)
		entries = append(entries, built...)
		if err != nil {
			faults = append(faults, err)
		}
	}
	return entries, errors.Join(faults...)
}

// A scope is what a definition inherits from its mux and its groups.
type scope struct {
	options MuxOptions
	prefix  string
	tags    []string
	use     []pipeline.Middleware
	// only, if set, is the name of the one tool, prompt or method to build.
	only string
}

// name returns the full name of an item that calls itself own.
func (s scope) name(kind pipeline.Kind, own string) string {
	if catalog.TakesPrefix(kind, own) {
		return s.prefix + own
	}
	return own
}

// buildOne builds the entry of a definition, and names the item in an error.
func (s scope) buildOne(kind pipeline.Kind, own string, build func(scope) (*entry, error)) ([]*entry, error) {
	name := s.name(kind, own)
	if s.only != "" && s.only != name {
		return nil, nil
	}
	e, err := build(s)
	if err != nil {
		return nil, fmt.Errorf("%s %q: %w", kind, name, err)
	}
	return []*entry{e}, nil
}

// An entry is an item that has been built from a definition. It is immutable.
type entry struct {
	pipeline.Entry
	item pipeline.Item // what Entry.Item points to

	fields   []schema.Field // the arguments of a prompt, or the variables of a template
	template *uritemplate.Template
	rows     rowLister // nil unless a template lists its resources
	app      *entry    // the resource of a tool's App, which comes and goes with the tool
}

// A common holds the fields that every definition has.
type common struct {
	tags     []string
	metadata map[string]string
	use      []pipeline.Middleware
}

// A freshFunc is a [pipeline.FreshHandler]. Its result shares no memory with another.
type freshFunc func(context.Context, *pipeline.Request) (pipeline.Result, error)

func (f freshFunc) ServeMCP(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	return f(ctx, req)
}

func (freshFunc) ReturnsFreshResults() {}

// newEntry returns an entry that serves with serve, inside all its middleware.
func (s scope) newEntry(kind pipeline.Kind, name string, c common, serve freshFunc) *entry {
	e := &entry{item: pipeline.Item{Kind: kind, Name: name, Tags: slices.Concat(s.tags, c.tags), Metadata: maps.Clone(c.metadata)}}
	e.Item, e.Handler = &e.item, serve
	if use := slices.Concat(s.use, c.use); len(use) > 0 {
		wiring.Of(&e.Entry).Use = pipeline.Chain(use...)(pipeline.HandlerFunc(catalog.ToFunc))
	}
	return e
}

// list gives e its listing.
func list[T protocol.Listed[T]](e *entry, description T) (err error) {
	e.Listing, err = protocol.NewEntry(description)
	return err
}

var errNoFunc = errors.New("Func is nil")
