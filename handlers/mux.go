package handlers

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/uritemplate"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// MuxOptions say how a [Mux] treats its items. The zero value has the defaults.
type MuxOptions struct {
	// PageSize is the most items in one page of a list; 1,000 by default.
	PageSize int
	// PageBytes is the most JSON in the items of one page; 1 MiB by default. An item
	// that is larger has a page to itself.
	PageBytes int
	// StrictArguments refuses values in another form than their schema's, such as
	// "5" for an integer, 5 for a string, and "" for an optional number. They are
	// otherwise accepted where nothing is lost.
	StrictArguments bool
	// HostArguments names arguments that a host adds to every tool call. They are
	// dropped unless the tool has them, as toolCallId and wait_for_previous always are.
	HostArguments []string
	// CompactJSON leaves the JSON text of results unindented, as it always is past 16 KiB.
	CompactJSON bool
	// ListCache is the cache hint of lists. A list that may differ between callers is never public.
	ListCache protocol.CacheHint
}

func (o MuxOptions) withDefaults() MuxOptions {
	if o.PageSize <= 0 {
		o.PageSize = 1000
	}
	if o.PageBytes <= 0 {
		o.PageBytes = 1 << 20
	}
	return o
}

// A Mux stores items, and is a [pipeline.Source] of them. It is safe to change
// while it serves.
type Mux struct {
	options MuxOptions

	// A change only drops the snapshot, and the next read takes a new one.
	snapshot atomic.Pointer[index]

	mu    sync.Mutex
	items index

	catalogField
}

// The internal packages get a Mux's catalog from wiring.Of.
type catalogField = wiring.Field[catalog.Catalog]

var _ wiring.Holder[catalog.Catalog] = &new(Mux).catalogField

// NewMux returns an empty Mux. A server has its own. Make another to mount it,
// or to serve it for some requests with [pipeline.WithHandler].
func NewMux(options MuxOptions) *Mux {
	m := &Mux{options: options.withDefaults()}
	wiring.Of(m).Config = catalog.Config{Own: m, PageSize: m.options.PageSize, PageBytes: m.options.PageBytes, ListCache: options.ListCache, Explain: m.explain}
	return m
}

// Add adds all the definitions, or on an error none. The error names the item,
// and the field if one is at fault.
func (m *Mux) Add(definitions ...Definition) error { return m.put(definitions, false) }

// Replace is [Mux.Add], except that each definition takes the place of any item
// of the same kind and name. No request finds that name missing meanwhile.
func (m *Mux) Replace(definitions ...Definition) error { return m.put(definitions, true) }

// serials number the definitions of every Mux.
var serials atomic.Uint64

func (m *Mux) put(definitions []Definition, replace bool) error {
	added, err := Group{Items: definitions}.build(scope{options: m.options})
	if err != nil {
		return err
	}
	for _, e := range added {
		if err := wiring.Of(m).CheckFree(e.Kind, e.Name); err != nil {
			return err
		}
		wiring.Of(&e.Entry).Serial = serials.Add(1)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var removed []*entry
	for _, e := range added {
		if old := m.items.removable(e.Kind, e.Name); old != nil && replace {
			m.items.remove(old)
			removed = append(removed, old)
		}
	}
	for i, e := range added {
		if err := m.items.add(e); err != nil {
			m.undo(added[:i], removed)
			return err
		}
	}
	m.publish(slices.Concat(removed, added))
	return nil
}

func (m *Mux) undo(added, removed []*entry) {
	for _, e := range added {
		m.items.remove(e)
	}
	for _, e := range removed {
		_ = m.items.add(e) // it was there a moment ago, so nothing conflicts with it
	}
}

// Remove removes an item, and reports whether there was one. Calls to it that
// are running finish. A resource's name is its URI, and a template's its URI template.
// An [App] is removed only with its tool.
func (m *Mux) Remove(kind pipeline.Kind, name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.items.removable(kind, name)
	if e != nil {
		m.items.remove(e)
		m.publish([]*entry{e})
	}
	return e != nil
}

// publish makes a change visible to requests, and has it announced.
func (m *Mux) publish(changed []*entry) {
	m.snapshot.Store(nil)
	entries := make([]*pipeline.Entry, 0, len(changed))
	for _, e := range changed {
		entries = append(entries, &e.Entry)
		if e.app != nil {
			entries = append(entries, &e.app.Entry)
		}
	}
	wiring.Of(m).Changed(entries)
}

func (m *Mux) read() *index {
	if x := m.snapshot.Load(); x != nil {
		return x
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.snapshot.Load() == nil {
		m.snapshot.Store(m.items.snapshot())
	}
	return m.snapshot.Load()
}

// Item returns the item of that kind and name, or nil.
func (m *Mux) Item(kind pipeline.Kind, name string) *pipeline.Item {
	if e := m.read().get(kind, name); e != nil {
		return e.Item
	}
	return nil
}

// Items returns the items of a kind, ordered by name.
func (m *Mux) Items(kind pipeline.Kind) []*pipeline.Item {
	var items []*pipeline.Item
	for _, e := range m.read().of(kind).Scan {
		items = append(items, e.Item)
	}
	return items
}

// Find implements [pipeline.Source]. It never fails.
func (m *Mux) Find(_ context.Context, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	entry, _ := m.read().find(kind, name) // a URI that a template refuses is not found
	return entry, nil
}

// explain returns why a template refused uri, or nil.
func (m *Mux) explain(uri string) error {
	if _, err := m.read().find(pipeline.KindResource, uri); !errors.Is(err, uritemplate.ErrNoMatch) {
		return err
	}
	return nil
}

// List implements [pipeline.Source]. Items are ordered by name. The resources
// that templates list follow the fixed ones.
func (m *Mux) List(ctx context.Context, kind pipeline.Kind, after string) iter.Seq2[*pipeline.Entry, error] {
	return m.read().list(ctx, kind, after)
}

func (x *index) list(ctx context.Context, kind pipeline.Kind, after string) iter.Seq2[*pipeline.Entry, error] {
	return func(yield func(*pipeline.Entry, error) bool) {
		rowPosition, inRows := strings.CutPrefix(after, catalog.RowMark)
		more := true
		if !inRows {
			rowPosition = ""
			x.of(kind).Ascend(after+"\x00", func(_ string, e *entry) bool { // that is the least name past after
				more = yield(&e.Entry, nil)
				return more
			})
		}
		if more && kind == pipeline.KindResource {
			x.listRows(ctx, rowPosition, yield)
		}
	}
}

// ServeMCP answers a request that [pipeline.WithHandler] has sent to m. It refuses
// any other, whose middleware has judged another item or none.
func (m *Mux) ServeMCP(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	if route := catalog.RouteOf(req); route == nil || route.Catalog() != wiring.Of(m) {
		return nil, errors.New("a Mux serves only the requests that pipeline.WithHandler sends to it; to add its items to a server, mount it")
	}
	return catalog.Serve(ctx, req)
}
