// Package catalog takes a request from the middleware to its item. It asks the
// sources, applies the request's filters and edits, pages lists, and words "not
// found", so that every guard holds for every source.
//
// A [Catalog] is the sources of one server, and a [Route] is one request's way
// through them. Start reading at [Serve].
package catalog

import (
	"cmp"
	"context"
	"iter"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Config is what a Mux tells its [Catalog]. It does not change afterwards.
type Config struct {
	// Own is the Mux itself. Its items are the same for every caller, and it
	// finds them without an error or a delay.
	Own       pipeline.Source
	PageSize  int
	PageBytes int
	ListCache protocol.CacheHint
	// Explain returns why a template of Own refused a URI, or nil if none did.
	Explain func(uri string) error
}

// A Catalog joins the items of a Mux and those of the sources mounted beside it
// into one [pipeline.Source]. If several have an item of the same name, the Mux
// answers, or else the source that was mounted first. Every Mux has a catalog,
// and only that of a server has mounts.
type Catalog struct {
	Config

	mounts  atomic.Pointer[[]*mount]
	offered atomic.Uint32 // an Offer
	changes atomic.Uint64 // counts the changes to the Mux
	// lastPage is the length of the latest page of a list, which is the guess for the next.
	lastPage atomic.Int64

	mu       sync.Mutex
	watchers []func([]Change)
}

// Of returns the catalog of v if that is a Mux, and otherwise nil.
func Of(v any) *Catalog {
	holder, ok := v.(wiring.Holder[Catalog])
	if !ok {
		return nil
	}
	// A struct that embeds a Mux is a source of its own, which may answer otherwise.
	if c := wiring.Of(holder); c.Own == v {
		return c
	}
	return nil
}

func (c *Catalog) mounted() []*mount {
	if mounts := c.mounts.Load(); mounts != nil {
		return *mounts
	}
	return nil
}

// Find implements [pipeline.Source].
func (c *Catalog) Find(ctx context.Context, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	if entry := c.findOwn(kind, name); entry != nil {
		return entry, nil
	}
	found, err := findMounted(ctx, c.mounted(), kind, name)
	if exists(found.entry) {
		return found.entry, nil
	}
	return nil, cmp.Or(err, found.earlyError())
}

func (c *Catalog) findOwn(kind pipeline.Kind, name string) *pipeline.Entry {
	entry, _ := c.Own.Find(context.Background(), kind, name) // a Mux has no errors
	return entry
}

// List implements [pipeline.Source]. It yields the items of the Mux, and then
// those of each mount in turn.
func (c *Catalog) List(ctx context.Context, kind pipeline.Kind, after string) iter.Seq2[*pipeline.Entry, error] {
	mounts := c.mounted()
	if len(mounts) == 0 && !strings.HasPrefix(after, mountMark) {
		return c.Own.List(ctx, kind, after)
	}
	return func(yield func(*pipeline.Entry, error) bool) {
		first, after, err := splitPosition(after, len(mounts))
		if err != nil {
			yield(nil, err)
			return
		}
		for i := first; i < len(mounts); i++ {
			entries := c.Own.List(ctx, kind, after)
			if i != ownIndex {
				entries = c.listMount(ctx, mounts[:i], mounts[i], kind, after)
			}
			for entry, err := range entries {
				if !yield(entry, err) || err != nil {
					return
				}
			}
			after = ""
		}
	}
}

// addressOf returns the name or the URI under which a listed entry is found.
func addressOf(entry *pipeline.Entry) string {
	if entry.URI != "" {
		return entry.URI
	}
	return entry.Name
}
