package catalog

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
)

// A meteredSchema is a [pipeline.Schema] that knows what its arguments take to check and to decode.
type meteredSchema interface {
	CheckWithin(arguments jsontext.Value, memory schema.Memory) (jsontext.Value, error)
}

// checkArguments is input.Check, with room in the budget for the arguments as the handler gets them.
func (r *Route) checkArguments(input pipeline.Schema, arguments jsontext.Value) (jsontext.Value, error) {
	if wiring.Of(&r.req).Memory == nil {
		return input.Check(arguments)
	}
	return checkWithin(input, arguments, (*routeMemory)(r))
}

// checkWithin is input.Check, paid for by memory unless that is nil.
func checkWithin(input pipeline.Schema, arguments jsontext.Value, memory schema.Memory) (jsontext.Value, error) {
	if metered, ok := input.(meteredSchema); ok {
		return metered.CheckWithin(arguments, memory)
	}
	if memory != nil { // The guess is two copies, and a tree.
		if err := memory.Reserve(2*len(arguments) + schema.TreeSize(arguments, memory)); err != nil {
			return nil, err
		}
	}
	return input.Check(arguments)
}

// A routeMemory is the [schema.Memory] of a route whose request has a part of the budget.
type routeMemory Route

func (m *routeMemory) part() wiring.Memory { return wiring.Of(&m.req).Memory }

func (m *routeMemory) Reserve(bytes int) error { return m.part().Reserve(&m.context, bytes) }
func (m *routeMemory) Keep(bytes int) error    { return m.part().Keep(bytes) }
func (m *routeMemory) Free(bytes int)          { m.part().Free(bytes) }
func (m *routeMemory) IsSpare(bytes int) bool  { return m.part().IsSpare(bytes) }
