package mcpipe_test

import (
	"context"
	"testing"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/wiretest"
	"github.com/mcpipe/mcpipe/protocol"
)

// BenchmarkCallThatNeverAsks shows what it costs that a tool could wait for an
// answer. A read-only tool never waits, so it is the baseline.
func BenchmarkCallThatNeverAsks(b *testing.B) {
	srv := mcpipe.New("bench", "1")
	defer func() { _ = srv.Shutdown(context.Background()) }()
	ok := func(context.Context, struct{}) (string, error) { return "fine", nil }
	srv.MustAdd(handlers.Tool[struct{}, string]{Name: "plain", Func: ok},
		handlers.Tool[struct{}, string]{Name: "readonly", Func: ok, Annotations: protocol.ToolAnnotations{ReadOnly: true}})
	for _, tool := range []string{"readonly", "plain"} {
		wiretest.Call{Tool: tool, Arguments: "{}", Capabilities: `{"elicitation":{}}`, Want: "fine"}.Benchmark(b, srv)
	}
}
