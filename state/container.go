// Package state holds what outlives a request: a [Container] for the values
// that handlers share, and the [Backend] that keeps sessions, tasks and rate
// limits and carries announcements, in memory or between replicas.
package state

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
)

// A Container holds at most one value of each type. The zero value is empty
// and ready, and it is safe for concurrent use. Replacing or removing a value
// does not affect those who already obtained it.
type Container struct {
	values sync.Map // reflect.Type to value
}

// Set puts value in c as its T, in place of any earlier one.
func Set[T any](c *Container, value T) { c.values.Store(reflect.TypeFor[T](), value) }

// Remove takes the T out of c, and reports whether there was one.
func Remove[T any](c *Container) bool {
	_, found := c.values.LoadAndDelete(reflect.TypeFor[T]())
	return found
}

// Clear empties c.
func (c *Container) Clear() { c.values.Clear() }

// ErrAbsent is the error of [Get] for a type that was not set.
var ErrAbsent = errors.New("no such shared value")

// Get returns the T of the container that ctx carries. A handler's context
// carries its server's container.
func Get[T any](ctx context.Context) (T, error) {
	var zero T
	if c, ok := ctx.Value(containerKey{}).(*Container); ok {
		if value, ok := c.values.Load(reflect.TypeFor[T]()); ok {
			typed, _ := value.(T) // a nil interface value has no dynamic type
			return typed, nil
		}
		asked := reflect.TypeFor[T]()
		for key := range c.values.Range {
			if held := key.(reflect.Type); pointsTo(held, asked) || pointsTo(asked, held) {
				return zero, fmt.Errorf("%w: %v; did you mean state.Get[%v]?", ErrAbsent, asked, held)
			}
		}
	}
	return zero, fmt.Errorf("%w: add a %v with state.Set", ErrAbsent, reflect.TypeFor[T]())
}

func pointsTo(p, t reflect.Type) bool { return p.Kind() == reflect.Pointer && p.Elem() == t }

type containerKey struct{}

// WithContainer returns a context that carries c, as a handler's unit test needs.
func WithContainer(ctx context.Context, c *Container) context.Context {
	return context.WithValue(ctx, containerKey{}, c)
}
