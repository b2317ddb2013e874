package main

import (
	"context"
	"time"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
)

type (
	computeIn struct {
		Seconds float64 `json:"seconds" minimum:"0" maximum:"3600" default:"0"`
		Label   string  `json:"label" default:"job"`
	}
	deleteIn struct {
		Filename string `json:"filename" default:"file"`
	}
	confirmed struct {
		Confirm bool `json:"confirm"`
	}
)

func task(mode handlers.TaskMode, name, description string, call func(context.Context) (string, error), use ...pipeline.Middleware) handlers.Definition {
	t := tool(name, description, call)
	t.Task, t.Use = mode, use
	return t
}

// askNameFirst asks in middleware, which runs before the call becomes a task.
func askNameFirst(next pipeline.Handler) pipeline.Handler {
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		greeting, err := askName(ctx)
		if err != nil {
			return nil, err
		}
		req.Metadata().Set("greeting", greeting)
		return next.ServeMCP(ctx, req)
	})
}

func confirmDelete(ctx context.Context, in deleteIn) (string, error) {
	form := handlers.Form[confirmed]{Message: "Delete " + in.Filename + "?"}
	if err := handlers.Ask(ctx, &form); err != nil || !form.Answer.Confirm {
		return "kept " + in.Filename, err
	}
	return "deleted " + in.Filename, nil
}

func tasks() handlers.Definition {
	return handlers.Group{Items: []handlers.Definition{
		handlers.Tool[named, string]{Name: "greet", Description: "Greets at once.",
			Func: func(_ context.Context, in named) (string, error) { return "Hello, " + in.Name + "!", nil }},
		handlers.Tool[computeIn, string]{Name: "slow_compute", Description: "Takes a while.", Task: handlers.TaskOptional,
			Func: func(ctx context.Context, in computeIn) (string, error) {
				return "computed " + in.Label, sleep(ctx, time.Duration(in.Seconds*float64(time.Second)))
			}},
		handlers.Tool[deleteIn, string]{Name: "confirm_delete", Description: "Asks in mid-task.", Task: handlers.TaskOptional, Func: confirmDelete},
		task(handlers.TaskRequired, "failing_job", "Fails after a second.", func(ctx context.Context) (string, error) {
			if err := sleep(ctx, time.Second); err != nil {
				return "", err
			}
			return "", handlers.Failf("the job failed")
		}),
		task(handlers.TaskOptional, "protocol_error_job", "Panics.", func(context.Context) (string, error) { panic("as the suite asks") }),
		task(handlers.TaskOptional, "multi_input", "Asks two things at once in mid-task.", func(ctx context.Context) (string, error) {
			return "both answered", handlers.Ask(ctx,
				&handlers.Form[map[string]any]{Key: "name", Message: "What is your name?", Schema: []byte(`{"type":"object","properties":{"name":{"type":"string"}}}`)},
				&handlers.Form[map[string]any]{Key: "confirm", Message: "Go ahead?", Schema: []byte(`{"type":"object","properties":{"confirm":{"type":"boolean"}}}`)})
		}),
		task(handlers.TaskRequired, "test_tool_with_task", "Asks, then becomes a task.", func(ctx context.Context) (string, error) {
			return pipeline.FromContext(ctx).Metadata().Get("greeting"), nil
		}, askNameFirst),
	}}
}
