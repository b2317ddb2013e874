package uritemplate

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// ErrNoMatch is, or is wrapped by, the error for a URI that no template matches.
var ErrNoMatch = errors.New("no template matches")

// Index finds the most specific template for a URI. Its zero value is empty and
// ready. Calls of Match and Clone may run concurrently, but not with a write.
type Index[V any] struct {
	root  *trie[V]
	added uint64
}

type entry[V any] struct {
	*Template
	value V
	id    uint64
	// narrower holds the ids of the earlier entries that this one overlaps, and
	// whether it is more specific than each.
	narrower map[uint64]bool
}

// beats reports whether e is more specific than other, which it overlaps.
func (e *entry[V]) beats(other *entry[V]) bool {
	if e.id > other.id {
		return e.narrower[other.id]
	}
	return !other.narrower[e.id]
}

// Add adds t. Two templates may share URIs only if one matches a strict subset
// of the other's; otherwise the error names both and a URI that they share.
func (x *Index[V]) Add(t *Template, v V) error {
	e := &entry[V]{Template: t, value: v, id: x.added}
	var err error
	compared := map[*entry[V]]bool{}
	relate := func(other *entry[V]) {
		if err != nil || compared[other] {
			return
		}
		compared[other] = true
		switch r := compare(t, other.Template); {
		case !r.overlap:
		case r.onlyA == r.onlyB:
			err = fmt.Errorf("URI template %q conflicts with %q: both match %q, and neither is more specific", t, other, r.example)
		case e.narrower == nil:
			e.narrower = map[uint64]bool{other.id: r.onlyB}
		default:
			e.narrower[other.id] = r.onlyB
		}
	}
	for _, f := range t.forms {
		search[V]{f, f.suffix(), relate}.segment(x.root, 0)
	}
	if err != nil {
		return err
	}
	x.added++
	for _, f := range t.forms {
		x.root = x.root.update(f.key(), func(entries []*entry[V]) []*entry[V] { return append(entries, e) })
	}
	return nil
}

// Remove removes the template that has t's pattern, if there is one.
func (x *Index[V]) Remove(t *Template) {
	for _, f := range t.forms {
		x.root = x.root.update(f.key(), func(entries []*entry[V]) []*entry[V] {
			return slices.DeleteFunc(entries, func(e *entry[V]) bool { return e.pattern == t.pattern })
		})
	}
}

// Clone returns an independent snapshot, in constant time.
func (x *Index[V]) Clone() *Index[V] { return new(*x) }

// A Match is the template that a URI belongs to.
type Match[V any] struct {
	Value V
	// URI is the URI without the escapes that make no difference.
	URI string
	// Vars are percent-decoded once. An absent variable has no key.
	Vars url.Values
}

// Match finds the most specific template that matches uri.
//
// The error wraps [ErrNoMatch] when no template fits, also when the query has a
// member that the template lacks. Any other error says why the URI is refused.
func (x *Index[V]) Match(uri string) (Match[V], error) {
	uri, err := normalize(uri, reserved)
	if err != nil {
		return Match[V]{}, err
	}
	path, _, _ := strings.Cut(uri, "#")
	path, _, _ = strings.Cut(path, "?")
	tail := uri[len(path):]

	var (
		candidates [8]*entry[V]
		scratch    [8]capture
		best       *entry[V]
	)
	for _, e := range x.root.lookup(candidates[:0], path) {
		if _, ok := e.matchPath(scratch[:0], path); ok && e.matchParams(tail) && (best == nil || e.beats(best)) {
			best = e
		}
	}
	if best == nil {
		return Match[V]{}, ErrNoMatch
	}
	captures, _ := best.matchPath(scratch[:0], path)
	vars, err := best.bind(captures, tail)
	if err != nil {
		return Match[V]{}, err
	}
	// Where a%2Fb and a/b give the same values, both go wherever a/b goes.
	if plain, _ := normalize(path, "%?#{}"); plain != path {
		if captures, ok := best.matchPath(scratch[:0], plain); ok {
			if same, _ := best.bind(captures, tail); maps.EqualFunc(vars, same, slices.Equal) {
				return x.Match(plain + tail)
			}
		}
	}
	return Match[V]{best.value, uri, vars}, nil
}
