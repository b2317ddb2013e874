package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Kinds are all the kinds of item.
var Kinds = [...]pipeline.Kind{pipeline.KindTool, pipeline.KindResource, pipeline.KindTemplate, pipeline.KindPrompt, pipeline.KindMethod}

const notificationPrefix = "notifications/"

// TakesPrefix reports whether a group or a mount puts its prefix before that
// name. URIs and the names of notifications stay as they are.
func TakesPrefix(kind pipeline.Kind, name string) bool {
	if kind == pipeline.KindMethod {
		return !strings.HasPrefix(name, notificationPrefix)
	}
	return kind == pipeline.KindTool || kind == pipeline.KindPrompt
}

// IsBuiltIn reports whether the server answers a method by itself, so that no item may have its name.
func IsBuiltIn(method string) bool {
	return protocol.Defined(method) || strings.HasPrefix(method, "mcpipe/")
}

// A mount is a source under a prefix.
type mount struct {
	index  int
	prefix string
	source pipeline.Source
	// known is the catalog of a Mux or a server, whose items can be read without
	// a request. It is nil for any other source.
	known *Catalog

	lastLists [len(Kinds)]atomic.Pointer[mountList]
}

// Mount adds a source whose names all get prefix. It refuses a prefix that is in
// use, and a Mux or a server that has an item which the catalog has already.
func (c *Catalog) Mount(prefix string, source pipeline.Source) error {
	m := &mount{prefix: prefix, source: source, known: Of(source)}
	if server, ok := source.(*Server); ok {
		m.known = server.Catalog
	}
	c.mu.Lock()
	err := c.checkMount(m)
	if err == nil {
		m.index = len(c.mounted())
		c.mounts.Store(new(append(slices.Clip(c.mounted()), m)))
	}
	c.mu.Unlock()
	if err == nil && m.known != nil {
		m.known.Watch(func(changes []Change) { c.tell(m.relay(changes)) })
	}
	return err
}

func (c *Catalog) checkMount(m *mount) error {
	if m.prefix != "" && slices.ContainsFunc(c.mounted(), func(other *mount) bool { return other.prefix == m.prefix }) {
		return errors.New("another source has that prefix")
	}
	if m.known == nil {
		return nil
	}
	if m.known.includes(c) {
		return errors.New("a server cannot be mounted inside itself")
	}
	for _, kind := range Kinds {
		for name, item := range m.known.knownItems(kind) {
			name = m.outerName(kind, name)
			if other := c.findKnown(kind, name); other != nil && other.Kind == kind && other.Item != item && !isBuiltApp(item) {
				return fmt.Errorf("%s %q is already registered", kind, name)
			}
		}
	}
	return nil
}

// An itemLister is a Mux.
type itemLister interface {
	Items(pipeline.Kind) []*pipeline.Item
}

func (c *Catalog) includes(other *Catalog) bool {
	return c == other || slices.ContainsFunc(c.mounted(), func(m *mount) bool { return m.known != nil && m.known.includes(other) })
}

// CheckFree returns an error if a mounted Mux or server has an item of that kind and name.
func (c *Catalog) CheckFree(kind pipeline.Kind, name string) error {
	for _, m := range c.mounted() {
		if other := m.findKnown(kind, name); other != nil && other.Kind == kind {
			return fmt.Errorf("%s %q is already registered, by the source mounted at %q", kind, name, m.prefix)
		}
	}
	return nil
}

// findKnown looks only where the answer is the same for every caller. The entry
// that it returns lacks the prefixes.
func (c *Catalog) findKnown(kind pipeline.Kind, name string) *pipeline.Entry {
	if entry := c.findOwn(kind, name); entry != nil {
		return entry
	}
	for _, m := range c.mounted() {
		if entry := m.findKnown(kind, name); entry != nil {
			return entry
		}
	}
	return nil
}

func (m *mount) findKnown(kind pipeline.Kind, name string) *pipeline.Entry {
	name, ok := m.innerName(kind, name)
	if !ok || m.known == nil {
		return nil
	}
	return m.known.findKnown(kind, name)
}

func (m *mount) outerName(kind pipeline.Kind, name string) string {
	if TakesPrefix(kind, name) {
		return m.prefix + name
	}
	return name
}

// innerName returns the name by which the source knows an item, and reports
// false if the name cannot be one of its.
func (m *mount) innerName(kind pipeline.Kind, name string) (string, bool) {
	if !TakesPrefix(kind, name) {
		return name, true
	}
	name, ok := strings.CutPrefix(name, m.prefix)
	if kind == pipeline.KindMethod && (IsBuiltIn(name) || !TakesPrefix(kind, name)) {
		return "", false
	}
	return name, ok && name != ""
}

// A finding is what some mounts have said about a name.
type finding struct {
	// entry is the first item that one of them has, or else the first fallback, or nil.
	entry *pipeline.Entry
	// undecided are the ways to the servers before it whose sources failed. That
	// is not final, since a source may need what its server's middleware provides.
	undecided []*pipeline.Entry
	// rest are the mounts that were not asked.
	rest []*mount
}

// nothingFound is the finding after which no mount is left to ask.
var nothingFound finding

// earlyError returns the error of the first undecided server, or nil.
func (f finding) earlyError() error {
	if len(f.undecided) == 0 {
		return nil
	}
	return forwardOf(f.undecided[0]).earlyErr
}

// findMounted asks each of mounts in turn, until one has an item of that name.
func findMounted(ctx context.Context, mounts []*mount, kind pipeline.Kind, name string) (finding, error) {
	var found finding
	for i, m := range mounts {
		entry, err := m.find(ctx, kind, name)
		if err != nil {
			return finding{}, err
		}
		if isCertain(entry) || exists(entry) && found.entry == nil {
			found.entry, found.rest = entry, mounts[i+1:]
		}
		if isCertain(entry) {
			break
		}
		if entry != nil && !exists(entry) {
			found.undecided = append(found.undecided, entry)
		}
	}
	return found, nil
}

func isCertain(entry *pipeline.Entry) bool { return exists(entry) && !entry.Fallback }

func (m *mount) find(ctx context.Context, kind pipeline.Kind, name string) (entry *pipeline.Entry, err error) {
	name, ok := m.innerName(kind, name)
	if !ok {
		return nil, nil
	}
	if server, ok := m.source.(*Server); ok {
		entry, err = server.find(ctx, kind, name)
	} else {
		entry, err = findInSource(ctx, m.source, kind, name)
	}
	if err != nil || entry == nil {
		return nil, err
	}
	if entry.Item == nil || entry.Handler == nil {
		return nil, Faultf("the source mounted at %q found an entry without an Item or a Handler", m.prefix)
	}
	if m.prefix == "" && entry.Kind != pipeline.KindResource && forwardOf(entry) == nil {
		return entry, nil // it would only be copied
	}
	return m.prefixed(entry), nil
}

// listed returns an entry of the source's list as the catalog lists it.
func (m *mount) listed(entry *pipeline.Entry) (*pipeline.Entry, error) {
	if entry == nil || entry.Item == nil {
		return nil, Faultf("the source mounted at %q listed an entry without an Item", m.prefix)
	}
	position := joinPosition(m.index, positionOf(entry))
	entry = m.prefixed(entry)
	entry.Cursor = position
	return entry, nil
}

// prefixed returns a copy of one of the source's entries, under its outer name.
func (m *mount) prefixed(entry *pipeline.Entry) *pipeline.Entry {
	entry = renamed(withToolPrefix(entry, m.prefix), m.outerName(entry.Kind, entry.Name))
	wiring.Of(entry).Prefix = m.prefix
	if entry.Kind == pipeline.KindResource && entry.URI == "" {
		entry.URI = entry.Name // so that a filter on URIs judges it
	}
	return entry
}

// renamed returns a copy of entry whose item and listing have that name.
func renamed(entry *pipeline.Entry, name string) *pipeline.Entry {
	if name == entry.Name {
		return new(*entry)
	}
	entry = copyEntry(entry)
	entry.Name = name
	if entry.Listing != nil {
		entry.Listing = entry.Listing.WithName(name)
	}
	return entry
}

// copyEntry returns a copy of entry that has its own copy of the item.
func copyEntry(entry *pipeline.Entry) *pipeline.Entry {
	both := &struct {
		entry pipeline.Entry
		item  pipeline.Item
	}{*entry, *entry.Item}
	wiring.Of(&both.entry).Origin = originOf(entry)
	both.entry.Item = &both.item
	return &both.entry
}

// originOf returns the item as its source gave it, or nil if it does not exist.
func originOf(entry *pipeline.Entry) *pipeline.Item {
	if !exists(entry) {
		return nil
	}
	return cmp.Or(wiring.Of(entry).Origin, entry.Item)
}
