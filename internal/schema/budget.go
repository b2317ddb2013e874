package schema

import (
	"errors"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A step applies one subschema to one value. Neither library can be
// interrupted, and recursive alternatives take steps exponential in a
// document's depth, so the steps are counted before validating.
const (
	baseSteps     = 50_000
	stepsPerValue = 64
	classicSteps  = 2_000 // the most that gojsonschema gets
)

// A meter counts steps, assuming that every alternative of the right type is
// tried in full.
type meter struct {
	left  int
	stack []*vertex
}

func (m *meter) apply(v *vertex, value any) bool {
	if m.left--; m.left < 0 {
		return false
	}
	base := len(m.stack)
	switch value := value.(type) {
	case map[string]any:
		if !v.kinds.admits(kindObject) {
			return true
		}
		for name, member := range value {
			if m.stack = v.member(m.stack, name); !m.drain(base, member) {
				return false
			}
			if m.stack = append(m.stack, v.names...); !m.drain(base, nil) {
				return false
			}
		}
	case []any:
		if !v.kinds.admits(kindArray) {
			return true
		}
		for i, item := range value {
			if m.stack = v.item(m.stack, i); !m.drain(base, item) {
				return false
			}
		}
	}
	m.stack = append(m.stack, v.here...)
	return m.drain(base, value)
}

// drain applies the schemas that are on the stack above base.
func (m *meter) drain(base int, value any) bool {
	for len(m.stack) > base {
		v := m.stack[len(m.stack)-1]
		m.stack = m.stack[:len(m.stack)-1]
		if !m.apply(v, value) {
			return false
		}
	}
	return true
}

// stopEarly takes over the loops of s over items and additional members. The
// library's own would build an error for each of a million wrong ones.
func stopEarly(s *jsonschema.Schema) {
	var loops shortLoops
	if prefix, items := itemsOf(s); items != nil {
		loops.skip, loops.items = len(prefix), items
		s.Items2020, s.AdditionalItems = nil, nil
		if prefix == nil {
			s.Items = nil
		}
	}
	if others, ok := s.AdditionalProperties.(*jsonschema.Schema); ok && s.PatternProperties == nil {
		loops.known, loops.others = s.Properties, others
		s.AdditionalProperties = true
	}
	if loops.items != nil || loops.others != nil {
		s.Extensions = append(s.Extensions, &loops)
	}
}

type shortLoops struct {
	skip          int
	known         map[string]*jsonschema.Schema
	items, others *jsonschema.Schema
}

// Validate implements [jsonschema.SchemaExt].
func (l *shortLoops) Validate(ctx *jsonschema.ValidatorContext, value any) {
	faults := 0
	apply := func(s *jsonschema.Schema, value any, step string) {
		if failure, failed := errors.AsType[*jsonschema.ValidationError](ctx.Validate(s, value, []string{step})); failed {
			ctx.AddErr(failure)
			faults += leaves(failure)
		}
	}
	switch value := value.(type) {
	case []any:
		for i := l.skip; l.items != nil && i < len(value) && faults <= maxFaults; i++ {
			apply(l.items, value[i], strconv.Itoa(i))
		}
	case map[string]any:
		for name, member := range value {
			if l.others == nil || faults > maxFaults {
				return
			}
			if l.known[name] == nil {
				apply(l.others, member, name)
			}
		}
	}
}

// leaves counts the faults in e, but not far past maxFaults.
func leaves(e *jsonschema.ValidationError) (count int) {
	for _, cause := range e.Causes {
		if count += leaves(cause); count > maxFaults {
			break
		}
	}
	return max(count, 1)
}
