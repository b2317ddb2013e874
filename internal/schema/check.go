package schema

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxDepth   = 256      // of a document once JSON inside its strings is unpacked
	maxPacking = 3        // JSON in a string in JSON in a string; each level is one more scan
	maxGrowth  = 16 << 20 // bytes that defaults may add to a document
)

const whitespace = " \t\r\n"

type mode struct {
	coerce  bool
	quiet   bool // the schema has secrets, so faults repeat no value
	depth   int  // of the string that this document came out of
	packing int
}

// A checker makes one pass over a document's tokens. It copies nothing until
// the first edit.
type checker struct {
	mode
	dec     jsontext.Decoder
	src     bytes.Buffer
	data    []byte
	out     []byte // the edited form of data[:copied]
	copied  int
	scratch []byte
	faults  *Violations
	done    bool
}

var (
	checkers = sync.Pool{New: func() any { return new(checker) }}
	trusted  = []jsontext.Options{jsontext.AllowDuplicateNames(true)}
)

func check(n *node, data []byte, m mode) ([]byte, *Violations) {
	c := checkers.Get().(*checker)
	c.mode, c.data, c.src = m, data, *bytes.NewBuffer(data)
	c.dec.Reset(&c.src, trusted...)
	c.value(n)
	faults := c.faults
	if c.out != nil && faults == nil {
		data = append(c.out, data[c.copied:]...)
	}

	// A pooled checker must not keep a large document alive.
	c.data, c.src, c.out, c.copied, c.faults, c.done = nil, bytes.Buffer{}, nil, 0, nil, false
	c.dec.Reset(&c.src)
	if cap(c.scratch) > 4<<10 {
		c.scratch = nil
	}
	checkers.Put(c)
	return data, faults
}

func (c *checker) offset() int { return int(c.dec.InputOffset()) }

// replace puts text in the place of data[from:to]. Edits come in order.
func (c *checker) replace(from, to int, text []byte) {
	if c.out == nil {
		c.out = make([]byte, 0, len(c.data)+len(text)+32)
	}
	c.out = append(append(c.out, c.data[c.copied:from]...), text...)
	c.copied = to
	if len(c.out)-to > maxGrowth && !c.done {
		c.faultf("too large: filling in defaults adds more than %d MiB", maxGrowth>>20)
		c.done = true
	}
}

// rewrite replaces v, the value just read.
func (c *checker) rewrite(v, text []byte) { c.replace(c.offset()-len(v), c.offset(), text) }

// faultf records a fault in the value just read.
func (c *checker) faultf(format string, args ...any) { c.faultAt("", fmt.Sprintf(format, args...)) }

func (c *checker) faultAt(below, message string) {
	if c.faults == nil {
		c.faults = new(Violations)
	}
	path := pathOf(slices.Collect(c.dec.StackPointer().Tokens()))
	c.faults.add(joinPath(path, below), message)
	c.done = c.done || c.faults.More
}

// mismatch records that v is not what was wanted.
func (c *checker) mismatch(want string, v []byte) {
	switch {
	case v[0] == '{' || v[0] == '[':
		c.faultf("expected %s, got an %v", want, kindOf(v[0]))
	case c.quiet && v[0] != 'n':
		c.faultf("expected %s", want)
	default:
		c.faultf("expected %s, got %s", want, clip(string(v[:min(len(v), maxEcho+4)]), maxEcho))
	}
}

func (c *checker) broken(err error) {
	if !c.done {
		c.faultf("not valid JSON: %v", err)
		c.done = true
	}
}

func (c *checker) token() {
	if _, err := c.dec.ReadToken(); err != nil {
		c.broken(err)
	}
}

func (c *checker) value(n *node) {
	nullable := n.nullable
	for n.ref != nil {
		n = n.ref
		nullable = nullable || n.nullable
	}
	if !n.opaque && n.kinds.admits(kindObject|kindArray) {
		switch k := c.dec.PeekKind(); {
		case k == '{' && n.kinds.admits(kindObject):
			c.object(n)
			return
		case k == '[' && n.kinds.admits(kindArray):
			c.array(n)
			return
		}
	}
	v, err := c.dec.ReadValue()
	if err != nil {
		c.broken(err)
		return
	}
	switch k := kindOf(v[0]); {
	case n.opaque, k == kindNull && nullable:
	case !n.kinds.admits(k):
		if k != kindString || !c.coerce || !c.unpack(n, v) {
			c.mismatch(n.expected(), v)
		}
	case k == kindString:
		if n.textual {
			c.text(n, v)
		}
	case k&kindNumber != 0:
		c.number(n, v)
	case k == kindBoolean && n.enumSet != nil && !n.enumSet[string(v)]:
		c.mismatch(n.expected(), v)
	}
}

// unpack reads the string v as the JSON that it holds, and reports whether that
// is a value of n's type.
func (c *checker) unpack(n *node, v []byte) bool {
	inner := bytes.Trim(c.unquote(v), whitespace)
	if len(inner) == 0 || inner[0] == 'n' || !n.kinds.admits(kindOf(inner[0])) {
		return false
	}
	if kindOf(inner[0])&(kindArray|kindObject) == 0 {
		if !jsontext.Value(inner).IsValid() {
			return false
		}
	} else {
		if c.packing >= maxPacking {
			return false
		}
		var err error
		if inner, err = compact(inner, maxDepth-c.depth-c.dec.StackDepth()); err != nil {
			c.faultf("expected %s, got a string that is not valid JSON, repeats a name or nests deeper than %d", n.expected(), maxDepth)
			return true
		}
	}
	if inner, ok := c.nested(n, inner); ok {
		c.rewrite(v, inner)
	}
	return true
}

// nested checks a document that was inside the string just read.
func (c *checker) nested(n *node, data []byte) ([]byte, bool) {
	m := c.mode
	m.depth += c.dec.StackDepth()
	m.packing++
	data, v := check(n, data, m)
	if v == nil {
		return data, true
	}
	for _, f := range v.Faults {
		c.faultAt(f.Path, f.Message)
	}
	if v.More {
		c.faults.More, c.done = true, true
	}
	return nil, false
}

func (c *checker) object(n *node) {
	c.token()
	var (
		few     [2]uint64
		seen    = few[:]
		decoded map[any]bool
		next    int // members mostly come in the schema's order
		wanted  int
		kept    bool
		dropped bool
	)
	if len(n.fields) > 64*len(few) {
		seen = make([]uint64, len(n.fields)/64+1)
	}
	for !c.done && c.dec.PeekKind() != '}' {
		before := c.offset()
		name, err := c.dec.ReadValue()
		if err != nil {
			c.broken(err)
			return
		}
		var f *field
		if next < len(n.fields) && n.fields[next].quoted == string(name) {
			f = n.fields[next]
		} else if n.byName != nil {
			f = n.byName[string(c.unquote(name))]
		}
		if f != nil {
			next = f.index + 1
			if f.dropNull && c.dec.PeekKind() == 'n' {
				c.token()
				c.replace(before, c.offset(), nil)
				dropped = true
				continue
			}
		}
		if dropped && !kept {
			c.replace(before, c.offset()-len(name), nil) // the comma
		}
		kept = true
		switch {
		case f != nil:
			if f.wanted() {
				wanted++
				seen[f.index/64] |= 1 << (f.index % 64)
			}
			c.value(f.node)
		case n.others == nil:
			c.unknown(n, name)
			c.value(anything)
		default:
			if n.keys != nil {
				decoded = c.key(n.keys, name, decoded)
			}
			c.value(n.others)
		}
	}
	if c.done {
		return
	}
	c.token()
	if wanted != n.wanted {
		c.absent(n, seen, kept)
	}
}

// absent reports or fills in the fields that the object just read lacks.
func (c *checker) absent(n *node, seen []uint64, comma bool) {
	end := c.offset() - 1
	for i, f := range n.fields {
		switch {
		case c.done:
			return
		case seen[i/64]&(1<<(i%64)) != 0:
		case f.required:
			c.faultAt(pathOf([]string{f.name}), "missing; expected "+f.node.expected())
		case f.fill != nil:
			text := c.scratch[:0]
			if comma {
				text = append(text, ',')
			}
			c.scratch = append(append(append(text, f.quoted...), ':'), f.fill...)
			c.replace(end, end, c.scratch)
			comma = true
		}
	}
}

func (c *checker) unknown(n *node, name []byte) {
	if near := Nearest(string(c.unquote(name)), maps.Keys(n.byName)); near != "" {
		c.faultf("unknown name; did you mean %q?", near)
		return
	}
	known := make([]jsontext.Value, len(n.fields))
	for i, f := range n.fields {
		known[i] = jsontext.Value(f.quoted)
	}
	c.faultf("unknown name; the valid names are %s", array(known))
}

func (c *checker) array(n *node) {
	c.token()
	start := c.offset() - 1
	edited := len(c.out) + start - c.copied
	count := 0
	for ; !c.done && c.dec.PeekKind() != ']'; count++ {
		if count < len(n.prefix) {
			c.value(n.prefix[count])
		} else {
			c.value(n.items)
		}
	}
	if c.done {
		return
	}
	c.token()
	c.size(n.count, count, "items")
	if n.unique && count > 1 {
		// Items are compared as the handler will get them: after their edits.
		list := c.data[start:c.offset()]
		if c.copied > start {
			c.replace(c.offset(), c.offset(), nil)
			list = c.out[edited:]
		}
		c.distinct(n.items, list)
	}
}

func (c *checker) size(s span, got int, unit string) {
	if got < s.min {
		c.faultf("expected at least %d %s, got %d", s.min, unit, got)
	} else if s.capped && got > s.max {
		c.faultf("expected at most %d %s, got %d", s.max, unit, got)
	}
}

func (c *checker) distinct(item *node, list []byte) {
	options := []jsontext.Options{
		jsontext.ReorderRawObjects(true),
		jsontext.CanonicalizeRawFloats(true),
		jsontext.CanonicalizeRawInts(item.kinds == kindNumber && item.bits != 0),
	}
	first := map[string]int{}
	var key []byte
	for i, v := range elements(list) {
		key, _ = jsontext.AppendFormat(key[:0], v, options...) // v has just been read
		if j, ok := first[string(key)]; ok {
			c.faultf("expected unique items, but items %d and %d are equal", j, i)
			return
		}
		first[string(key)] = i
	}
}
