package schema

import (
	"fmt"
	"reflect"
)

// Memory pays for what checking arguments and decoding them allocate.
type Memory interface {
	// Reserve gets room for bytes that are about to be allocated, and may wait for it.
	Reserve(bytes int) error
	// Keep gets room for bytes that have been allocated already, without waiting.
	Keep(bytes int) error
	Free(bytes int)
	// IsSpare reports whether there is so much room that a loose bound does no harm.
	IsSpare(bytes int) bool
}

// unmetered is the [Memory] of a check that nobody pays for.
type unmetered struct{}

func (unmetered) Reserve(int) error { return nil }
func (unmetered) Keep(int) error    { return nil }
func (unmetered) Free(int)          {}
func (unmetered) IsSpare(int) bool  { return true }

// checkSize returns the memory that the checker's pass over data takes, unless defaults make it longer.
func (s *Schema) checkSize(data []byte) int {
	if s.uniqueItems {
		return (1 + uniqueCost) * len(data)
	}
	return len(data)
}

// reserveDecoded gets room for checked as the tree of the schema's engine, and as
// a value of the type into, which may be nil. It returns how much room that is.
func (s *Schema) reserveDecoded(checked []byte, into reflect.Type, memory Memory, limit int) (int, *Violations) {
	size := len(checked) // Even a handler that decodes nothing passes the arguments on.
	if into != nil {
		size = max(size, sizeOf(checked, into, memory.IsSpare, limit))
	}
	// The engine has dropped its tree before the Go value is made, so the larger of the two counts.
	if s.engine != nil && !s.plain && size <= limit {
		size = max(size, sizeOf(checked, anyType, memory.IsSpare, limit))
	}
	if size > limit {
		return 0, violation(fmt.Sprintf("too large: once decoded, these arguments would take more than %d MiB; send fewer items at a time", limit>>20))
	}
	if err := memory.Reserve(size); err != nil {
		return 0, &Violations{noRoom: err}
	}
	return size, nil
}
