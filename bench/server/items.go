package main

import (
	"context"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/bench/internal/fixture"
	"github.com/mcpipe/mcpipe/handlers"
)

const (
	adminTag = "admin"
	// A tool without a description gets a warning in the log when it is listed.
	description = "A tool of the benchmark."
)

type reviewIn struct {
	FileName string `json:"file_name"`
}

type setting struct {
	Section string `json:"section"`
	Key     string `json:"key"`
}

func tool[In, Out any](name string, f func(In) Out) handlers.Tool[In, Out] {
	return handlers.Tool[In, Out]{Name: name, Description: description, Func: func(_ context.Context, in In) (Out, error) { return f(in), nil }}
}

func addItems(srv *mcpipe.Server, flags fixture.Flags) {
	srv.MustAdd(
		tool("echo", func(in fixture.EchoIn) string { return in.Text }),
		tool("summarize", fixture.Summarize),
		tool("ingest", fixture.Ingest),
		tool("query", fixture.Query),
		handlers.Prompt[reviewIn]{Name: "reviewer", Func: func(_ context.Context, in reviewIn) ([]handlers.Message, error) {
			return []handlers.Message{handlers.User(fixture.Review(in.FileName))}, nil
		}},
	)
	addFillers(srv, flags.Tools)
	for i := range flags.Templates {
		srv.MustAdd(handlers.Template[setting, string]{
			URI:  fixture.FillerTemplate(i),
			Name: fixture.FillerName(i),
			Func: func(context.Context, setting) (string, error) { return "value", nil },
		})
	}
	if flags.Blob > 0 {
		blob := fixture.Blob(flags.Blob)
		srv.MustAdd(handlers.Resource[[]byte]{
			URI:      fixture.BlobURI,
			MIMEType: fixture.BlobType,
			Func:     func(context.Context) ([]byte, error) { return blob, nil },
		})
	}
	if flags.Extras {
		addExtras(srv)
		addContentTools(srv)
		addBursts(srv)
	}
}

func addFillers(srv *mcpipe.Server, count int) {
	for i := range count {
		filler := tool(fixture.FillerName(i), fixture.Filler)
		filler.Description = fixture.FillerDescription(i)
		if fixture.AdminOnly(filler.Name) {
			filler.Tags = []string{adminTag}
		}
		srv.MustAdd(filler)
	}
}

func addExtras(srv *mcpipe.Server) {
	summarize, ingest := tool("summarize_schema", fixture.Summarize), tool("ingest_schema", fixture.Ingest)
	summarize.InputSchema, ingest.InputSchema = []byte(fixture.SummarizeSchema), []byte(fixture.RecordsSchema)
	srv.MustAdd(
		summarize,
		ingest,
		tool("nested", fixture.Same[fixture.Orders]),
		tool("maps", fixture.Same[fixture.Hosts]),
		tool("register", func(in fixture.RegisterIn) string {
			addFillers(srv, in.Count)
			return "done"
		}),
		handlers.Tool[fixture.None, string]{Name: "work", Description: description, Func: func(ctx context.Context, _ fixture.None) (string, error) {
			return report(ctx, fixture.BurstIn{Count: fixture.Steps})
		}},
		handlers.Tool[fixture.None, string]{Name: "announce", Description: description, Func: func(ctx context.Context, _ fixture.None) (string, error) {
			return "done", srv.Announce(ctx, fixture.FeedURI)
		}},
		handlers.Resource[string]{URI: fixture.FeedURI, Func: func(context.Context) (string, error) { return "value", nil }},
	)
}
