package schema

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
)

// A description is what a program has said about a type, or the type about itself.
type description struct {
	schema       []byte
	enum         reflect.Value // a slice of the type's values
	union        *Union
	marshalers   *json.Marshalers
	unmarshalers *json.Unmarshalers
}

var (
	descriptions sync.Map // reflect.Type to *description
	fieldDocs    sync.Map // reflect.Type to map[string]string
)

// Describe gives the fields of the struct t, by their Go names, the
// descriptions that they have where there is no doc tag.
func Describe(t reflect.Type, docs map[string]string) {
	fieldDocs.Store(t, docs)
	forgetTypes()
}

// A Type describes T from outside. Each field is optional.
type Type[T any] struct {
	Enum      []T
	Schema    []byte
	Marshal   func(*T) ([]byte, error)
	Unmarshal func([]byte, *T) error
}

// DescribeType takes the place of what T's own methods say. A field that about
// leaves out keeps what an earlier call gave it.
func DescribeType[T any](about Type[T]) error {
	t := reflect.TypeFor[T]()
	if t.PkgPath() == "" || t.Kind() == reflect.Pointer || t.Kind() == reflect.Interface {
		return errors.New("only a type that a package declares can be described, and no pointer or interface")
	}
	d := *registered(t)
	if about.Schema != nil {
		d.schema = slices.Clone(about.Schema)
	}
	if about.Enum != nil {
		d.enum = reflect.ValueOf(slices.Clone(about.Enum))
	}
	if about.Marshal != nil {
		d.marshalers = json.MarshalFunc(about.Marshal)
	}
	if about.Unmarshal != nil {
		d.unmarshalers = json.UnmarshalFunc(about.Unmarshal)
	}
	register(t, &d)
	return nil
}

func register(t reflect.Type, d *description) {
	descriptions.Store(t, d)
	encode.Register(t, d.marshalers)
	forgetTypes()
}

// forgetTypes drops what was worked out before a type was described.
func forgetTypes() {
	derivedSchemas.Clear()
	adjustedSchemas.Clear()
	decodeOptions.Clear()
	resultDecoders.Clear()
	sizePlans.Clear()
}

var undescribed = new(description)

// registered returns what was said of t from outside.
func registered(t reflect.Type) *description {
	if d, ok := descriptions.Load(t); ok {
		return d.(*description)
	}
	return undescribed
}

// describe adds what the methods JSONSchema and Enum of t say to what was said of it.
func describe(t reflect.Type) description {
	d := *registered(t)
	if d.schema != nil || d.enum.IsValid() || t.Kind() == reflect.Interface {
		return d
	}
	if schema := callOwn(t, "JSONSchema", reflect.TypeFor[[]byte]()); schema.IsValid() {
		d.schema = schema.Bytes()
	}
	d.enum = callOwn(t, "Enum", reflect.SliceOf(t))
	return d
}

// callOwn calls a method of t's zero value, if it has one with that result, and
// returns the slice unless it is nil. A method that t has from a field which it
// embeds beside others describes only that field.
func callOwn(t reflect.Type, name string, result reflect.Type) reflect.Value {
	method := reflect.New(t).MethodByName(name)
	if !method.IsValid() || method.Type() != reflect.FuncOf(nil, []reflect.Type{result}, false) {
		return reflect.Value{}
	}
	var out reflect.Value
	if !succeeds(func() error { out = method.Call(nil)[0]; return nil }) || out.IsNil() {
		return reflect.Value{}
	}
	if t.Kind() != reflect.Struct || t.NumField() == 1 {
		return out
	}
	for f := range t.Fields() {
		if !f.Anonymous {
			continue
		}
		if embedded := callOwn(indirect(f.Type), name, result); embedded.IsValid() && reflect.DeepEqual(embedded.Interface(), out.Interface()) {
			return reflect.Value{}
		}
	}
	return out
}

// written returns the node of a type that has a hand-written schema.
func (d *deriver) written(t reflect.Type, raw []byte) (*node, error) {
	s, err := compileNow(raw)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", t, err)
	}
	if s.engine.graph.root.DraftVersion != 2020 {
		return nil, fmt.Errorf("%v: the schema of a type becomes part of another, so its dialect must be 2020-12", t)
	}
	plain, err := withPlainReferences(s.raw, s.engine.graph)
	if err != nil {
		return nil, fmt.Errorf("the schema of %v: %w", t, err)
	}
	d.needsCheck, d.usesEngine = true, true
	n := &node{written: s, name: d.defName(t)}
	refers := false
	n.published = parseObject(visit(plain, "", func(_ jsontext.Pointer, o *object) bool {
		o.remove("$schema")
		if pointer, ok := strings.CutPrefix(unquote(o.get("$ref")), "#"); ok {
			o.set("$ref", quote("#/$defs/"+n.name+pointer))
			refers = true
		}
		return true
	}))
	if !refers {
		return n, nil
	}
	d.defs = append(d.defs, n)
	d.defined[definition{t, d.ownCodec}] = n
	return &node{ref: n}, nil
}

// limitTo makes the values, a slice of a Go type, the enum of n.
func (d *deriver) limitTo(n *node, values reflect.Value) error {
	t := values.Type().Elem()
	var enum []jsontext.Value
	var found kinds
	for i := range values.Len() {
		data, err := encode.Marshal(values.Index(i).Addr().Interface())
		if err != nil {
			return fmt.Errorf("a value of %v: %w", t, err)
		}
		enum = append(enum, data)
		found |= kindOf(data[0])
	}
	switch {
	case found == 0 && d.output:
		return nil // clients cannot compile an empty enum
	case found == 0, found == kindString:
		n.kinds = kindString
	case found != kindInteger|kindNumber:
		return fmt.Errorf("the values of %v must all be strings, or all be numbers", t)
	case n.kinds != kindInteger:
		n.kinds = kindNumber
	}
	// A function that leaves a field unset has not broken its schema.
	if zero := encodeSample(reflect.New(t).Interface()); d.output && zero != "" {
		n.nullable = zero == "null"
		if kindOf(zero[0]) == found {
			enum = append(enum, jsontext.Value(zero))
		}
	}
	n.setEnum(withoutRepeatedValues(enum))
	n.opaque, n.lenient, n.textual = false, false, n.kinds == kindString
	d.needsCheck = true
	return nil
}

func withoutRepeatedValues(values []jsontext.Value) (distinct []jsontext.Value) {
	seen := map[string]bool{}
	for _, v := range values {
		if !seen[string(v)] {
			distinct = append(distinct, v)
		}
		seen[string(v)] = true
	}
	return distinct
}
