package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/uritemplate"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Page asks the List function of a [Template] for some of its resources, as in
// "where id > After.ID order by id limit Limit".
type Page[Vars any] struct {
	// After has the variables of the last resource so far. They come from the
	// client's cursor, so do not base access on them.
	After Vars
	// First says that there is none so far, and that After is zero.
	First bool
	// Limit is how many resources the server can use. More or fewer will do.
	Limit int
}

// A Listed is one resource of a [Template], as resources/list shows it.
type Listed[Vars any] struct {
	// Vars give the resource its URI.
	Vars        Vars
	Name        string // the URI by default
	Title       string
	Description string
	MIMEType    string // the template's by default
	Size        int64
	Annotations *protocol.Annotations
	Meta        protocol.Meta
}

// A rowLister lists the resources of one template, after the one at a URI or with "" from the start.
type rowLister interface {
	resources(ctx context.Context, after string) iter.Seq2[protocol.Resource, error]
}

// listRows yields the resources that templates list. A position is a template
// and the URI of one of its resources, with catalog.RowMark between them.
func (x *index) listRows(ctx context.Context, position string, yield func(*pipeline.Entry, error) bool) {
	first, afterURI, _ := strings.Cut(position, catalog.RowMark)
	x.listing.Ascend(first, func(name string, template *entry) bool {
		if name != first {
			afterURI = ""
		}
		for resource, err := range template.rows.resources(ctx, afterURI) {
			var row *pipeline.Entry
			if err == nil {
				row, err = x.rowEntry(ctx, template, resource)
			}
			if err != nil {
				yield(nil, err)
				return false
			}
			if row != nil && !yield(row, nil) {
				return false
			}
		}
		return true
	})
}

// rowEntry returns the entry that a read of the resource would get, so that the
// same filters judge it. That is nil if it could not be read, or if its URI belongs
// to an item with a list of its own: a fixed resource, or another template with a List.
func (x *index) rowEntry(ctx context.Context, template *entry, resource protocol.Resource) (*pipeline.Entry, error) {
	row, refusal := x.find(pipeline.KindResource, resource.URI)
	if row == nil || wiring.Of(row).VariablesErr != nil {
		pipeline.Logger(ctx).Warn().Str("template", template.Name).AnErr("reason", refusal).
			Msg("a listed resource was left out, because its variables give a URI that cannot be read")
		return nil, nil
	}
	if row.Kind != pipeline.KindTemplate {
		return nil, nil
	}
	if row.Name != template.Name {
		lister, err := template.bindAlone(resource.URI)
		if lister == nil || x.get(pipeline.KindTemplate, row.Name).rows != nil {
			return nil, err
		}
		wiring.Of(row).Lister = lister
	}
	listing, err := protocol.NewEntry(resource)
	row.Listing, row.Cursor = listing, catalog.RowMark+template.Name+catalog.RowMark+resource.URI
	return row, err
}

// bindAlone returns the entry for a URI as if e were the only template, or nil if e cannot serve it.
func (e *entry) bindAlone(uri string) (*pipeline.Entry, error) {
	var alone uritemplate.Index[struct{}]
	if err := alone.Add(e.template, struct{}{}); err != nil {
		return nil, err
	}
	var bound *pipeline.Entry
	if match, err := alone.Match(uri); err == nil {
		bound = e.bind(match.URI, match.Vars)
	}
	if bound == nil || wiring.Of(bound).VariablesErr != nil {
		return nil, nil
	}
	return bound, nil
}

// templateRows is the rowLister of a Template.
type templateRows[Vars any] struct {
	entry    *entry
	list     func(context.Context, Page[Vars]) ([]Listed[Vars], error)
	mimeType string
	limit    int
}

func (t *templateRows[Vars]) resources(ctx context.Context, after string) iter.Seq2[protocol.Resource, error] {
	return func(yield func(protocol.Resource, error) bool) {
		if err := t.each(ctx, after, func(r protocol.Resource) bool { return yield(r, nil) }); err != nil {
			yield(protocol.Resource{}, err)
		}
	}
}

func (t *templateRows[Vars]) each(ctx context.Context, after string, visit func(protocol.Resource) bool) error {
	page, err := t.pageAfter(after)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		rows, err := t.list(ctx, page)
		if err != nil || len(rows) == 0 {
			return err
		}
		var resource protocol.Resource
		for _, row := range rows {
			resource, err = t.describe(row)
			if err == nil && resource.URI == after {
				err = errors.New("it returned the resource that it was to start after")
			}
			if err != nil {
				return catalog.Faultf("the List of the template %q: %w", t.entry.Name, err)
			}
			if !visit(resource) {
				return nil
			}
		}
		page.After, page.First, after = rows[len(rows)-1].Vars, false, resource.URI
	}
	return ctx.Err()
}

// pageAfter returns the page that follows the resource at uri.
func (t *templateRows[Vars]) pageAfter(uri string) (Page[Vars], error) {
	page := Page[Vars]{First: uri == "", Limit: t.limit}
	if page.First {
		return page, nil
	}
	bound, err := t.entry.bindAlone(uri) // in the Mux, a more specific template might match
	if err != nil {
		return page, err
	}
	if bound == nil || unmarshal(wiring.Of(bound).Variables, &page.After) != nil {
		return page, catalog.ErrBadCursor
	}
	return page, nil
}

func (t *templateRows[Vars]) describe(row Listed[Vars]) (protocol.Resource, error) {
	vars, err := encode.Marshal(row.Vars)
	if err != nil {
		return protocol.Resource{}, fmt.Errorf("encoding the variables: %w", err)
	}
	uri, err := t.entry.template.Expand(varsOf(vars))
	return protocol.Resource{
		URI: uri, Name: cmp.Or(row.Name, uri), Title: row.Title, Description: row.Description,
		MIMEType: cmp.Or(row.MIMEType, t.mimeType), Size: row.Size, Annotations: row.Annotations, Meta: row.Meta,
	}, err
}
