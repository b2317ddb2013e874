// Package schema derives JSON Schemas from Go types, compiles hand-written
// ones, and checks, normalises and redacts JSON against either kind.
package schema

import (
	"bytes"
	"reflect"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/lru"
)

// Schema is a JSON Schema ready for use. It is safe for concurrent use, and
// callers must not modify the slices that its methods return.
type Schema struct {
	raw jsontext.Value
	// deferred is set in place of the rules, for a schema that is compiled on first use.
	deferred func() *Schema

	root     *node
	engine   *engine // nil for a derived schema, which root covers in full
	graph    func() (*graph, error)
	fields   []Field
	headers  []Header
	names    map[string]bool             // of the top-level properties
	variants *lru.Cache[string, *Schema] // from Without

	isObject    bool
	output      bool
	needsCheck  bool
	secrets     bool
	uniqueItems bool
	usesEngine  bool // it is hand-written, or a type in it has a hand-written schema
	imported    bool
	plain       bool // root covers it in full, although it has an engine
}

// JSON returns the schema as compact JSON.
func (s *Schema) JSON() jsontext.Value { return s.raw }

// IsObject reports whether the root has "type":"object".
func (s *Schema) IsObject() bool { return s.isObject }

// NeedsCheck is false when whatever encode.Marshal makes of an [Output] schema's
// type satisfies the schema as it stands.
func (s *Schema) NeedsCheck() bool { return s.needsCheck }

// HasSecrets reports whether a value is marked writeOnly.
func (s *Schema) HasSecrets() bool { return s.compiled().secrets }

// Fields returns the top-level properties in the schema's order.
func (s *Schema) Fields() []Field { return s.compiled().fields }

// Headers returns the properties that carry x-mcp-header.
func (s *Schema) Headers() []Header { return s.headers }

// Options say how arguments are read.
type Options struct {
	// Coerce takes a value of the wrong type where nothing is lost: "5" for 5, 5
	// for "5", JSON in a string, and [] for {}. It also takes "" for absent where
	// an optional member cannot be "".
	Coerce bool
	// Quiet keeps values out of faults, as they are if the schema has secrets.
	Quiet bool
	// Ignore names top-level members that are dropped unless the schema has them.
	Ignore []string
	// Into is the type that the arguments will be decoded into. If it is set,
	// arguments that would take too much memory are refused.
	Into reflect.Type
	// Memory, if set, pays for the check and for the decoded arguments. It also
	// has arguments refused that would take too much.
	Memory Memory
}

// Check is [Schema.CheckWith] with no option but Coerce.
func (s *Schema) Check(data []byte, coerce bool) ([]byte, error) {
	return s.CheckWith(data, Options{Coerce: coerce})
}

// CheckWith validates data, which must be JSON without duplicate names, and
// returns its canonical form: defaults filled in, null optional members dropped,
// and integers written as plain digits. Missing, null and [] count as {}.
//
// When nothing changes, the result is data itself. The error is a *[Violations],
// or that of options.Memory.
func (s *Schema) CheckWith(data []byte, options Options) ([]byte, error) {
	s = s.compiled()
	m := s.mode(options)
	if err := m.memory.Reserve(s.checkSize(data)); err != nil {
		return nil, err
	}
	checked, faults := check(s.root, s.orEmpty(data), m)
	if faults == nil && len(checked) > len(data) {
		if err := m.memory.Keep(len(checked) - len(data)); err != nil {
			return nil, err
		}
	}
	if faults == nil && m.limited {
		_, faults = s.reserveDecoded(checked, options.Into, m.memory, sizeLimit(data))
	}
	if faults == nil && s.engine != nil && !s.plain {
		faults = s.engine.validate(checked, m)
	}
	switch {
	case faults == nil:
		return checked, nil
	case faults.noRoom != nil:
		return nil, faults.noRoom
	}
	return nil, faults
}

func (s *Schema) mode(options Options) mode {
	m := mode{coerce: options.Coerce && !s.output, output: s.output, quiet: s.secrets || options.Quiet}
	m.ignore, m.declared = options.Ignore, s.names
	m.memory, m.limited = options.Memory, options.Into != nil || options.Memory != nil
	if m.memory == nil {
		m.memory = unmetered{}
	}
	if s.usesEngine {
		m.budget = new(budget)
	}
	return m
}

// orEmpty returns {} for the other ways in which clients write no arguments.
func (s *Schema) orEmpty(data []byte) []byte {
	if !s.isObject || s.output {
		return data
	}
	if kind := jsontext.Value(data).Kind(); len(data) == 0 || kind == 'n' || kind == '[' && isEmpty(data) {
		return bytes.Clone(emptyObject)
	}
	return data
}

var emptyObject, emptyArray = []byte("{}"), []byte("[]")
