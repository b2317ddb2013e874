package main

import (
	"context"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/bench/internal/fixture"
	"github.com/mcpipe/mcpipe/bench/internal/tools"
	"github.com/mcpipe/mcpipe/handlers"
)

type reviewIn struct {
	FileName string `json:"file_name"`
}

type setting struct {
	Section string `json:"section"`
	Key     string `json:"key"`
}

func addItems(srv *mcpipe.Server, flags fixture.Flags) {
	srv.MustAdd(
		tools.New("echo", func(in fixture.EchoIn) string { return in.Text }),
		tools.New("summarize", fixture.Summarize),
		tools.New("ingest", fixture.Ingest),
		tools.New("query", fixture.Query),
		handlers.Prompt[reviewIn]{Name: "reviewer", Func: func(_ context.Context, in reviewIn) ([]handlers.Message, error) {
			return []handlers.Message{handlers.User(fixture.Review(in.FileName))}, nil
		}},
	)
	addFillers(srv, flags.Tools, fixture.Derived)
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

func addFillers(srv *mcpipe.Server, count int, schemas fixture.Schemas) {
	for i := range count {
		filler := tools.Filler(i)
		filler.InputSchema = schemas.Of(i)
		srv.MustAdd(filler)
	}
}

func addExtras(srv *mcpipe.Server) {
	summarize, ingest := tools.New("summarize_schema", fixture.Summarize), tools.New("ingest_schema", fixture.Ingest)
	summarize.InputSchema, ingest.InputSchema = []byte(fixture.SummarizeSchema), []byte(fixture.RecordsSchema)
	srv.MustAdd(
		summarize,
		ingest,
		tools.New("nested", fixture.Same[fixture.Orders]),
		tools.New("maps", fixture.Same[fixture.Hosts]),
		tools.New("register", func(in fixture.RegisterIn) string {
			addFillers(srv, in.Count, in.Schemas)
			return "done"
		}),
		handlers.Tool[fixture.None, string]{Name: "work", Description: tools.Description, Func: func(ctx context.Context, _ fixture.None) (string, error) {
			return report(ctx, fixture.BurstIn{Count: fixture.Steps})
		}},
		handlers.Tool[fixture.None, string]{Name: "announce", Description: tools.Description, Func: func(ctx context.Context, _ fixture.None) (string, error) {
			return "done", srv.Announce(ctx, fixture.FeedURI)
		}},
		handlers.Resource[string]{URI: fixture.FeedURI, Func: func(context.Context) (string, error) { return "value", nil }},
	)
}
