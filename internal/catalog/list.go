package catalog

import (
	"cmp"
	"context"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

type listParams struct {
	Cursor string `json:"cursor,omitzero"`
}

// page answers a list request.
func page[T protocol.Listed[T]](ctx context.Context, r *Route, kind pipeline.Kind) (pipeline.Result, error) {
	var params listParams
	if err := wiring.Of(&r.req).Params.Decode(&params); err != nil {
		return nil, err
	}
	cursor, err := r.openCursor(ctx, params.Cursor)
	if err != nil {
		return nil, err
	}
	after, err := decodeCursor(kind, cursor)
	if err != nil {
		return nil, err
	}
	result := &protocol.ListResult[T]{Cache: r.catalog.ListCache}
	result.Entries = make([]*protocol.Entry[T], 0, r.catalog.lastPage.Load())
	var listed []*pipeline.Entry // only a mounted server needs them all
	var last *pipeline.Entry
	var mistake error
	size, isFull := 0, false
	err = r.eachVisible(ctx, kind, after, func(entry *pipeline.Entry) bool {
		listing, ok := entry.Listing.(*protocol.Entry[T])
		if !ok {
			mistake = Faultf("a source listed the %s %q with a Listing of type %T", kind, entry.Name, entry.Listing)
			return false
		}
		size += listing.Size()
		isFull = len(result.Entries) == r.catalog.PageSize || last != nil && size > r.catalog.PageBytes
		if isFull {
			return false
		}
		result.Entries, last = append(result.Entries, listing), entry
		if r.outer != nil {
			listed = append(listed, r.withSeenTools(entry))
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	if mistake != nil {
		return nil, mistake
	}
	if isFull {
		result.NextCursor, err = r.cursorAfter(ctx, kind, last)
		if err != nil {
			return nil, err
		}
	}
	r.catalog.lastPage.Store(int64(len(result.Entries)))
	r.noteListed(listed)
	r.notePublic(result)
	return result, nil
}

// eachVisible calls visit for the items of a kind as the request sees them, until it returns false.
func (r *Route) eachVisible(ctx context.Context, kind pipeline.Kind, after string, visit func(*pipeline.Entry) bool) (err error) {
	defer wiring.Recover(&err)
	g := r.state()
	if g.failure != nil {
		return g.failure
	}
	var apps map[string]bool // those so far, since several sources may have one
	for entry, err := range r.catalog.List(ctx, kind, after) {
		if err != nil {
			return failure(ctx, theSource, err)
		}
		if mayBeHidden(g.filters, entry.Target) && !r.admits(g.filters, entry.Target) {
			continue
		}
		if kind == pipeline.KindResource && r.outer == nil && isBuiltApp(entry.Item) {
			if apps[entry.Name] {
				continue
			}
			if apps == nil {
				apps = map[string]bool{}
			}
			apps[entry.Name] = true
		}
		if kind == pipeline.KindResource && entry.Kind == pipeline.KindTemplate { // a template has listed it
			allowed, err := r.mayList(ctx, entry)
			if err != nil {
				return err
			}
			if !allowed {
				continue
			}
		}
		if len(g.edits) > 0 {
			if isDisplaced(g.edits, kind, entry.Name) {
				continue
			}
			entry, err = edited(g.edits, kind, entry)
			if err != nil {
				return err
			}
		}
		if !visit(entry) {
			break
		}
	}
	return nil
}

// Visible serves [pipeline.Visible].
func (r *Route) Visible(ctx context.Context, kind pipeline.Kind) ([]*pipeline.Entry, error) {
	var entries []*pipeline.Entry
	var outerErr error
	err := r.eachVisible(ctx, kind, "", func(entry *pipeline.Entry) bool {
		entry, outerErr = r.seenFromOutside(kind, entry)
		if entry != nil {
			entries = append(entries, entry)
		}
		return outerErr == nil
	})
	if r.req.Method == listMethods[kind] {
		r.noteListed(entries)
	}
	return entries, cmp.Or(err, outerErr)
}

// noteListed keeps the entries that a mounted server's list may be made of, so
// that the outer server's filters can judge their items.
func (r *Route) noteListed(entries []*pipeline.Entry) {
	if r.outer != nil {
		r.withNotes(func(n *notes) { n.listed = append(n.listed, entries...) })
	}
}

// seenFromOutside returns an entry of a mounted server as the filters and edits of
// the servers around it leave it, but under its name in this one. That is nil if
// they hide or rename it. A list request leaves that work to those servers.
func (r *Route) seenFromOutside(kind pipeline.Kind, entry *pipeline.Entry) (*pipeline.Entry, error) {
	if r.outer == nil || entry.Listing == nil || listMethods[kind] == r.req.Method {
		return entry, nil
	}
	g, shown := r.outer.state(), entry.Listing.Address()
	outside := withToolPrefix(entry, r.prefix())
	if TakesPrefix(kind, shown) {
		outside = renamed(entry, r.prefix()+shown)
	}
	if !r.admits(g.filters, outside.Target) || ownName(g.edits, kind, outside.Name) != outside.Name {
		return nil, nil
	}
	outside, err := edited(g.edits, kind, outside)
	if err == nil {
		outside, err = r.outer.seenFromOutside(kind, outside)
	}
	if outside == nil || err != nil {
		return nil, err
	}
	inside := *entry
	inside.Listing = outside.Listing.WithName(shown)
	return &inside, nil
}
