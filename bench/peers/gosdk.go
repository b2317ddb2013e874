package main

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"

	"github.com/gorilla/websocket"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

var sdkInfo = &mcp.Implementation{Name: "bench", Version: "1"}

func sdkTyped[In, Out any](f func(In) Out) mcp.ToolHandlerFor[In, Out] {
	return func(_ context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, Out, error) {
		return nil, f(in), nil
	}
}

func serveGoSDK(flags fixture.Flags) error {
	settings := &mcp.ServerOptions{PageSize: 100000}
	if flags.Extras {
		settings.SchemaCache = mcp.NewSchemaCache() // for the tool register
		settings.SubscribeHandler = func(context.Context, *mcp.SubscribeRequest) error { return nil }
		settings.UnsubscribeHandler = func(context.Context, *mcp.UnsubscribeRequest) error { return nil }
	}
	s := mcp.NewServer(sdkInfo, settings)
	mcp.AddTool(s, &mcp.Tool{Name: "echo"}, func(_ context.Context, _ *mcp.CallToolRequest, in fixture.EchoIn) (*mcp.CallToolResult, any, error) {
		return sdkText(in.Text), nil, nil
	})
	mcp.AddTool(s, &mcp.Tool{Name: "summarize"}, sdkTyped(fixture.Summarize))
	mcp.AddTool(s, &mcp.Tool{Name: "ingest"}, sdkTyped(fixture.Ingest))
	mcp.AddTool(s, &mcp.Tool{Name: "query"}, sdkTyped(fixture.Query))
	sdkAddFillers(s, flags.Tools, fixture.Derived)
	for i := range flags.Templates {
		s.AddResourceTemplate(&mcp.ResourceTemplate{Name: fixture.FillerName(i), URITemplate: fixture.FillerTemplate(i)},
			func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
				return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, MIMEType: "text/plain", Text: "value"}}}, nil
			})
	}
	s.AddPrompt(&mcp.Prompt{Name: "reviewer", Arguments: []*mcp.PromptArgument{{Name: "file_name", Required: true}}},
		func(_ context.Context, r *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			text := &mcp.TextContent{Text: fixture.Review(r.Params.Arguments["file_name"])}
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: text}}}, nil
		})
	if flags.Blob > 0 {
		sdkAddResource(s, mcp.ResourceContents{URI: fixture.BlobURI, MIMEType: fixture.BlobType, Blob: fixture.Blob(flags.Blob)})
	}
	if flags.Extras {
		sdkAddExtras(s)
		sdkAddBursts(s)
	}
	if flags.Filter {
		s.AddReceivingMiddleware(sdkRoleFilter)
	}
	return sdkListen(s, flags)
}

func sdkListen(s *mcp.Server, flags fixture.Flags) error {
	if flags.HTTP == "" {
		return s.Run(context.Background(), &mcp.StdioTransport{})
	}
	server := func(*http.Request) *mcp.Server { return s }
	if *legacySSE {
		return flags.Listen(mcp.NewSSEHandler(server, nil))
	}
	options := &mcp.StreamableHTTPOptions{Stateless: *stateless, JSONResponse: !*streaming}
	return flags.Listen(withSockets(mcp.NewStreamableHTTPHandler(server, options),
		func(r *http.Request, conn *websocket.Conn) { _ = s.Run(r.Context(), &sdkSocket{conn: conn}) }))
}

func sdkText(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

func sdkAddFillers(s *mcp.Server, count int, schemas fixture.Schemas) {
	for i := range count {
		filler := &mcp.Tool{Name: fixture.FillerName(i), Description: fixture.FillerDescription(i)}
		if written := schemas.Of(i); written != nil {
			filler.InputSchema = json.RawMessage(written)
		}
		mcp.AddTool(s, filler, sdkTyped(fixture.Filler))
	}
}

func sdkAddResource(s *mcp.Server, contents mcp.ResourceContents) {
	s.AddResource(&mcp.Resource{URI: contents.URI, Name: contents.URI}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		own := contents
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{&own}}, nil
	})
}

func sdkAddExtras(s *mcp.Server) {
	mcp.AddTool(s, &mcp.Tool{Name: "summarize_schema", InputSchema: json.RawMessage(fixture.SummarizeSchema)}, sdkTyped(fixture.Summarize))
	mcp.AddTool(s, &mcp.Tool{Name: "ingest_schema", InputSchema: json.RawMessage(fixture.RecordsSchema)}, sdkTyped(fixture.Ingest))
	mcp.AddTool(s, &mcp.Tool{Name: "nested"}, sdkTyped(fixture.Same[fixture.Orders]))
	mcp.AddTool(s, &mcp.Tool{Name: "maps"}, sdkTyped(fixture.Same[fixture.Hosts]))
	mcp.AddTool(s, &mcp.Tool{Name: "register"}, func(_ context.Context, _ *mcp.CallToolRequest, in fixture.RegisterIn) (*mcp.CallToolResult, any, error) {
		sdkAddFillers(s, in.Count, in.Schemas)
		return sdkText("done"), nil, nil
	})
	mcp.AddTool(s, &mcp.Tool{Name: "work"}, func(ctx context.Context, r *mcp.CallToolRequest, _ fixture.None) (*mcp.CallToolResult, any, error) {
		return sdkReport(ctx, r, fixture.Steps)
	})
	mcp.AddTool(s, &mcp.Tool{Name: "announce"}, func(ctx context.Context, _ *mcp.CallToolRequest, _ fixture.None) (*mcp.CallToolResult, any, error) {
		return sdkText("done"), nil, s.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: fixture.FeedURI})
	})
	sdkAddResource(s, mcp.ResourceContents{URI: fixture.FeedURI, Text: "value"})
}

func sdkRoleFilter(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if extra := req.GetExtra(); extra != nil && extra.Header.Get("X-Role") == "admin" {
			return next(ctx, method, req)
		}
		if call, ok := req.(*mcp.CallToolRequest); ok && fixture.AdminOnly(call.Params.Name) {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "unknown tool"}
		}
		res, err := next(ctx, method, req)
		if list, ok := res.(*mcp.ListToolsResult); ok && err == nil {
			list.Tools = slices.DeleteFunc(list.Tools, func(t *mcp.Tool) bool { return fixture.AdminOnly(t.Name) })
		}
		return res, err
	}
}

// sdkSocket is the WebSocket adapter that a go-sdk user has to write.
type sdkSocket struct {
	conn    *websocket.Conn
	writing sync.Mutex
}

func (s *sdkSocket) Connect(context.Context) (mcp.Connection, error) { return s, nil }
func (s *sdkSocket) Close() error                                    { return s.conn.Close() }
func (s *sdkSocket) SessionID() string                               { return "" }

func (s *sdkSocket) Read(context.Context) (jsonrpc.Message, error) {
	_, data, err := s.conn.ReadMessage()
	if err != nil {
		return nil, err
	}
	return jsonrpc.DecodeMessage(data)
}

func (s *sdkSocket) Write(_ context.Context, msg jsonrpc.Message) error {
	data, err := jsonrpc.EncodeMessage(msg)
	if err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.conn.WriteMessage(websocket.TextMessage, data)
}
