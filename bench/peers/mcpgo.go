package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/gorilla/websocket"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

type adminKey struct{}

func mcpgoTyped[In, Out any](name string, f func(In) Out) server.ServerTool {
	return server.ServerTool{
		Tool: mcp.NewTool(name, mcp.WithInputSchema[In](), mcp.WithOutputSchema[Out]()),
		Handler: mcp.NewStructuredToolHandler(func(_ context.Context, _ mcp.CallToolRequest, in In) (Out, error) {
			return f(in), nil
		}),
	}
}

func serveMCPGo(flags fixture.Flags) error {
	options := []server.ServerOption{server.WithRecovery(), server.WithInputSchemaValidation()}
	if flags.Filter {
		options = append(options, server.WithToolFilter(mcpgoRoleFilter))
	}
	if flags.Extras {
		options = append(options, server.WithResourceCapabilities(true, false))
	}
	s := server.NewMCPServer("bench", "1", options...)
	s.AddTool(mcp.NewTool("echo", mcp.WithInputSchema[fixture.EchoIn]()),
		mcp.NewTypedToolHandler(func(_ context.Context, _ mcp.CallToolRequest, in fixture.EchoIn) (*mcp.CallToolResult, error) {
			return mcp.NewToolResultText(in.Text), nil
		}))
	s.AddTools(mcpgoTyped("summarize", fixture.Summarize), mcpgoTyped("ingest", fixture.Ingest), mcpgoTyped("query", fixture.Query))
	mcpgoAddFillers(s, flags.Tools, fixture.Derived)
	for i := range flags.Templates {
		s.AddResourceTemplate(mcp.NewResourceTemplate(fixture.FillerTemplate(i), fixture.FillerName(i)),
			func(_ context.Context, r mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
				return []mcp.ResourceContents{mcp.TextResourceContents{URI: r.Params.URI, MIMEType: "text/plain", Text: "value"}}, nil
			})
	}
	s.AddPrompt(mcp.NewPrompt("reviewer", mcp.WithArgument("file_name", mcp.RequiredArgument())),
		func(_ context.Context, r mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			text := mcp.NewTextContent(fixture.Review(r.Params.Arguments["file_name"]))
			return mcp.NewGetPromptResult("", []mcp.PromptMessage{mcp.NewPromptMessage(mcp.RoleUser, text)}), nil
		})
	if flags.Blob > 0 {
		blob := fixture.Blob(flags.Blob)
		s.AddResource(mcp.NewResource(fixture.BlobURI, "blob"), func(context.Context, mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
			encoded := base64.StdEncoding.EncodeToString(blob) // the others do this for the handler
			return []mcp.ResourceContents{mcp.BlobResourceContents{URI: fixture.BlobURI, MIMEType: fixture.BlobType, Blob: encoded}}, nil
		})
	}
	if flags.Extras {
		mcpgoAddExtras(s)
		mcpgoAddBursts(s)
	}
	if flags.HTTP == "" {
		return server.ServeStdio(s)
	}
	if *legacySSE {
		sse, mux := server.NewSSEServer(s, server.WithMessageEndpoint("/mcp")), http.NewServeMux()
		mux.Handle("GET /mcp", sse.SSEHandler())
		mux.Handle("POST /mcp", sse.MessageHandler())
		return http.ListenAndServe(flags.HTTP, mux)
	}
	role := server.WithHTTPContextFunc(func(ctx context.Context, r *http.Request) context.Context {
		return context.WithValue(ctx, adminKey{}, r.Header.Get("X-Role") == "admin")
	})
	return flags.Listen(withSockets(server.NewStreamableHTTPServer(s, role), func(r *http.Request, conn *websocket.Conn) {
		var writing sync.Mutex
		for {
			_, data, err := conn.ReadMessage()
			if err != nil {
				return
			}
			go func() {
				if reply := s.HandleMessage(r.Context(), data); reply != nil {
					writing.Lock()
					defer writing.Unlock()
					_ = conn.WriteJSON(reply)
				}
			}()
		}
	}))
}

// mcpgoAddFillers derives the schemas once, which is the most that mcp-go's cache could save.
func mcpgoAddFillers(s *server.MCPServer, count int, schemas fixture.Schemas) {
	filler := mcpgoTyped("", fixture.Filler)
	for i := range count {
		filler.Tool.Name, filler.Tool.Description = fixture.FillerName(i), fixture.FillerDescription(i)
		if written := schemas.Of(i); written != nil {
			filler.Tool.RawInputSchema = written
		}
		s.AddTools(filler)
	}
}

func mcpgoAddExtras(s *server.MCPServer) {
	summarize, ingest := mcpgoTyped("summarize_schema", fixture.Summarize), mcpgoTyped("ingest_schema", fixture.Ingest)
	summarize.Tool.RawInputSchema = json.RawMessage(fixture.SummarizeSchema)
	ingest.Tool.RawInputSchema = json.RawMessage(fixture.RecordsSchema)
	s.AddTools(summarize, ingest, mcpgoTyped("nested", fixture.Same[fixture.Orders]), mcpgoTyped("maps", fixture.Same[fixture.Hosts]))
	s.AddTool(mcp.NewTool("register", mcp.WithInputSchema[fixture.RegisterIn]()),
		mcp.NewTypedToolHandler(func(_ context.Context, _ mcp.CallToolRequest, in fixture.RegisterIn) (*mcp.CallToolResult, error) {
			mcpgoAddFillers(s, in.Count, in.Schemas)
			return mcp.NewToolResultText("done"), nil
		}))
	s.AddTool(mcp.NewTool("work"), func(ctx context.Context, r mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcpgoReport(ctx, s, r, fixture.Steps)
	})
	// mcp-go's sessions do not record subscriptions, so it is spared the look-up and tells everyone.
	s.AddTool(mcp.NewTool("announce"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		s.SendNotificationToAllClients(mcp.MethodNotificationResourceUpdated, map[string]any{"uri": fixture.FeedURI})
		return mcp.NewToolResultText("done"), nil
	})
}

func mcpgoRoleFilter(ctx context.Context, all []mcp.Tool) []mcp.Tool {
	if admin, _ := ctx.Value(adminKey{}).(bool); admin {
		return all
	}
	visible := make([]mcp.Tool, 0, len(all))
	for _, t := range all {
		if !fixture.AdminOnly(t.Name) {
			visible = append(visible, t)
		}
	}
	return visible
}
