package main

import (
	"context"
	"errors"
	"runtime"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

func sdkReport(ctx context.Context, r *sdk.CallToolRequest, steps int) (*sdk.CallToolResult, any, error) {
	for step := range steps {
		report := &sdk.ProgressNotificationParams{
			ProgressToken: r.Params.GetProgressToken(), Progress: float64(step + 1), Total: float64(steps), Message: "working",
		}
		if err := r.Session.NotifyProgress(ctx, report); err != nil {
			return nil, nil, err
		}
	}
	return sdkText("done"), nil, nil
}

func sdkAddBursts(s *sdk.Server) {
	sdk.AddTool(s, &sdk.Tool{Name: "report"}, func(ctx context.Context, r *sdk.CallToolRequest, in fixture.BurstIn) (*sdk.CallToolResult, any, error) {
		return sdkReport(ctx, r, in.Count)
	})
	sdk.AddTool(s, &sdk.Tool{Name: "burst"}, func(ctx context.Context, _ *sdk.CallToolRequest, in fixture.BurstIn) (*sdk.CallToolResult, any, error) {
		return sdkText("done"), nil, fixture.Burst(in.Count, func(uri string) error {
			return s.ResourceUpdated(ctx, &sdk.ResourceUpdatedNotificationParams{URI: uri})
		})
	})
	sdkAddResource(s, sdk.ResourceContents{URI: fixture.LastURI, Text: "value"})
}

// mcpgoReport tries a report again while mcp-go's queue of 100 is full, since it would drop it.
func mcpgoReport(ctx context.Context, s *server.MCPServer, r mcp.CallToolRequest, steps int) (*mcp.CallToolResult, error) {
	for step := range steps {
		report := mcp.ProgressNotification{Params: mcp.ProgressNotificationParams{
			ProgressToken: r.Params.Meta.ProgressToken, Progress: float64(step + 1), Total: float64(steps), Message: "working",
		}}
		err := s.SendProgressNotificationToClient(ctx, report)
		for errors.Is(err, server.ErrNotificationChannelBlocked) {
			runtime.Gosched()
			err = s.SendProgressNotificationToClient(ctx, report)
		}
		if err != nil {
			return nil, err
		}
	}
	return mcp.NewToolResultText("done"), nil
}

func mcpgoAddBursts(s *server.MCPServer) {
	s.AddTool(mcp.NewTool("report", mcp.WithInputSchema[fixture.BurstIn]()),
		mcp.NewTypedToolHandler(func(ctx context.Context, r mcp.CallToolRequest, in fixture.BurstIn) (*mcp.CallToolResult, error) {
			return mcpgoReport(ctx, s, r, in.Count)
		}))
	s.AddTool(mcp.NewTool("burst", mcp.WithInputSchema[fixture.BurstIn]()),
		mcp.NewTypedToolHandler(func(_ context.Context, _ mcp.CallToolRequest, in fixture.BurstIn) (*mcp.CallToolResult, error) {
			return mcp.NewToolResultText("done"), fixture.Burst(in.Count, func(uri string) error {
				s.SendNotificationToAllClients(mcp.MethodNotificationResourceUpdated, map[string]any{"uri": uri})
				return nil
			})
		}))
}
