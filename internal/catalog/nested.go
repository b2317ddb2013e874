package catalog

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// This file makes a server a source for another. A request passes through the
// outer server's middleware, then through the mounted server's, and is then
// dispatched once, with the filters and the held middleware of both.

// A forward is the Handler of an entry that belongs to a mounted server.
type forward struct {
	server *Server
	name   string // under which that server is asked
	// entry is what that server has found, or nil if it has found nothing so far.
	entry *pipeline.Entry
	// earlyErr is the error of one of its sources, which was asked before its middleware had run.
	earlyErr error
}

// ServeMCP is reached only if a source has wrapped the handler, so that the
// request would get to the item without the mounted server's filters.
func (*forward) ServeMCP(context.Context, *pipeline.Request) (pipeline.Result, error) {
	return nil, misuse("the Handler of an entry that comes from a server cannot be wrapped or called; use middleware")
}

func forwardOf(entry *pipeline.Entry) *forward {
	if entry == nil {
		return nil
	}
	f, _ := entry.Handler.(*forward)
	return f
}

// exists reports whether entry is an item, and not only the way to a mounted server.
func exists(entry *pipeline.Entry) bool {
	if f := forwardOf(entry); f != nil {
		return exists(f.entry)
	}
	return entry != nil
}

// Find implements [pipeline.Source].
func (s *Server) Find(ctx context.Context, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	entry, err := s.ask(ctx, kind, name)
	if entry != nil && !exists(entry) {
		return nil, forwardOf(entry).earlyErr
	}
	return entry, err
}

// find is ask for a server that is mounted directly. Its middleware may establish
// the caller, so its sources are spared an anonymous request that has passed the
// outer middleware. They are asked once the request has been handed over.
func (s *Server) find(ctx context.Context, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	req := pipeline.FromContext(ctx)
	outer := RouteOf(req)
	tooEarly := outer != nil && outer.outermost().reached.Load() && req.Caller() == nil && s.HasMiddleware.Load()
	if tooEarly && s.Catalog.findKnown(kind, name) == nil {
		return nil, nil
	}
	return s.ask(ctx, kind, name)
}

// ask returns the server's item, or nil. If a source fails that may yet work after
// the server's middleware, the entry is only the way to the server: see [exists].
func (s *Server) ask(ctx context.Context, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	f := &forward{server: s, name: name, entry: s.Catalog.findOwn(kind, name)}
	if f.entry == nil && len(s.Catalog.mounted()) > 0 {
		found, err := s.askMounts(ctx, kind, name)
		if err != nil && !s.HasMiddleware.Load() {
			return nil, err
		}
		f.entry, f.earlyErr = found.entry, cmp.Or(err, found.earlyError())
	}
	if f.entry == nil && f.earlyErr == nil {
		return nil, nil
	}
	return f.outerEntry(kind, name), nil
}

func (s *Server) askMounts(ctx context.Context, kind pipeline.Kind, name string) (_ finding, err error) {
	defer wiring.Recover(&err)
	return findMounted(s.sourceContext(ctx), s.Catalog.mounted(), kind, name)
}

// sourceContext returns ctx with the server's own values, for its sources.
func (s *Server) sourceContext(ctx context.Context) context.Context {
	outer := RouteOf(pipeline.FromContext(ctx))
	if outer == nil {
		return ctx
	}
	inner := outer.nest(ctx, s, outer.req.Method, wiring.Of(&outer.req).Params)
	inner.withNotes(func(n *notes) { n.lookupCtx = nil }) // it has no target of its own
	return &inner.context
}

// outerEntry returns the entry that stands for f.entry in the outer server, under that name.
func (f *forward) outerEntry(kind pipeline.Kind, name string) *pipeline.Entry {
	if f.entry == nil {
		return &pipeline.Entry{Target: pipeline.Target{Item: &pipeline.Item{Kind: kind, Name: name}}, Handler: f}
	}
	if !TakesPrefix(kind, name) {
		name = f.entry.Name
	}
	entry := renamed(f.entry, name)
	entry.Handler = f
	return entry
}

// nest returns the route of a request to the mounted server s on behalf of r.
func (r *Route) nest(ctx context.Context, s *Server, method string, params jsonrpc.Params) *Route {
	inner := r.derive(ctx, s, method, params)
	inner.outer, inner.context.serverFirst = r, true
	wiring.Of(&inner.req).Outer = &r.req
	return inner
}

// adopt returns the route's lookup for what the mounted server has made of the
// request, which differs from what it first found if its middleware has edited that.
func (r *Route) adopt(inner *lookup) *lookup {
	known := r.found.Load()
	f := forwardOf(known.base)
	if f.entry == inner.entry {
		return known
	}
	l := &lookup{name: known.name, edits: known.edits, caller: known.caller, mounted: true, finding: &finding{rest: r.mountsAfter(known)}}
	prefix := wiring.Of(known.base).Prefix
	l.base = withToolPrefix((&forward{server: f.server, name: f.name, entry: inner.entry}).outerEntry(r.kind, known.base.Name), prefix)
	wiring.Of(l.base).Prefix = prefix
	l.applyEdits(r.state().edits)
	return r.replace(known, l)
}

var listMethods = map[pipeline.Kind]string{
	pipeline.KindTool:     protocol.MethodListTools,
	pipeline.KindResource: protocol.MethodListResources,
	pipeline.KindTemplate: protocol.MethodListTemplates,
	pipeline.KindPrompt:   protocol.MethodListPrompts,
}

// List implements [pipeline.Source]. Each page passes through the server's
// middleware as a list request. If that refuses the caller, the list is empty.
func (s *Server) List(ctx context.Context, kind pipeline.Kind, after string) iter.Seq2[*pipeline.Entry, error] {
	outer := RouteOf(pipeline.FromContext(ctx))
	if outer == nil || listMethods[kind] == "" {
		return s.Catalog.List(ctx, kind, after)
	}
	return func(yield func(*pipeline.Entry, error) bool) {
		for after := after; ; {
			entries, next, err := outer.pageOf(ctx, s, kind, after)
			if err != nil && !isRefusal(err) {
				yield(nil, err)
			}
			for _, entry := range entries {
				if !yield(entry, nil) {
					return
				}
			}
			if next == "" {
				return
			}
			after = next
		}
	}
}

// pageOf returns one page of a mounted server's list, and the position that the next one starts after.
func (r *Route) pageOf(ctx context.Context, s *Server, kind pipeline.Kind, after string) ([]*pipeline.Entry, string, error) {
	raw, err := encode.Marshal(listParams{Cursor: encodeCursor(kind, after)})
	if err != nil {
		return nil, "", err
	}
	inner := r.nestApart(ctx, s, listMethods[kind], jsonrpc.Params{Raw: raw, Meta: wiring.Of(&r.req).Params.Meta})
	result, err := inner.serve()
	if err != nil {
		return nil, "", err
	}
	list, ok := result.(protocol.List)
	if !ok {
		return nil, "", Faultf("the middleware of a mounted server answered %s with a %T", inner.req.Method, result)
	}
	listings, cursor := list.Listings()
	next, err := decodeCursor(kind, cursor)
	if err != nil || next != "" && next == after {
		return nil, "", fault{errors.Join(errors.New("the middleware of a mounted server gave a cursor that leads nowhere"), err)}
	}
	shown, err := inner.interceptList(list, listings)
	if err != nil {
		return nil, "", err
	}
	return inner.pageEntries(kind, listings, shown, after), next, nil
}

// A firstPage is the start of a mounted server's list as it last was. Most lists
// are the same each time, and their entries then need not be made again.
type firstPage struct {
	listed  []*pipeline.Entry // by the server's catalog
	entries []*pipeline.Entry // what stands for those in the outer server
}

// pageEntries is [Route.entriesFor], with the result kept for a first page that the
// middleware has left as it was.
func (r *Route) pageEntries(kind pipeline.Kind, listings, shown []protocol.Listing, position string) []*pipeline.Entry {
	var listed []*pipeline.Entry
	r.withNotes(func(n *notes) { listed = n.listed })
	untouched := slices.EqualFunc(listed, shown, func(entry *pipeline.Entry, listing protocol.Listing) bool { return entry.Listing == listing })
	if !untouched || position != "" {
		return r.entriesFor(kind, listed, listings, shown, position)
	}
	last := &r.server.firstPages[slices.Index(Kinds[:], kind)]
	page := last.Load()
	if page == nil || !slices.Equal(page.listed, listed) {
		page = &firstPage{listed, r.entriesFor(kind, listed, listings, shown, position)}
		last.Store(page)
	}
	return page.entries
}

// entriesFor returns the entries of the listings that came out of the route's
// middleware, which may have changed, added or dropped some. shown is what its
// interceptors have made of those.
func (r *Route) entriesFor(kind pipeline.Kind, listed []*pipeline.Entry, listings, shown []protocol.Listing, position string) []*pipeline.Entry {
	known := newListedEntries(listed)
	entries := make([]*pipeline.Entry, len(shown))
	redacted := false // whether position has a name that is not shown
	for i, listing := range shown {
		name := listing.Address()
		f := &forward{server: r.server, name: name, entry: known.take(name)}
		if f.entry == nil && len(shown) == len(listings) { // filters must know an item whose name is redacted
			f.entry = known.take(listings[i].Address())
		}
		if f.entry == nil { // middleware has added it
			f.entry = &pipeline.Entry{Target: pipeline.Target{Item: &pipeline.Item{Kind: kind, Name: name}}, Cursor: position}
			if item := r.catalog.findKnown(kind, name); item != nil {
				f.entry.Target = item.Target
			}
		} else {
			redacted = wiring.Of(f.entry).Redacted || f.entry.Listing.Address() != name
		}
		position = cmp.Or(positionOf(f.entry), position)
		entries[i] = f.outerEntry(kind, name)
		entries[i].Listing, entries[i].Cursor = listing, position
		wiring.Of(entries[i]).Redacted = redacted
	}
	return entries
}

// listedEntries has the entries of a page by their addresses. Only an app can have
// several, one for each source that has it.
type listedEntries map[string][]*pipeline.Entry

func newListedEntries(listed []*pipeline.Entry) listedEntries {
	known := make(listedEntries, len(listed))
	for _, entry := range listed {
		address := entry.Listing.Address()
		known[address] = append(known[address], entry)
	}
	return known
}

// take returns the entries with that address in turn, and then the last again. It returns nil if there is none.
func (known listedEntries) take(address string) *pipeline.Entry {
	entries := known[address]
	if len(entries) == 0 {
		return nil
	}
	if len(entries) > 1 {
		known[address] = entries[1:]
	}
	return entries[0]
}
