package schema

import (
	"bytes"
	"fmt"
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

// A mode holds what the checks of a document and of those inside it share.
type mode struct {
	coerce   bool
	output   bool
	quiet    bool // the schema has secrets, so faults repeat no value
	limited  bool // the memory of a tree is bounded
	memory   Memory
	ignore   []string
	declared map[string]bool // the names that are kept although ignore has them
	budget   *budget
	depth    int // of the value that this document came out of
	packing  int
}

// A checker makes one pass over a document's tokens. It copies nothing until
// the first edit.
type checker struct {
	mode
	dec       reader
	data      []byte
	out       []byte // the edited form of data[:copied]
	copied    int
	scratch   []byte
	branch    *node // of the innermost union that the next value is in
	lookahead int   // bytes that were read in search of the keys of unions
	faults    *Violations
	done      bool
}

var checkers = sync.Pool{New: func() any { return new(checker) }}

func check(n *node, data []byte, m mode) ([]byte, *Violations) {
	c := checkers.Get().(*checker)
	c.mode, c.data = m, data
	c.dec.open(data)
	c.value(n)
	faults := c.faults
	if c.out != nil && faults == nil {
		data = append(c.out, data[c.copied:]...)
	}
	c.release()
	return data, faults
}

func (c *checker) release() {
	// A pooled checker must not keep a large document alive.
	c.data, c.out, c.faults, c.memory = nil, nil, nil, nil
	c.copied, c.lookahead, c.done = 0, 0, false
	c.dec.open(nil)
	if cap(c.scratch) > 4<<10 {
		c.scratch = nil
	}
	checkers.Put(c)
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

// fault records a fault in the value just read.
func (c *checker) fault(message string) { c.faultAt("", message) }

func (c *checker) faultf(format string, args ...any) { c.fault(fmt.Sprintf(format, args...)) }

func (c *checker) faultAt(below, message string) {
	if c.faults == nil {
		c.faults = new(Violations)
	}
	if c.branch != nil {
		message += " (" + c.branch.condition() + ")"
	}
	path := pathOf(slices.Collect(c.dec.StackPointer().Tokens()))
	c.faults.add(joinPath(path, below), message)
	c.done = c.done || c.faults.More
}

// mismatch records that v is not what was wanted.
func (c *checker) mismatch(want string, v []byte) { c.fault(mismatch(want, v, c.quiet)) }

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
	if !n.opaque && n.written == nil && n.kinds.admits(kindObject|kindArray) {
		switch k := c.dec.PeekKind(); {
		case k == '{' && n.branches != nil:
			c.union(n)
			return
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
	case k == kindNull && nullable:
	case k == kindNull && n.refusesNull:
		c.mismatch(n.expected(), v)
	case n.written != nil:
		c.written(n.written, v)
	case n.opaque:
	case !n.kinds.admits(k):
		if !n.lenient && !c.convert(n, v) {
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

// written checks v, the value just read, against the schema that its type has.
func (c *checker) written(s *Schema, v []byte) {
	m := c.inner()
	checked, faults := check(s.root, v, m)
	if faults == nil && m.limited {
		var reserved int
		reserved, faults = s.reserveDecoded(checked, nil, m.memory, sizeLimit(c.data))
		defer m.memory.Free(reserved)
	}
	if faults == nil {
		faults = s.engine.validate(checked, m)
	}
	if c.adopt(faults) && !bytes.Equal(checked, v) {
		c.rewrite(v, checked)
	}
}

// inner returns the mode for a document that is inside the value just read.
func (c *checker) inner() mode {
	m := c.mode
	m.depth += c.dec.StackDepth()
	return m
}

// adopt records the faults of such a document, and reports whether it has none.
func (c *checker) adopt(inner *Violations) bool {
	if inner == nil {
		return true
	}
	if inner.noRoom != nil {
		c.faults, c.done = inner, true
		return false
	}
	for _, f := range inner.Faults {
		c.faultAt(f.Path, f.Message)
	}
	if inner.More {
		c.faults.More, c.done = true, true
	}
	return false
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
		c.fault(tooFew(s.min, got, unit))
	} else if s.capped && got > s.max {
		c.fault(tooMany(s.max, got, unit))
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
			c.fault(repeated(j, i))
			return
		}
		first[string(key)] = i
	}
}
