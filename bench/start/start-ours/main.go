// Command start-ours is a small stdio server that links nothing but mcpipe.
package main

import (
	"context"
	"log"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/bench/internal/greeting"
	"github.com/mcpipe/mcpipe/handlers"
)

func main() {
	srv := mcpipe.New("bench", "1")
	for _, name := range greeting.ToolNames() {
		srv.MustAdd(handlers.Tool[greeting.In, greeting.Out]{Name: name, Description: greeting.Description,
			Func: func(_ context.Context, in greeting.In) (greeting.Out, error) { return greeting.Greet(in), nil }})
	}
	if err := srv.ServeStdio(context.Background()); err != nil {
		log.Fatal(err)
	}
}
