package schema

import (
	"cmp"
	stdencoding "encoding"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/mcpipe/mcpipe/internal/encode"
)

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
	urlType      = reflect.TypeFor[url.URL]()
	numberType   = reflect.TypeFor[stdjson.Number]()

	jsonEncoders = []reflect.Type{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.MarshalerTo]()}
	jsonDecoders = []reflect.Type{reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[json.UnmarshalerFrom]()}
	textEncoders = []reflect.Type{reflect.TypeFor[stdencoding.TextMarshaler](), reflect.TypeFor[stdencoding.TextAppender]()}
	textDecoders = []reflect.Type{reflect.TypeFor[stdencoding.TextUnmarshaler]()}
)

func implements(t reflect.Type, interfaces []reflect.Type) bool {
	return slices.ContainsFunc(interfaces, reflect.PointerTo(t).Implements)
}

// Input returns the schema of the JSON that decodes into t.
func Input(t reflect.Type) (*Schema, error) { return derived(t, false) }

// Output returns the schema of the JSON that encode.Marshal makes of t, once it has
// been through [Schema.Check] where [Schema.NeedsCheck] asks for that.
func Output(t reflect.Type) (*Schema, error) { return derived(t, true) }

type direction struct {
	t      reflect.Type
	output bool
}

var derivedSchemas sync.Map // direction to *Schema

func derived(t reflect.Type, output bool) (*Schema, error) {
	key := direction{t, output}
	s, ok := derivedSchemas.Load(key)
	if !ok {
		fresh, err := newDeriver(output).schema(t)
		if err != nil {
			return nil, fmt.Errorf("schema of %v: %w", t, err)
		}
		s, _ = derivedSchemas.LoadOrStore(key, fresh)
	}
	return s.(*Schema), nil
}

// A deriver turns one Go type into nodes.
type deriver struct {
	output     bool
	json, text []reflect.Type // the methods that count in this direction

	// ownCodec is set inside a type that decodes itself, where our ways with
	// durations, URLs, the types of database/sql and unions do not apply.
	ownCodec bool
	path     []string // of the property in hand

	adjustments map[string]object // by path
	paths       map[string]bool   // of all properties

	defs       []*node
	defined    map[definition]*node
	fields     []*field
	defaults   []pendingDefault
	needsCheck bool
	usesEngine bool
}

// A definition is a type as it is read by us, or by the codec of a type around it.
type definition struct {
	t        reflect.Type
	ownCodec bool
}

func newDeriver(output bool) *deriver {
	d := &deriver{output: output, json: jsonDecoders, text: textDecoders, defined: map[definition]*node{}, paths: map[string]bool{}}
	if output {
		d.json, d.text = jsonEncoders, textEncoders
	}
	return d
}

func (d *deriver) schema(t reflect.Type) (*Schema, error) {
	if t == nil {
		return nil, errors.New("no type")
	}
	if raw := describe(indirect(t)).schema; raw != nil {
		return compileNow(raw)
	}
	root, err := d.root(t)
	if err != nil {
		return nil, err
	}
	if err := settleDefaults(d.defaults); err != nil {
		return nil, err
	}
	settleBlanks(d.fields)
	s, err := newSchema(publisher{d.output}.document(root, d.defs), root)
	if err != nil {
		return nil, err
	}
	s.setDerivedRoot(root)
	s.output, s.usesEngine = d.output, d.usesEngine
	s.needsCheck = !d.output || d.needsCheck || t.Kind() == reflect.Pointer && !root.opaque
	return s, nil
}

func (d *deriver) root(t reflect.Type) (*node, error) {
	n, err := d.node(t)
	if err != nil {
		return nil, err
	}
	n = n.target()
	if n.guessed && n.kinds == 0 { // arguments are an object, whatever else the type may take
		n, err = d.ownObject(indirect(t))
	}
	if err == nil && n.lenient {
		strict := *n
		strict.lenient = false
		return &strict, nil
	}
	return n, err
}

func (s *Schema) setDerivedRoot(root *node) {
	s.root = root
	s.graph = sync.OnceValues(func() (*graph, error) { return newGraph(s.raw) })
	for i, listed := range s.fields { // the JSON has an enum of numbers as ranges
		f := root.byName[listed.Name]
		if f == nil || listed.Enum != nil {
			continue
		}
		if n := cmp.Or(f.node.items, f.node); n.enum != nil {
			s.fields[i].Enum = texts(array(n.enum))
		}
	}
}

// indirect follows pointers. It returns a pointer only for a type such as
// "type P *P".
func indirect(t reflect.Type) reflect.Type {
	for i := 0; t.Kind() == reflect.Pointer && i < maxDepth; i++ {
		t = t.Elem()
	}
	return t
}

// hasCodec reports whether code that was written for t decides its JSON.
func (d *deriver) hasCodec(t reflect.Type) bool {
	if d.output {
		return implements(t, jsonEncoders) || registered(t).marshalers != nil && !IsUnion(t)
	}
	return decodesItself(t)
}

func decodesItself(t reflect.Type) bool {
	about := registered(t)
	return implements(t, jsonDecoders) || about.unmarshalers != nil && about.union == nil
}

// custom reports whether t's JSON is other than its kind says.
func (d *deriver) custom(t reflect.Type) bool { return d.hasCodec(t) || implements(t, d.text) }

// isNullable reports whether t is a handlers.Nullable, a package that imports this one.
func isNullable(t reflect.Type) bool {
	return strings.HasSuffix(t.PkgPath(), "/mcpipe/handlers") && strings.HasPrefix(t.Name(), "Nullable[")
}

// wrappedType returns the T of a type that is a T or null on the wire, or nil.
func wrappedType(t reflect.Type) reflect.Type {
	if isNullable(t) || encode.IsSQLNull(t) {
		return t.Field(0).Type
	}
	return nil
}

// valueType follows pointers, and the types that add null to another.
func (d *deriver) valueType(t reflect.Type) reflect.Type {
	t = indirect(t)
	if inner := wrappedType(t); inner != nil && (!d.ownCodec || isNullable(t)) {
		return d.valueType(inner)
	}
	return t
}

// node returns a new node for t, which the caller may constrain.
func (d *deriver) node(t reflect.Type) (*node, error) {
	n, err := d.valueNode(d.valueType(t))
	if err == nil && d.valueType(t) != indirect(t) {
		n.nullable, n.keepsNull, n.showsNull = true, true, true
	}
	return n, err
}

func (d *deriver) valueNode(t reflect.Type) (*node, error) {
	if def := d.defined[definition{t, d.ownCodec}]; def != nil {
		return &node{ref: def}, nil
	}
	about := describe(t)
	if about.schema != nil {
		return d.written(t, about.schema)
	}
	if t.Name() == "" || !d.reaches(t, t, map[reflect.Type]bool{}) {
		n, err := d.body(t)
		if err == nil && about.enum.IsValid() {
			err = d.limitTo(n, about.enum)
		}
		return n, err
	}
	def := &node{name: d.defName(t), opaque: true}
	d.defs = append(d.defs, def)
	d.defined[definition{t, d.ownCodec}] = def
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
	if seen[from] {
		return false
	}
	seen[from] = true
	step := func(t reflect.Type) bool { return t == to || d.reaches(t, to, seen) }
	if inner := wrappedType(from); inner != nil {
		return step(inner)
	}
	if u := registered(from).union; u != nil {
		return slices.ContainsFunc(u.names, func(name string) bool { return step(u.branches[name]) })
	}
	switch from.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return !d.custom(from) && step(from.Elem())
	case reflect.Struct:
		showsFields := !d.custom(from) || !d.output && d.hasCodec(from)
		cutsHere := to.Kind() != reflect.Struct && to.Kind() != reflect.Interface && from.Name() != ""
		return showsFields && !cutsHere && slices.ContainsFunc(wireFields(from), func(f wireField) bool { return step(f.Type) })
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
	case d.hasCodec(t) && d.output:
		return d.ownEncoder(t), nil
	case d.hasCodec(t):
		return d.ownDecoder(t)
	case t == urlType && !d.ownCodec:
		return &node{kinds: kindString, textual: !d.output, encoding: encodingURL, parsed: true}, nil
	case t == durationType && !d.output && !d.ownCodec:
		return &node{kinds: kindString, textual: true, encoding: encodingDuration}, nil
	case implements(t, d.text):
		return d.stringNode(t), nil
	case IsUnion(t) && !d.ownCodec:
		return d.union(registered(t).union)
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
			return &node{items: n, others: n}, nil
		}
		if !d.ownCodec {
			return nil, fmt.Errorf("%v has no JSON form; if it stands for one of several structs, name them with handlers.DescribeUnion", t)
		}
	case reflect.Slice, reflect.Array:
		return d.list(t)
	case reflect.Map:
		return d.mapping(t)
	case reflect.Struct:
		return d.structure(t)
	default:
	}
	if d.ownCodec {
		return &node{opaque: true}, nil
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
	if err != nil {
		return nil, err
	}
	// Other programs write a nil slice or map as null, though a result never does.
	container := (t.Kind() == reflect.Slice || t.Kind() == reflect.Map) && !d.custom(t)
	n.nullable = n.nullable || d.canBeNil(t) || container && !d.output
	return n, nil
}

// canBeNil reports whether t is a pointer, or in a result a union.
func (d *deriver) canBeNil(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer || d.output && IsUnion(t)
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
	case !d.output && describe(t.Key()).enum.IsValid() && (d.custom(t.Key()) || t.Key().Kind() == reflect.String):
		n.keys = new(mapKey)
		if n.keys.enum, err = d.node(t.Key()); err != nil {
			return nil, err
		}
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
