package catalog

import (
	"context"
	"iter"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// KnownTools yields the tools that can be read without a request: those of the
// Mux, and of each mounted Mux or server under its prefix. No filter applies.
func (c *Catalog) KnownTools() iter.Seq[protocol.Tool] {
	return func(yield func(protocol.Tool) bool) {
		for entry, err := range c.Own.List(context.Background(), pipeline.KindTool, "") {
			if err != nil {
				return
			}
			if listing, ok := entry.Listing.(*protocol.Entry[protocol.Tool]); ok && !yield(listing.Value()) {
				return
			}
		}
		for _, m := range c.mounted() {
			if m.known == nil {
				continue
			}
			for tool := range m.known.KnownTools() {
				tool.Name = m.outerName(pipeline.KindTool, tool.Name)
				if !yield(tool) {
					return
				}
			}
		}
	}
}

// needsSource reports whether it takes a request to tell if the catalog has an item of that name.
func (c *Catalog) needsSource(kind pipeline.Kind, name string) bool {
	return c.hasUnknownItems() && c.findKnown(kind, name) == nil
}

// knownItems returns the items of a kind that can be read without a request, by their names in c.
func (c *Catalog) knownItems(kind pipeline.Kind) iter.Seq2[string, *pipeline.Item] {
	return func(yield func(string, *pipeline.Item) bool) {
		for _, item := range c.Own.(itemLister).Items(kind) {
			if !yield(item.Name, item) {
				return
			}
		}
		for _, m := range c.mounted() {
			if m.known == nil {
				continue
			}
			for name, item := range m.known.knownItems(kind) {
				if !yield(m.outerName(kind, name), item) {
					return
				}
			}
		}
	}
}
