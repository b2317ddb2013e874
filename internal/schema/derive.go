package schema

import (
	stdencoding "encoding"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
	numberType   = reflect.TypeFor[stdjson.Number]()

	jsonEncoders = []reflect.Type{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.MarshalerTo]()}
	jsonDecoders = []reflect.Type{reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[json.UnmarshalerFrom]()}
	textEncoders = []reflect.Type{reflect.TypeFor[stdencoding.TextMarshaler](), reflect.TypeFor[stdencoding.TextAppender]()}
	textDecoders = []reflect.Type{reflect.TypeFor[stdencoding.TextUnmarshaler]()}
)

func implements(t reflect.Type, interfaces []reflect.Type) bool {
	return slices.ContainsFunc(interfaces, reflect.PointerTo(t).Implements)
}

var descriptions sync.Map // reflect.Type to map[string]string

// Describe gives the fields of the struct t, by their Go names, the
// descriptions that they have where there is no doc tag. Call it before
// deriving any schema that holds t.
func Describe(t reflect.Type, docs map[string]string) { descriptions.Store(t, docs) }

// A deriver turns one Go type into nodes.
type deriver struct {
	output     bool
	json, text []reflect.Type // the methods that count in this direction
	defs       []*node
	defined    map[reflect.Type]*node
	defaults   []pendingDefault
	needsCheck bool
}

func derive(t reflect.Type, output bool) (*Schema, error) {
	if t == nil {
		return nil, errors.New("no type")
	}
	d := &deriver{output: output, json: jsonDecoders, text: textDecoders, defined: map[reflect.Type]*node{}}
	if output {
		d.json, d.text = jsonEncoders, textEncoders
	}
	root, err := d.node(t)
	if err != nil {
		return nil, err
	}
	root = root.target()
	if err := settleDefaults(d.defaults); err != nil {
		return nil, err
	}
	s, err := newSchema(publish(root, d.defs), root)
	if err != nil {
		return nil, err
	}
	s.output = output
	s.needsCheck = !output || d.needsCheck || t.Kind() == reflect.Pointer && !root.opaque
	s.graph = sync.OnceValues(func() (*graph, error) { return newGraph(s.raw) })
	return s, nil
}

// indirect follows pointers. It returns a pointer only for a type such as
// "type P *P".
func indirect(t reflect.Type) reflect.Type {
	for i := 0; t.Kind() == reflect.Pointer && i < maxDepth; i++ {
		t = t.Elem()
	}
	return t
}

// custom reports whether t's own methods decide its JSON.
func (d *deriver) custom(t reflect.Type) bool { return implements(t, d.json) || implements(t, d.text) }

// node returns a new node for t, which the caller may constrain.
func (d *deriver) node(t reflect.Type) (*node, error) {
	t = indirect(t)
	if def := d.defined[t]; def != nil {
		return &node{ref: def}, nil
	}
	if t.Name() == "" || !d.reaches(t, t, map[reflect.Type]bool{}) {
		return d.body(t)
	}
	def := &node{name: d.defName(t)}
	d.defs, d.defined[t] = append(d.defs, def), def
	body, err := d.body(t)
	if err != nil {
		return nil, err
	}
	body.name = def.name
	*def = *body
	return &node{ref: def}, nil
}

// reaches reports whether a value of type from can hold one of type to. A cycle
// that has a struct in it is cut at the struct, so that lists stay inline.
func (d *deriver) reaches(from, to reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[from] || d.custom(from) {
		return false
	}
	seen[from] = true
	step := func(t reflect.Type) bool { return t == to || d.reaches(t, to, seen) }
	switch from.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return step(from.Elem())
	case reflect.Struct:
		return (to.Kind() == reflect.Struct || from.Name() == "") &&
			slices.ContainsFunc(wireFields(from), func(f wireField) bool { return step(f.Type) })
	default:
		return false
	}
}

var notInDefName = regexp.MustCompile(`\[.*|[^A-Za-z0-9_]`)

func (d *deriver) defName(t reflect.Type) string {
	base := notInDefName.ReplaceAllString(t.Name(), "_")
	name := base
	for i := 2; slices.ContainsFunc(d.defs, func(n *node) bool { return n.name == name }); i++ {
		name = base + strconv.Itoa(i)
	}
	return name
}

func (d *deriver) body(t reflect.Type) (*node, error) {
	switch {
	case t == timeType:
		return &node{kinds: kindString, textual: !d.output, encoding: encodingTime}, nil
	case t == numberType, t == reflect.TypeFor[jsonv1.Number]():
		return &node{kinds: kindNumber}, nil
	case implements(t, d.json):
		return &node{opaque: true}, nil
	case implements(t, d.text):
		return &node{kinds: kindString}, nil
	}
	if n := scalar(t); n != nil {
		return n, nil
	}
	switch t.Kind() {
	case reflect.Interface:
		if d.output {
			return &node{opaque: true}, nil
		}
		if t.NumMethod() == 0 {
			// The checker looks inside for numbers that no float64 holds.
			n := new(node)
			n.items, n.others = n, n
			return n, nil
		}
	case reflect.Slice, reflect.Array:
		return d.list(t)
	case reflect.Map:
		return d.mapping(t)
	case reflect.Struct:
		return d.structure(t)
	default:
	}
	return nil, fmt.Errorf("%v has no JSON form", t)
}

func scalar(t reflect.Type) *node {
	switch v := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		return &node{kinds: kindBoolean}
	case t.Kind() == reflect.String:
		return &node{kinds: kindString}
	case v.CanInt(), v.CanUint():
		return &node{kinds: kindInteger, bits: t.Bits(), unsigned: v.CanUint()}
	case v.CanFloat():
		return &node{kinds: kindNumber, bits: t.Bits()}
	}
	return nil
}

func (d *deriver) element(t reflect.Type) (*node, error) {
	n, err := d.node(t)
	if err == nil {
		n.nullable = d.output && t.Kind() == reflect.Pointer
	}
	return n, err
}

func (d *deriver) list(t reflect.Type) (n *node, err error) {
	if t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 &&
		!implements(t.Elem(), jsonEncoders) && !implements(t.Elem(), textEncoders) {
		return &node{kinds: kindString, textual: !d.output, encoding: encodingBase64}, nil
	}
	n = &node{kinds: kindArray}
	if t.Kind() == reflect.Array {
		n.count = span{t.Len(), t.Len(), true}
	}
	n.items, err = d.element(t.Elem())
	return n, err
}

func (d *deriver) mapping(t reflect.Type) (n *node, err error) {
	n = &node{kinds: kindObject}
	switch key := scalar(t.Key()); {
	case d.custom(t.Key()), d.output && d.custom(indirect(t.Key())):
		if !d.output {
			n.keys = &mapKey{custom: t.Key()}
		}
	case key != nil && key.kinds == kindInteger:
		n.keys = &mapKey{integer: key}
	case key == nil || key.kinds != kindString:
		return nil, fmt.Errorf("%v has no JSON form: a key must be a string, an integer or a text marshaler", t)
	}
	n.others, err = d.element(t.Elem())
	return n, err
}

func (d *deriver) structure(t reflect.Type) (*node, error) {
	n := &node{kinds: kindObject}
	if d.output {
		n.others = anything
	}
	for _, w := range wireFields(t) {
		if err := d.member(n, w); err != nil {
			return nil, fmt.Errorf("field %s: %w", w.label(), err)
		}
	}
	return n, nil
}

func (d *deriver) member(parent *node, w wireField) (err error) {
	t := indirect(w.Type)
	switch {
	case w.has("format:"), w.has("case:ignore"):
		return errors.New("the json options format and case:ignore are not supported")
	case w.unsettable && !d.output:
		return errors.New("it is behind an embedded pointer to an unexported struct, which cannot be allocated")
	case w.rest && t.Kind() == reflect.Map:
		parent.others, err = d.element(t.Elem())
		return err
	case w.rest:
		parent.others = anything
		return nil
	}
	tags, err := parseTags(w.Tag)
	if err != nil {
		return err
	}
	n, err := d.node(t)
	if err == nil && n.ref != nil && t.Kind() != reflect.Struct {
		n, err = d.constrainable(n, t, tags)
	}
	if err != nil {
		return err
	}
	if err := d.constrain(n, t, tags); err != nil {
		return err
	}
	if w.quotable() && (!d.custom(t) || t == numberType) {
		n = &node{kinds: kindString, textual: true, pattern: n.spelling(), quoted: n}
	}

	pointer, omitted := w.Type.Kind() == reflect.Pointer, w.has("omitempty") || w.has("omitzero")
	f := &field{name: w.name, node: n, required: !pointer && !omitted && !w.viaPointer}
	if err := d.annotate(f, w, tags); err != nil {
		return err
	}
	f.dropNull = !f.required && (pointer || !d.output)
	if pointer && (!omitted || w.Type.Elem().Kind() == reflect.Pointer) {
		d.needsCheck = true
	}
	parent.addField(f)
	return nil
}

// constrainable unrolls a recursive list once when tags constrain this use of it.
func (d *deriver) constrainable(n *node, t reflect.Type, tags object) (*node, error) {
	if tags.get("minItems") == nil && tags.get("maxItems") == nil && tags.get("uniqueItems") == nil {
		return n, nil
	}
	return d.body(t)
}

// A pendingDefault is checked once every node that it may touch is complete.
type pendingDefault struct {
	*field
	source *wireField // nil in a hand-written schema
}

// settleDefaults makes defaults canonical. One default may take in another, so
// this repeats until none changes.
func settleDefaults(all []pendingDefault) error {
	for round, changed := 0, true; changed; round++ {
		changed = false
		for _, p := range all {
			fill, v := check(p.node, p.fill, mode{})
			grew := len(fill) != len(p.fill)
			var err error
			switch {
			case v != nil:
				err = v
			case grew && (round > len(all) || deeper(fill, maxDepth)):
				err = errors.New("it holds itself without end")
			case p.source != nil && p.node.quoted == nil:
				err = Unmarshal(fill, reflect.New(p.source.Type).Interface())
			}
			if err != nil {
				name := p.name
				if p.source != nil {
					name = p.source.label()
				}
				return fmt.Errorf("field %s: default %s: %w", name, clip(string(p.fill), maxEcho), err)
			}
			p.fill, changed = fill, changed || grew
		}
	}
	return nil
}
