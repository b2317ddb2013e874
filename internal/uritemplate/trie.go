package uritemplate

import (
	"slices"
	"strings"
)

// A label is a byte or a marker. A form's key in the trie is its literal bytes,
// except that a segment with variables becomes: its prefix, markVariable, its
// suffix backwards, markEnd. A variable that spans slashes has markSpan, and
// takes the rest of the path for its segment.
type label uint16

const (
	markVariable label = 256 + iota
	markSpan
	markEnd
)

func (f form) key() (key []label) {
	for i, s := range f.segments {
		if i > 0 {
			key = append(key, '/')
		}
		for _, b := range []byte(s.prefix) {
			key = append(key, label(b))
		}
		if s.slots == nil {
			continue
		}
		mark, suffix := markVariable, s.suffix()
		if i == f.span {
			mark, suffix = markSpan, f.suffix()
		}
		key = append(key, mark)
		for _, b := range slices.Backward([]byte(suffix)) {
			key = append(key, label(b))
		}
		if key = append(key, markEnd); i == f.span {
			break
		}
	}
	return key
}

// suffix returns the literal that the form ends in.
func (f form) suffix() (text string) {
	for i, s := range slices.Backward(f.segments) {
		if text = s.suffix() + text; s.slots != nil || i == 0 {
			break
		}
		text = "/" + text
	}
	return text
}

// A trie narrows down the templates that are worth trying. It is never changed
// in place, so snapshots share it. Nil is the empty trie.
type trie[V any] struct {
	labels   []label // sorted, which puts the markers last
	children []*trie[V]
	entries  []*entry[V]
}

func (n *trie[V]) child(l label) *trie[V] {
	if n != nil {
		if i := slices.Index(n.labels, l); i >= 0 {
			return n.children[i]
		}
	}
	return nil
}

// update returns n with the entries at key replaced by change's result.
func (n *trie[V]) update(key []label, change func([]*entry[V]) []*entry[V]) *trie[V] {
	next := new(trie[V])
	if n != nil {
		*next = *n
	}
	if len(key) == 0 {
		next.entries = change(slices.Clone(next.entries))
	} else {
		i, found := slices.BinarySearch(next.labels, key[0])
		next.children = slices.Clone(next.children)
		if !found {
			next.labels = slices.Insert(slices.Clone(next.labels), i, key[0])
			next.children = slices.Insert(next.children, i, nil)
		}
		if next.children[i] = next.children[i].update(key[1:], change); next.children[i] == nil {
			next.labels = slices.Delete(slices.Clone(next.labels), i, i+1)
			next.children = slices.Delete(next.children, i, i+1)
		}
	}
	if len(next.entries) == 0 && len(next.labels) == 0 {
		return nil
	}
	return next
}

// lookup appends the entries that may match path.
func (n *trie[V]) lookup(dst []*entry[V], path string) []*entry[V] {
	for ; n != nil; n, path = n.child(label(path[0])), path[1:] {
		if path == "" {
			return append(dst, n.entries...)
		}
		for i := len(n.labels) - 1; i >= 0 && n.labels[i] >= markVariable; i-- {
			end := len(path)
			if n.labels[i] == markVariable {
				if slash := strings.IndexByte(path, '/'); slash >= 0 {
					end = slash
				}
			}
			for m, at := n.children[i], end; m != nil && at > 0; m, at = m.child(label(path[at-1])), at-1 {
				dst = m.child(markEnd).lookup(dst, path[end:])
			}
		}
	}
	return dst
}

// A search finds the entries that may overlap a form.
type search[V any] struct {
	form
	tail  string // the form's suffix
	found func(*entry[V])
}

// segment goes on from n, where segment i starts.
func (s search[V]) segment(n *trie[V], i int) {
	for _, b := range []byte(s.segments[i].prefix) {
		s.markers(n, i)
		n = n.child(label(b))
	}
	if s.segments[i].slots == nil {
		s.markers(n, i) // a span may start at the slash
		s.next(n, i)
	} else {
		s.anyText(n, i)
	}
}

// next goes on from n, where segment i has ended.
func (s search[V]) next(n *trie[V], i int) {
	switch {
	case n == nil:
	case i == s.span:
		s.all(n)
	case i+1 < len(s.segments):
		s.segment(n.child('/'), i+1)
	default:
		for _, e := range n.entries {
			s.found(e)
		}
	}
}

// anyText follows every literal that a variable of segment i can cover.
func (s search[V]) anyText(n *trie[V], i int) {
	if n == nil {
		return
	}
	s.markers(n, i)
	if i == s.span {
		for _, e := range n.entries {
			s.found(e)
		}
	} else {
		s.next(n, i)
	}
	for j, l := range n.labels {
		if l < markVariable && (l != '/' || i == s.span) {
			s.anyText(n.children[j], i)
		}
	}
}

// markers follows the variables that start at n, within segment i.
func (s search[V]) markers(n *trie[V], i int) {
	s.suffixes(n.child(markSpan), s.tail, true, s.all)
	if i == s.span {
		s.all(n.child(markVariable))
		return
	}
	seg := s.segments[i]
	s.suffixes(n.child(markVariable), seg.suffix(), seg.slots != nil, func(m *trie[V]) { s.next(m, i) })
}

// suffixes calls then after each stored suffix that text ends in and, if a
// variable comes before text, after each that ends in text.
func (s search[V]) suffixes(n *trie[V], text string, open bool, then func(*trie[V])) {
	if n == nil {
		return
	}
	for j, l := range n.labels {
		switch {
		case l == markEnd:
			then(n.children[j])
		case text == "" && open:
			s.suffixes(n.children[j], "", open, then)
		case text != "" && l == label(text[len(text)-1]):
			s.suffixes(n.children[j], text[:len(text)-1], open, then)
		}
	}
}

func (s search[V]) all(n *trie[V]) {
	if n == nil {
		return
	}
	for _, e := range n.entries {
		s.found(e)
	}
	for _, child := range n.children {
		s.all(child)
	}
}
