// Package tools defines the fixture's tools for the programs that serve them on mcpipe.
package tools

import (
	"context"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
	"github.com/mcpipe/mcpipe/handlers"
)

const (
	// AdminTag marks the filler tools that a filter hides.
	AdminTag = "admin"
	// Description spares a tool the warning in the log that it would get without one.
	Description = "A tool of the benchmark."
)

// New returns a tool that calls f.
func New[In, Out any](name string, f func(In) Out) handlers.Tool[In, Out] {
	return handlers.Tool[In, Out]{Name: name, Description: Description, Func: func(_ context.Context, in In) (Out, error) { return f(in), nil }}
}

// Filler returns filler tool number i.
func Filler(i int) handlers.Tool[fixture.Record, fixture.Stats] {
	filler := New(fixture.FillerName(i), fixture.Filler)
	filler.Description = fixture.FillerDescription(i)
	if fixture.AdminOnly(filler.Name) {
		filler.Tags = []string{AdminTag}
	}
	return filler
}
