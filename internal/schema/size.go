package schema

import (
	"reflect"
	"sync"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/encode"
)

// Decoding can multiply a document's size: the three bytes of "{}," become a
// whole struct. This file estimates the memory, without allocating it.
const (
	// MaxDecodedSize bounds the memory that the arguments of one call may take once
	// they are decoded. Arguments over 16 MiB may take 16 times their length.
	MaxDecodedSize = 256 << 20

	smallSize   = 64 << 10 // up to here, a loose bound is close enough
	sliceGrowth = 3        // the old and the new array are both held while a slice grows
	mapGrowth   = 3        // a table may be under half full, and is copied when it grows
	mapGroup    = 8        // the slots that the first entry allocates
	mapHeader   = 64
	boxed       = 32 // a value that an interface points to, or the rounding of an allocation
	uniqueCost  = 24 // for each byte, to look for repeated items
)

var anyType = reflect.TypeFor[any]()

func sizeLimit(data []byte) int { return max(MaxDecodedSize, 16*len(data)) }

// sizeOf estimates from above the memory of data, which is in canonical form, as a t.
// It reads data only if the bound from a count of its values is not good enough,
// and it stops reading once it is past limit.
func sizeOf(data []byte, t reflect.Type, goodEnough func(bound int) bool, limit int) int {
	plan := sizePlanFor(t)
	// A member of a map takes twice mostPerValue, and its strings a little more than their length.
	bound := plan.root.inline + 2*plan.mostValues(data)*plan.mostPerValue + 2*len(data)
	if bound <= smallSize || bound <= limit && goodEnough(bound) {
		return bound
	}
	w := weigher{dec: newReader(data), total: plan.root.inline, limit: limit}
	defer w.dec.release()
	w.value(plan.root)
	return w.total
}

// mostValues returns a number that the values which data decodes to do not exceed.
func (p *sizePlan) mostValues(data []byte) int {
	if p.flat {
		return 1 + len(p.root.fields)
	}
	return 1 + decode.MostValues(data)
}

// A layout says what a JSON value allocates when it is decoded into one Go type.
type layout struct {
	inline   int // the size of the type itself, which its container pays for
	own      int // behind pointers, and for the header of a map
	raw      bool
	item     *layout
	fields   map[string]*layout
	others   *layout // the values of a map
	entry    int     // a key and a value of a map
	key      string  // of a union
	branches map[string]*layout
}

var anyLayout = func() *layout {
	l := &layout{inline: 16, own: boxed, entry: 32}
	l.item, l.others = l, l
	return l
}()

type sizePlan struct {
	root         *layout
	mostPerValue int
	flat         bool // the type is a struct whose fields hold no further values
	layouts      map[reflect.Type]*layout
}

var sizePlans sync.Map // reflect.Type to *sizePlan

func sizePlanFor(t reflect.Type) *sizePlan {
	if plan, ok := sizePlans.Load(t); ok {
		return plan.(*sizePlan)
	}
	plan := &sizePlan{layouts: map[reflect.Type]*layout{}}
	plan.root = plan.layout(t)
	for _, l := range plan.layouts {
		// Any value may be an item, or a member that opens a map. The key and the
		// colon of a member pay for the second half of that.
		most := sliceGrowth*l.inline + l.own + boxed + (mapHeader+(mapGroup+mapGrowth)*l.entry)/2
		plan.mostPerValue = max(plan.mostPerValue, most)
	}
	plan.flat = !plan.root.grows()
	for _, field := range plan.root.fields {
		plan.flat = plan.flat && field.fields == nil && !field.grows()
	}
	sizePlans.Store(t, plan)
	return plan
}

// grows reports whether the type holds values other than the fields of a struct.
func (l *layout) grows() bool { return l.item != nil || l.others != nil || l.branches != nil }

func (p *sizePlan) layout(t reflect.Type) *layout {
	if l := p.layouts[t]; l != nil {
		return l
	}
	l := &layout{inline: int(t.Size())}
	p.layouts[t] = l
	for range maxDepth {
		if inner := wrappedType(t); inner != nil {
			t = inner
		} else if t.Kind() == reflect.Pointer {
			t = t.Elem()
			l.own += int(t.Size()) + int(t.Size())/4
		}
	}
	switch kind := t.Kind(); {
	case registered(t).union != nil:
		p.addBranches(l, registered(t).union)
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		l.raw = true
	case kind == reflect.Slice, kind == reflect.Array:
		l.item = p.layout(t.Elem())
	case kind == reflect.Map:
		p.addMap(l, t)
	case kind == reflect.Struct:
		p.addFields(l, t)
	case kind == reflect.Interface:
		p.addAny(l)
	}
	if decodesItself(t) && !l.raw {
		p.addAny(l) // the nearest guess at what its own code makes of the rest
	}
	return l
}

func (p *sizePlan) addAny(l *layout) {
	p.layouts[nil] = anyLayout
	l.own += anyLayout.own
	if l.item == nil {
		l.item = anyLayout
	}
	if l.others == nil {
		l.others, l.entry = anyLayout, anyLayout.entry
	}
}

func (p *sizePlan) addMap(l *layout, t reflect.Type) {
	l.others, l.entry = p.layout(t.Elem()), int(t.Key().Size()+t.Elem().Size())
}

func (p *sizePlan) addFields(l *layout, t reflect.Type) {
	l.fields = map[string]*layout{}
	for _, w := range wireFields(t) {
		switch {
		case !w.rest:
			l.fields[w.name] = p.layout(w.Type)
		case indirect(w.Type).Kind() == reflect.Map:
			p.addMap(l, indirect(w.Type))
		}
		if w.viaPointer {
			l.own += int(w.Type.Size())
		}
	}
}

func (p *sizePlan) addBranches(l *layout, u *Union) {
	l.key, l.branches = u.key, map[string]*layout{}
	for name, t := range u.branches {
		// A struct is decoded, and then copied into the interface.
		l.branches[name] = p.layout(reflect.PointerTo(t))
	}
}

// A weigher adds up the memory of a document, which is valid JSON.
type weigher struct {
	dec          *reader
	total, limit int
	failed       bool
}

func (w *weigher) more(end byte) bool {
	return !w.failed && w.total <= w.limit && byte(w.dec.PeekKind()) != end
}

func (w *weigher) read() []byte {
	v, err := w.dec.ReadValue()
	w.failed = w.failed || err != nil
	return v
}

func (w *weigher) token() {
	_, err := w.dec.ReadToken()
	w.failed = w.failed || err != nil
}

// value reads a value. With no layout, it is one that the decoder skips.
func (w *weigher) value(l *layout) {
	kind := w.dec.PeekKind()
	if l == nil || kind == 'n' {
		w.read()
		return
	}
	w.total += l.own
	switch {
	case kind == '{' && l.branches != nil:
		name, scanned := findMember(upcoming(&w.dec.Decoder), l.key)
		w.total += scanned // this bounds the time that decoding spends on the same search
		w.value(l.branches[unquote(name)])
	case kind == '{' && !l.raw:
		w.object(l)
	case kind == '[' && l.item != nil:
		w.token()
		for w.more(']') {
			w.total += sliceGrowth * l.item.inline
			w.value(l.item)
		}
		w.token()
	case kind == '"' || l.raw:
		w.total += textSize(w.read())
	default:
		w.read()
	}
}

func (w *weigher) object(l *layout) {
	w.token()
	if l.fields == nil {
		w.total += mapHeader
	}
	for entries := 0; w.more('}'); {
		name := w.read()
		if f := l.fields[string(encode.UnquoteBytes(name))]; f != nil || l.others == nil {
			w.value(f)
			continue
		}
		entries++
		switch {
		case entries == 1:
			w.total += mapGroup * (l.entry + 4)
		case entries == mapGroup+1:
			w.total += mapGrowth * entries * l.entry
		case entries > mapGroup:
			w.total += mapGrowth * l.entry
		}
		w.total += textSize(name)
		w.value(l.others)
	}
	w.token()
}

// textSize allows for the allocator's rounding.
func textSize(v []byte) int { return len(v) + len(v)/4 + 8 }

// TreeSize estimates from above the memory of data once decoded into an any, up to [MaxDecodedSize].
func TreeSize(data []byte, memory Memory) int {
	return min(sizeOf(data, anyType, memory.IsSpare, MaxDecodedSize), MaxDecodedSize)
}
