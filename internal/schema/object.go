package schema

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// An object is a JSON object that keeps its order. The helpers in this file
// take JSON that is known to be valid, and read any other kind as empty.
type object []member

type member struct {
	name  string
	value jsontext.Value
}

// compact makes a valid, compact copy of JSON that nobody has checked yet.
func compact(text []byte, depth int) (jsontext.Value, error) {
	if deeper(text, depth) {
		return nil, fmt.Errorf("nested deeper than %d", depth)
	}
	return jsontext.AppendFormat(nil, text, jsontext.AllowInvalidUTF8(true)) // half a character becomes U+FFFD
}

func deeper(v []byte, depth int) bool {
	if bytes.Count(v, []byte("{"))+bytes.Count(v, []byte("[")) <= depth {
		return false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(v), trusted...)
	for dec.StackDepth() <= depth {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

func parseObject(v jsontext.Value) (o object) {
	if v.Kind() != '{' {
		return nil
	}
	for i, item := range inside(v) {
		if i%2 == 0 {
			o = append(o, member{name: unquote(item)})
		} else {
			o[i/2].value = item
		}
	}
	return o
}

func elements(v jsontext.Value) iter.Seq2[int, jsontext.Value] {
	if v.Kind() != '[' {
		return slices.All([]jsontext.Value(nil))
	}
	return inside(v)
}

func items(v jsontext.Value) iter.Seq[jsontext.Value] {
	return func(yield func(jsontext.Value) bool) {
		for _, item := range elements(v) {
			if !yield(item) {
				return
			}
		}
	}
}

// inside yields an array's items, or an object's names and values in turn.
func inside(v jsontext.Value) iter.Seq2[int, jsontext.Value] {
	return func(yield func(int, jsontext.Value) bool) {
		dec := jsontext.NewDecoder(bytes.NewBuffer(v), trusted...)
		_, err := dec.ReadToken()
		for i := 0; err == nil && dec.PeekKind() != '}' && dec.PeekKind() != ']'; i++ {
			var item jsontext.Value
			if item, err = dec.ReadValue(); err == nil && !yield(i, item) {
				return
			}
		}
	}
}

func (o object) get(name string) jsontext.Value {
	for _, m := range o {
		if m.name == name {
			return m.value
		}
	}
	return nil
}

func (o object) hasAny(names ...string) bool {
	return slices.ContainsFunc(o, func(m member) bool { return slices.Contains(names, m.name) })
}

func (o *object) set(name string, v jsontext.Value) {
	if i := slices.IndexFunc(*o, func(m member) bool { return m.name == name }); i >= 0 {
		(*o)[i].value = v
	} else {
		*o = append(*o, member{name, v})
	}
}

func (o *object) remove(names ...string) {
	*o = slices.DeleteFunc(*o, func(m member) bool { return slices.Contains(names, m.name) })
}

func (o object) json() jsontext.Value {
	b := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(append(append(b, quote(m.name)...), ':'), m.value...)
	}
	return slices.Clip(append(b, '}'))
}

func array(items []jsontext.Value) jsontext.Value {
	b := []byte{'['}
	for i, item := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, item...)
	}
	return append(b, ']')
}

func stringArray(texts []string) jsontext.Value {
	items := make([]jsontext.Value, len(texts))
	for i, text := range texts {
		items[i] = quote(text)
	}
	return array(items)
}

// mapItems returns the array v with each item edited, and any other value as it is.
func mapItems(v jsontext.Value, edit func(jsontext.Value) jsontext.Value) jsontext.Value {
	if v.Kind() != '[' {
		return v
	}
	var edited []jsontext.Value
	for item := range items(v) {
		edited = append(edited, edit(item))
	}
	return array(edited)
}

func quote(s string) jsontext.Value {
	b, _ := jsontext.AppendQuote(nil, s) // invalid UTF-8 is replaced
	return b
}

// unquote returns the content of a string, and "" for any other value.
func unquote(v jsontext.Value) string {
	if v.Kind() != '"' {
		return ""
	}
	b, _ := jsontext.AppendUnquote(nil, v)
	return string(b)
}

func integer(i int) jsontext.Value { return jsontext.Value(strconv.Itoa(i)) }

// A visitor may change the keywords of the subschema at a place. It returns
// false to leave that subschema's own subschemas alone.
type visitor func(at jsontext.Pointer, keywords *object) bool

// visit walks the schema v, outside in, and returns it with fn's changes.
// Unknown keywords may hold subschemas too, since a $ref can point anywhere.
func visit(v jsontext.Value, at jsontext.Pointer, fn visitor) jsontext.Value {
	if v.Kind() == '[' {
		var items []jsontext.Value
		for i, item := range elements(v) {
			items = append(items, visit(item, at.AppendToken(strconv.Itoa(i)), fn))
		}
		return array(items)
	}
	if v.Kind() != '{' {
		return v
	}
	o := parseObject(v)
	if !fn(at, &o) {
		return o.json()
	}
	for i, m := range o {
		switch m.name {
		case "const", "enum", "default", "examples", "example", "dependentRequired":
		case "properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas":
			named := parseObject(m.value)
			for j, sub := range named {
				named[j].value = visit(sub.value, at.AppendToken(m.name).AppendToken(sub.name), fn)
			}
			if named != nil {
				o[i].value = named.json()
			}
		default:
			o[i].value = visit(m.value, at.AppendToken(m.name), fn)
		}
	}
	return o.json()
}
