package main

import (
	"context"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/bench/internal/fixture"
	"github.com/mcpipe/mcpipe/bench/internal/tools"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
)

func addBursts(srv *mcpipe.Server) {
	srv.MustAdd(
		handlers.Tool[fixture.BurstIn, string]{Name: "report", Description: tools.Description, Func: report},
		handlers.Tool[fixture.BurstIn, string]{Name: "burst", Description: tools.Description, Func: func(ctx context.Context, in fixture.BurstIn) (string, error) {
			return "done", fixture.Burst(in.Count, func(uri string) error { return srv.Announce(ctx, uri) })
		}},
		handlers.Resource[string]{URI: fixture.LastURI, Func: func(context.Context) (string, error) { return "value", nil }},
	)
}

func report(ctx context.Context, in fixture.BurstIn) (string, error) {
	for step := range in.Count {
		pipeline.Progress(ctx, float64(step+1), float64(in.Count), "working")
	}
	return "done", nil
}
