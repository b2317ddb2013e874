package handlers

import (
	"fmt"

	"github.com/tidwall/btree"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/uritemplate"
	"github.com/mcpipe/mcpipe/pipeline"
)

// An index holds the items of a Mux. Its parts share their memory with their
// copies, so a change and a snapshot each cost about the same among any number of items.
type index struct {
	tools, resources, templates, prompts, methods entryTree

	byPlainURI entryTree // the resources again, by catalog.PlainURI
	listing    entryTree // the templates that list their resources
	matcher    uritemplate.Index[*entry]
}

// An entryTree holds entries in the order of their keys.
type entryTree = btree.Map[string, *entry]

// of returns the items of a kind, by name. An unknown kind has none.
func (x *index) of(kind pipeline.Kind) *entryTree {
	switch kind {
	case pipeline.KindTool:
		return &x.tools
	case pipeline.KindResource:
		return &x.resources
	case pipeline.KindTemplate:
		return &x.templates
	case pipeline.KindPrompt:
		return &x.prompts
	case pipeline.KindMethod:
		return &x.methods
	}
	return new(entryTree)
}

func (x *index) get(kind pipeline.Kind, name string) *entry {
	e, _ := x.of(kind).Get(name)
	return e
}

// removable returns the item of that kind and name, or nil if there is none or if it is a tool's app.
func (x *index) removable(kind pipeline.Kind, name string) *entry {
	if e := x.get(kind, name); e != nil && e.Tools == nil {
		return e
	}
	return nil
}

func (x *index) add(e *entry) error {
	if x.get(e.Kind, e.Name) != nil {
		return fmt.Errorf("%s %q is already registered", e.Kind, e.Name)
	}
	if e.app != nil {
		if err := x.add(e.app); err != nil {
			return err
		}
	}
	switch e.Kind {
	case pipeline.KindResource:
		uri := catalog.PlainURI(e.Name)
		if other, taken := x.byPlainURI.Get(uri); taken {
			return fmt.Errorf("resource %q is already registered, as %q", e.Name, other.Name)
		}
		x.byPlainURI.Set(uri, e)
	case pipeline.KindTemplate:
		if err := x.matcher.Add(e.template, e); err != nil {
			return err
		}
		if e.rows != nil {
			x.listing.Set(e.Name, e)
		}
	}
	x.of(e.Kind).Set(e.Name, e)
	return nil
}

func (x *index) remove(e *entry) {
	x.of(e.Kind).Delete(e.Name)
	if e.app != nil {
		x.remove(e.app)
	}
	switch e.Kind {
	case pipeline.KindResource:
		x.byPlainURI.Delete(catalog.PlainURI(e.Name))
	case pipeline.KindTemplate:
		x.matcher.Remove(e.template)
		x.listing.Delete(e.Name)
	}
}

// snapshot returns a copy that later changes to x do not affect.
func (x *index) snapshot() *index {
	return &index{
		tools: *x.tools.Copy(), resources: *x.resources.Copy(), templates: *x.templates.Copy(), prompts: *x.prompts.Copy(), methods: *x.methods.Copy(),
		byPlainURI: *x.byPlainURI.Copy(), listing: *x.listing.Copy(), matcher: *x.matcher.Clone(),
	}
}

// find returns the item for a name, or nil. For a URI the most specific match is
// the only one: if a request may not see it, a broader template does not stand in.
// The error says why a template refused the URI.
func (x *index) find(kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	e := x.get(kind, name)
	if e == nil && kind == pipeline.KindResource && x.byPlainURI.Len() > 0 {
		e, _ = x.byPlainURI.Get(catalog.PlainURI(name)) // another spelling must not slip past it to a template
	}
	if e != nil {
		return &e.Entry, nil
	}
	if kind != pipeline.KindResource || x.templates.Len() == 0 {
		return nil, nil
	}
	match, err := x.matcher.Match(name)
	if err != nil {
		return nil, err
	}
	return match.Value.bind(match.URI, match.Vars), nil
}
