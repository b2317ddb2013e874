package uritemplate

import (
	"encoding/binary"
	"net/url"
	"slices"
)

// A relation says how the URIs of two templates, A and B, lie to each other.
type relation struct {
	overlap      bool
	onlyA, onlyB bool   // some URI matches just that one; set only with overlap
	example      string // matches both
}

func compare(a, b *Template) relation {
	var onlyA, onlyB bool
	var query, fragment string
	add := func(p param) {
		if p.variable != nil {
			p.value = "x"
		}
		if p.key == fragmentKey {
			fragment = "#" + url.PathEscape(p.value)
		} else {
			query += "&" + p.key + "=" + url.PathEscape(p.value)
		}
	}
	for _, p := range a.params {
		switch q := b.param(p.key); {
		case !p.required():
		case q == nil || !q.required(), p.variable == nil && q.variable != nil:
			onlyB = true
			add(p)
		case p.variable == nil && p.value != q.value:
			return relation{}
		case p.variable == nil || q.variable != nil:
			add(p)
		}
	}
	for _, q := range b.params {
		if p := a.param(q.key); q.required() && (p == nil || !p.required() || q.variable == nil && p.variable != nil) {
			onlyA = true
			add(q)
		}
	}
	r := comparePaths(a.forms, b.forms)
	r.onlyA, r.onlyB = r.onlyA || onlyA, r.onlyB || onlyB
	if query != "" {
		r.example += "?" + query[1:]
	}
	r.example += fragment
	return r
}

// An automaton accepts the paths of some forms. Its states are indexes.
type automaton []step

type step struct {
	literal byte
	slot    *slot // takes one or more bytes in place of the literal
	final   bool
}

func newAutomaton(forms []form) (a automaton, start []int) {
	literal := func(text string) {
		for i := range len(text) {
			a = append(a, step{literal: text[i]})
		}
	}
	for _, f := range forms {
		start = append(start, len(a))
		for i, s := range f.segments {
			if i > 0 {
				literal("/")
			}
			literal(s.prefix)
			for j := range s.slots {
				a = append(a, step{slot: &s.slots[j]})
				literal(s.slots[j].after)
			}
		}
		a = append(a, step{final: true})
	}
	return a, start
}

func (a automaton) next(states []int, b byte) (next []int) {
	for _, i := range states {
		switch s := a[i]; {
		case s.final:
		case s.slot == nil && s.literal == b:
			next = append(next, i+1)
		case s.slot != nil && (s.slot.stop == 0 || b != s.slot.stop) && (b != '/' || s.slot.spans):
			next = append(next, i, i+1)
		}
	}
	return slices.Compact(next)
}

func (a automaton) accepts(states []int) bool {
	return slices.ContainsFunc(states, func(i int) bool { return a[i].final })
}

// alphabet appends a byte for each way in which the states can go on.
func (a automaton) alphabet(dst []byte, states []int) []byte {
	for _, i := range states {
		if s := a[i]; s.slot != nil {
			// The last one stands for every byte that no literal has.
			dst = append(dst, 'x', '/', max(s.slot.stop, '!'), '{')
		} else if !s.final {
			dst = append(dst, s.literal)
		}
	}
	return dst
}

// comparePaths runs both automata side by side over every path, shortest first.
func comparePaths(formsA, formsB []form) (r relation) {
	type position struct {
		a, b []int
		path string
	}
	a, startA := newAutomaton(formsA)
	b, startB := newAutomaton(formsB)
	seen := map[string]bool{}
	var key, alphabet []byte
	for queue := []position{{startA, startB, ""}}; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		inA, inB := a.accepts(p.a), b.accepts(p.b)
		if inA && inB && !r.overlap {
			r.overlap, r.example = true, p.path
		}
		r.onlyA, r.onlyB = r.onlyA || inA && !inB, r.onlyB || inB && !inA
		alphabet = b.alphabet(a.alphabet(alphabet[:0], p.a), p.b)
		for i, c := range alphabet {
			if slices.Contains(alphabet[:i], c) {
				continue
			}
			nextA, nextB := a.next(p.a, c), b.next(p.b, c)
			if nextA == nil || nextB == nil {
				// From any state some path leads on to the end.
				r.onlyA, r.onlyB = r.onlyA || nextA != nil, r.onlyB || nextB != nil
				continue
			}
			key = binary.AppendVarint(key[:0], int64(len(nextA)))
			for _, state := range slices.Concat(nextA, nextB) {
				key = binary.AppendVarint(key, int64(state))
			}
			if !seen[string(key)] {
				seen[string(key)] = true
				queue = append(queue, position{nextA, nextB, p.path + string([]byte{c})})
			}
		}
	}
	return r
}
