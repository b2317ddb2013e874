package main

import (
	"context"
	"os/exec"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

// useGoSDK is a client of the upstream server, or a gateway before it.
func useGoSDK(flags fixture.Flags) error {
	ctx := context.Background()
	transport, err := sdkTransport(flags)
	if err != nil {
		return err
	}
	session, err := mcp.NewClient(sdkInfo, nil).Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	c := sdkClient{session}
	if flags.Client != "" {
		return fixture.RunAssignments(c)
	}
	s := mcp.NewServer(sdkInfo, nil)
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		s.AddTool(tool, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return c.call(ctx, r.Params.Name, r.Params.Arguments)
		})
	}
	return sdkListen(s, flags)
}

func sdkTransport(flags fixture.Flags) (mcp.Transport, error) {
	switch upstreamTransport(flags) {
	case "stdio":
		return &mcp.CommandTransport{Command: exec.Command(flags.Upstream)}, nil
	case "sse":
		return &mcp.SSEClientTransport{Endpoint: flags.Upstream, HTTPClient: pooled}, nil
	case "websocket":
		conn, err := dialSocket(flags.Upstream)
		return &sdkSocket{conn: conn}, err
	}
	return &mcp.StreamableClientTransport{Endpoint: flags.Upstream, HTTPClient: pooled}, nil
}

type sdkClient struct{ session *mcp.ClientSession }

func (c sdkClient) call(ctx context.Context, tool string, arguments any) (*mcp.CallToolResult, error) {
	return c.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
}

func (c sdkClient) Structured(ctx context.Context, tool string, arguments any) (any, error) {
	result, err := c.call(ctx, tool, arguments)
	if err != nil {
		return nil, err
	}
	return result.StructuredContent, nil
}

func (c sdkClient) Content(ctx context.Context, tool string, arguments any) (size int, err error) {
	result, err := c.call(ctx, tool, arguments)
	if err != nil {
		return 0, err
	}
	for _, block := range result.Content {
		switch block := block.(type) {
		case *mcp.TextContent:
			size += len(block.Text)
		case *mcp.ImageContent:
			size += len(block.Data)
		}
	}
	return size, nil
}

func (c sdkClient) Tools(ctx context.Context) (names []string, err error) {
	for tool, err := range c.session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		names = append(names, tool.Name)
	}
	return names, nil
}
