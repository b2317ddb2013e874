package handlers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/internal/uritemplate"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// MuxOptions say how a [Mux] treats its items. The zero value has the defaults.
type MuxOptions struct {
	// PageSize is the most items in one page of a list; 1,000 by default.
	PageSize int
	// StrictArguments refuses "5" for an integer, "true" for a boolean, and JSON
	// inside a string, which are otherwise accepted where nothing is lost.
	StrictArguments bool
	// CompactJSON leaves the JSON text of results unindented.
	CompactJSON bool
	// ListCache is the cache hint of lists. A filtered list is never public.
	ListCache protocol.CacheHint
}

// A Mux routes requests to the items added to it, and shows each request only
// what its filters let it see. It is safe to change while it serves.
type Mux struct {
	options MuxOptions

	// A change only drops its kind's snapshot, and the next read takes a new
	// one, so adding many items one by one stays linear.
	snapshots [len(kinds) + 1]atomic.Pointer[snapshot]

	mu      sync.Mutex
	shelves [len(kinds) + 1]shelf
	offered offer
	changed func([]*entry)
}

// NewMux returns an empty Mux. A server has its own; make another to serve it
// per request, with [pipeline.WithHandler].
func NewMux(options MuxOptions) *Mux {
	if options.PageSize <= 0 {
		options.PageSize = 1000
	}
	return &Mux{options: options}
}

// Add adds all the definitions, or on an error none. The error names the item,
// and the field if one is at fault.
func (m *Mux) Add(definitions ...Definition) error {
	entries, err := Group{Items: definitions}.build(scope{options: m.options})
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, e := range entries {
		if err := m.shelves[shelfOf(e.item.Kind)].add(e); err != nil {
			for _, added := range entries[:i] {
				m.shelves[shelfOf(added.item.Kind)].remove(added)
			}
			return err
		}
	}
	m.publish(entries)
	return nil
}

// Remove removes an item, and reports whether there was one. Calls to it that
// are running finish. A resource's name is its URI, and a template's its URI template.
func (m *Mux) Remove(kind pipeline.Kind, name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &m.shelves[shelfOf(kind)]
	e := s.byName[name]
	if e != nil {
		s.remove(e)
		m.publish([]*entry{e})
	}
	return e != nil
}

func (m *Mux) publish(changed []*entry) {
	for _, e := range changed {
		m.snapshots[shelfOf(e.item.Kind)].Store(nil)
		m.offered |= offerOf(e)
	}
	if m.changed != nil {
		m.changed(changed)
	}
}

func (m *Mux) read(kind pipeline.Kind) *snapshot {
	i := shelfOf(kind)
	if s := m.snapshots[i].Load(); s != nil {
		return s
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.snapshots[i].Load() == nil {
		m.snapshots[i].Store(m.shelves[i].snapshot())
	}
	return m.snapshots[i].Load()
}

// Item returns the item of that kind and name, or nil.
func (m *Mux) Item(kind pipeline.Kind, name string) *pipeline.Item {
	if e := m.read(kind).byName[name]; e != nil {
		return &e.item
	}
	return nil
}

// Items returns the items of a kind, ordered by name.
func (m *Mux) Items(kind pipeline.Kind) []*pipeline.Item {
	var items []*pipeline.Item
	for _, e := range m.read(kind).sorted() {
		items = append(items, &e.item)
	}
	return items
}

// Route implements [pipeline.Router]. The most specific match is the only one:
// if a request may not see it, a broader template does not stand in.
func (m *Mux) Route(kind pipeline.Kind, name string) pipeline.Route {
	route, _ := m.route(kind, name)
	return route
}

func (m *Mux) route(kind pipeline.Kind, name string) (pipeline.Route, error) {
	items := m.read(kind)
	e := items.byName[name]
	if e == nil && items.byURI != nil { // another spelling must not slip past it to a template
		e = items.byURI[plainURI(name)]
	}
	if e != nil {
		return pipeline.Route{Target: e.target(), Handler: e.handler}, nil
	}
	templates := m.read(pipeline.KindTemplate).templates
	if kind != pipeline.KindResource || templates == nil {
		return pipeline.Route{}, uritemplate.ErrNoMatch
	}
	match, err := templates.Match(name)
	if err != nil {
		return pipeline.Route{}, err
	}
	return match.Value.bind(match.URI, match.Vars), nil
}

// ServeMCP implements [pipeline.Handler].
func (m *Mux) ServeMCP(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	switch req.Method {
	case protocol.MethodListTools:
		return page[protocol.Tool](m, req, pipeline.KindTool)
	case protocol.MethodListResources:
		return page[protocol.Resource](m, req, pipeline.KindResource)
	case protocol.MethodListTemplates:
		return page[protocol.Template](m, req, pipeline.KindTemplate)
	case protocol.MethodListPrompts:
		return page[protocol.Prompt](m, req, pipeline.KindPrompt)
	case protocol.MethodUnsubscribe:
		return nil, subscribe(ctx, req, false)
	case protocol.MethodListSubscriptions:
		return m.listSubscriptions(ctx, req)
	}
	result, found, err := req.Dispatch(ctx, m)
	if !found {
		return nil, m.notFound(req)
	}
	return req.Settle(result, err)
}

// notFound says the same of a hidden item as of one that does not exist.
func (m *Mux) notFound(req *pipeline.Request) error {
	kind, name := req.Requested()
	switch {
	case strings.HasPrefix(req.Method, notificationPrefix): // one that nobody handles is ignored
		return nil
	case kind == pipeline.KindMethod:
		return protocol.ErrMethodNotFound.Withf("method not found: %.100q", name)
	case req.Method == protocol.MethodComplete && name == "":
		return protocol.ErrInvalidParams.Withf("%s needs a ref to a prompt or a template, and an argument", req.Method)
	case name == "" && kind == pipeline.KindResource:
		return protocol.ErrInvalidParams.Withf(`%s needs a "uri" that is a string`, req.Method)
	case name == "":
		return protocol.ErrInvalidParams.Withf(`%s needs a "name" that is a string`, req.Method)
	case kind == pipeline.KindTool:
		return protocol.ErrToolNotFound.Withf("unknown tool %.200q%s", name, m.hint(req, kind, name))
	case kind == pipeline.KindPrompt:
		return protocol.ErrPromptNotFound.Withf("unknown prompt %.200q%s", name, m.hint(req, kind, name))
	}
	// Why a template refused the URI would show that the template is there.
	if _, err := m.route(kind, name); err != nil && !errors.Is(err, uritemplate.ErrNoMatch) && !req.Narrowed() {
		return protocol.ResourceNotFound(name).Withf("resource not found: %.200q: %.200v", name, err)
	}
	return protocol.ResourceNotFound(name)
}

func (m *Mux) hint(req *pipeline.Request, kind pipeline.Kind, name string) string {
	nearest := schema.Nearest(name, func(yield func(string) bool) {
		for _, e := range m.read(kind).sorted() {
			if req.Sees(e.target()) && !yield(e.item.Name) {
				return
			}
		}
	})
	if nearest == "" || nearest == name {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", nearest)
}
