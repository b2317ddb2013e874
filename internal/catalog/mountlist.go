package catalog

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/mcpipe/mcpipe/pipeline"
)

// A mountList is the start of a mount's list as it last was. Most sources yield
// the same entries each time, and these then need not be copied and checked again.
type mountList struct {
	changes uint64            // of the Mux, when the list was made
	given   []*pipeline.Entry // by the source
	listed  []*pipeline.Entry // for each of those; nil where the Mux has an item of that name
}

// listMount yields the items of m, except those for which the Mux or an earlier mount answers.
func (c *Catalog) listMount(ctx context.Context, earlier []*mount, m *mount, kind pipeline.Kind, after string) iter.Seq2[*pipeline.Entry, error] {
	rivals := slices.DeleteFunc(slices.Clone(earlier), func(other *mount) bool { return !m.mayShareNames(other, kind) })
	return func(yield func(*pipeline.Entry, error) bool) {
		list, save := c.startList(m, kind, after)
		defer save()
		i := 0
		for entry, err := range m.source.List(ctx, kind, after) {
			if err == nil {
				entry, err = c.listedAt(list, i, m, kind, entry)
			}
			i++
			var rival finding
			if entry != nil && len(rivals) > 0 && !isBuiltApp(entry.Item) {
				rival, err = findMounted(ctx, rivals, kind, shownAddress(entry))
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if entry != nil && !isCertain(rival.entry) && !yield(entry, nil) {
				return
			}
		}
	}
}

func (m *mount) mayShareNames(other *mount, kind pipeline.Kind) bool {
	if kind != pipeline.KindTool && kind != pipeline.KindPrompt {
		return true
	}
	return strings.HasPrefix(m.prefix, other.prefix) || strings.HasPrefix(other.prefix, m.prefix)
}

// startList returns a copy of the mount's last list of that kind, and a function
// that makes the copy the last list. The copy is nil for a later page, and for
// resources, which are made anew each time.
func (c *Catalog) startList(m *mount, kind pipeline.Kind, after string) (list *mountList, save func()) {
	index := slices.Index(Kinds[:], kind)
	if after != "" || kind == pipeline.KindResource || index < 0 {
		return nil, func() {}
	}
	list = &mountList{changes: c.changes.Load()}
	if last := m.lastLists[index].Load(); last != nil && last.changes == list.changes {
		list.given, list.listed = slices.Clip(last.given), slices.Clip(last.listed)
	}
	return list, func() { m.lastLists[index].Store(list) }
}

// listedAt returns the source's entry number i as the catalog lists it, or nil if it does not.
func (c *Catalog) listedAt(list *mountList, i int, m *mount, kind pipeline.Kind, given *pipeline.Entry) (*pipeline.Entry, error) {
	if list != nil && i < len(list.given) {
		if list.given[i] == given {
			return list.listed[i], nil
		}
		// Other requests may be reading the rest, so what follows must go in new arrays.
		list.given, list.listed = slices.Clip(list.given[:i]), slices.Clip(list.listed[:i])
	}
	listed, err := m.listed(given)
	if err != nil {
		return nil, err
	}
	if c.findOwn(kind, shownAddress(listed)) != nil && !isBuiltApp(listed.Item) {
		listed = nil
	}
	if list != nil {
		list.given, list.listed = append(list.given, given), append(list.listed, listed)
	}
	return listed, nil
}

// shownAddress returns what a client asks for the entry by. A resource may be listed under another URI than filters see.
func shownAddress(entry *pipeline.Entry) string {
	if entry.Listing != nil {
		return entry.Listing.Address()
	}
	return addressOf(entry)
}
