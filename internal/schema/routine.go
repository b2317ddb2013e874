package schema

import (
	"bytes"
	"regexp/syntax"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Compiling a schema takes about a hundred times as long as reading it, and most
// tools of a long list are never called. This file recognises, in one pass, the
// routine schemas that are sure to compile, so that they can be compiled on first use.
// Any other is compiled at once, which is also how every mistake is reported.

// deferIfRoutine returns nil unless raw, which is valid and compact, is a routine schema.
func deferIfRoutine(raw jsontext.Value) *Schema {
	r := routineReader{dec: newReader(raw)}
	defer r.dec.release()
	if raw.Kind() != '{' || !r.schema() {
		return nil
	}
	return &Schema{raw: slices.Clip(raw), isObject: r.isObject, needsCheck: true, deferred: sync.OnceValue(func() *Schema {
		s, err := compileRules(raw)
		if err != nil {
			panic("a routine schema does not compile: " + err.Error())
		}
		return s
	})}
}

// compiled returns s with its rules, which a routine schema lacks.
func (s *Schema) compiled() *Schema {
	if s.deferred == nil {
		return s
	}
	return s.deferred()
}

// Each method of a routineReader reads a value, and reports whether it is routine.
// After a false one, the decoder may be anywhere.
type routineReader struct {
	dec      *reader
	isObject bool
}

func (r *routineReader) schema() bool {
	if kind := r.dec.PeekKind(); kind == 't' || kind == 'f' {
		return isBoolean(r.next())
	}
	return r.each('{', func() bool { return r.keyword(r.next()) })
}

func (r *routineReader) keyword(name jsontext.Value) bool {
	atRoot := r.dec.StackDepth() == 1
	switch string(name) {
	case `"properties"`:
		return r.each('{', func() bool { return isString(r.next()) && r.schema() })
	case `"items"`, `"additionalProperties"`:
		return r.schema()
	case `"anyOf"`, `"oneOf"`, `"allOf"`:
		return !bytes.HasPrefix(upcoming(&r.dec.Decoder), emptyArray) && r.each('[', r.schema)
	case `"type"`:
		if r.dec.PeekKind() == '[' {
			return r.distinct(isTypeName) > 0
		}
		value := r.next()
		r.isObject = r.isObject || atRoot && string(value) == `"object"`
		return isTypeName(value)
	case `"required"`:
		return r.distinct(isString) >= 0
	case `"enum"`, `"examples"`:
		return r.distinct(func(v jsontext.Value) bool { return isString(v) || isCount(v) }) > 0
	case `"title"`, `"description"`, `"format"`:
		return isString(r.next())
	case `"uniqueItems"`, `"deprecated"`, `"readOnly"`:
		return isBoolean(r.next())
	case `"minLength"`, `"maxLength"`, `"minItems"`, `"maxItems"`:
		return isCount(r.next())
	case `"minimum"`, `"maximum"`, `"exclusiveMinimum"`, `"exclusiveMaximum"`:
		return isShortNumber(r.next())
	case `"default"`, `"const"`:
		value := r.next()
		return isString(value) || isBoolean(value) || isShortNumber(value) || value.Kind() == 'n'
	case `"pattern"`:
		return isLinearPattern(r.next())
	case `"$schema"`:
		dialect := string(r.next())
		return atRoot && (dialect == `"https://json-schema.org/draft/2020-12/schema"` || dialect == `"http://json-schema.org/draft-07/schema#"`)
	}
	return false
}

// next returns the next name or value as it is written.
func (r *routineReader) next() jsontext.Value {
	value, _ := r.dec.ReadValue() // the document is valid
	return value
}

// each reads an object or an array, calling element for each member or item.
func (r *routineReader) each(kind jsontext.Kind, element func() bool) bool {
	if opening, _ := r.dec.ReadToken(); opening.Kind() != kind {
		return false
	}
	for next := r.dec.PeekKind(); next != '}' && next != ']'; next = r.dec.PeekKind() {
		if !element() {
			return false
		}
	}
	_, err := r.dec.ReadToken()
	return err == nil
}

// distinct reads an array and returns its length, or -1 if an item is repeated or
// not routine. Compacting has left each string with one spelling.
func (r *routineReader) distinct(isRoutine func(jsontext.Value) bool) int {
	all := make([][]byte, 0, 16)
	routine := r.each('[', func() bool {
		all = append(all, r.next())
		return isRoutine(all[len(all)-1])
	})
	slices.SortFunc(all, bytes.Compare)
	if !routine || len(slices.CompactFunc(all, bytes.Equal)) < len(all) {
		return -1
	}
	return len(all)
}

func isString(v jsontext.Value) bool { return v.Kind() == '"' }

func isBoolean(v jsontext.Value) bool { return v.Kind() == 't' || v.Kind() == 'f' }

func isTypeName(v jsontext.Value) bool {
	return isString(v) && slices.Contains(kindNames[:], string(v[1:len(v)-1]))
}

func isCount(v jsontext.Value) bool {
	return isShortNumber(v) && !bytes.ContainsAny(v, "-.") && len(v) < 10
}

func isShortNumber(v jsontext.Value) bool {
	_, exponent := shape(v)
	return v.Kind() == '0' && exponent == 0 && len(v) <= 20
}

func isLinearPattern(v jsontext.Value) bool {
	_, err := syntax.Parse(unquote(v), syntax.Perl)
	return isString(v) && err == nil
}
