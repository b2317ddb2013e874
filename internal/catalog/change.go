package catalog

import (
	"hash/crc32"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mcpipe/mcpipe/pipeline"
)

// A Change is an item that has been added, replaced or removed. It travels between replicas.
type Change struct {
	*pipeline.Item `json:",embed"`
	// Mounts are the indexes of the mounts that lead to the item, outermost first.
	Mounts []int `json:"mounts,omitzero"`
}

// Watch has watcher called for each later change to the Mux, or to a mounted Mux
// or server. It must not block.
func (c *Catalog) Watch(watcher func([]Change)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchers = append(c.watchers, watcher)
}

// Changed is called by the Mux with the entries that it has gained or lost.
func (c *Catalog) Changed(entries []*pipeline.Entry) {
	c.changes.Add(1)
	changes := make([]Change, len(entries))
	for i, entry := range entries {
		c.offered.Or(uint32(offerOf(entry)))
		changes[i].Item = entry.Item
	}
	c.tell(changes)
}

func (c *Catalog) tell(changes []Change) {
	c.mu.Lock()
	watchers := c.watchers
	c.mu.Unlock()
	for _, watcher := range watchers {
		watcher(changes)
	}
}

// relay returns the changes of a mounted catalog as the outer one has them.
func (m *mount) relay(changes []Change) []Change {
	outer := make([]Change, len(changes))
	for i, change := range changes {
		item := *change.Item
		item.Name = m.outerName(item.Kind, item.Name)
		item.Tools = renameTools(item.Tools, func(name string) string { return m.prefix + name })
		outer[i] = Change{Item: &item, Mounts: append([]int{m.index}, change.Mounts...)}
	}
	return outer
}

// PlainURI returns one spelling for URIs that differ only in their escapes, the
// case of their scheme, the order of their query, or a query that is empty.
func PlainURI(uri string) string {
	rest, fragment, _ := strings.Cut(uri, "#")
	plain, query, _ := strings.Cut(rest, "?")
	if scheme, path, ok := strings.Cut(plain, ":"); ok && scheme != strings.ToLower(scheme) {
		plain = strings.ToLower(scheme) + ":" + path
	}
	members := strings.FieldsFunc(query, func(r rune) bool { return r == '&' })
	// The order of the values of one name is kept, since it is that of a list.
	slices.SortStableFunc(members, func(a, b string) int { return strings.Compare(queryName(a), queryName(b)) })
	if len(members) > 0 {
		plain += "?" + strings.Join(members, "&")
	}
	if fragment != "" {
		plain += "#" + fragment
	}
	return unescaped(plain)
}

func queryName(member string) string {
	name, _, _ := strings.Cut(member, "=")
	return unescaped(name)
}

func unescaped(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// ResourceKeys identify the resource at a URI. Two URIs name the same resource if
// Plain or Bound is equal.
type ResourceKeys struct {
	// Plain is the [PlainURI].
	Plain string
	// Bound is the template and the values of its variables, defaults included.
	// It is empty if no template of a Mux matches.
	Bound string
	// Path is the URI without its query, if only a source can tell which template it
	// matches. URIs that have this in common may name the same resource.
	Path string
}

// KeysOf returns the keys of the resource at uri.
func (c *Catalog) KeysOf(uri string) ResourceKeys {
	keys := ResourceKeys{Plain: PlainURI(uri)}
	entry := c.findKnown(pipeline.KindResource, uri)
	switch {
	case entry != nil && entry.Kind == pipeline.KindTemplate:
		keys.Bound = entry.Name + "\x00" + entry.Vars.Encode()
	case entry == nil && c.hasUnknownItems():
		path, _, _ := strings.Cut(uri, "?")
		keys.Path = PlainURI(path)
	}
	return keys
}

// hasUnknownItems reports whether a source is mounted whose items cannot be read without a request.
func (c *Catalog) hasUnknownItems() bool {
	return slices.ContainsFunc(c.mounted(), func(m *mount) bool { return m.known == nil || m.known.hasUnknownItems() })
}

// Generations count announcements, so that a cache can tell what is out of date.
// A counter may rise for another resource too.
type Generations struct {
	lists     atomic.Uint64
	resources [256]atomic.Uint64
}

func (g *Generations) counter(key string) *atomic.Uint64 {
	return &g.resources[uint8(crc32.ChecksumIEEE([]byte(key)))]
}

// NoteResource counts an announcement of one resource.
func (g *Generations) NoteResource(keys ResourceKeys) {
	g.counter(keys.Plain).Add(1)
	if keys.Bound != "" {
		g.counter(keys.Bound).Add(1)
	}
	if keys.Path != "" {
		g.counter(keys.Path).Add(1)
	}
}

// NoteLists counts an announcement that a list has changed.
func (g *Generations) NoteLists() { g.lists.Add(1) }

// NoteAll counts a gap in which anything may have been announced.
func (g *Generations) NoteAll() {
	g.NoteLists()
	for i := range g.resources {
		g.resources[i].Add(1)
	}
}

func (g *Generations) ofResource(keys ResourceKeys) uint64 {
	return g.counter(keys.Plain).Load() + g.counter(keys.Bound).Load() + g.counter(keys.Path).Load()
}
