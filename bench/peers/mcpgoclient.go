package main

import (
	"context"
	"encoding/base64"
	"io"
	"strings"

	"github.com/gorilla/websocket"
	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

// useMCPGo is a client of the upstream server, or a gateway before it.
func useMCPGo(flags fixture.Flags) error {
	ctx := context.Background()
	link, err := mcpgoTransport(flags)
	if err != nil {
		return err
	}
	c := mcpgoClient{client.NewClient(link)}
	if err := c.client.Start(ctx); err != nil {
		return err
	}
	defer c.client.Close()
	if _, err := c.client.Initialize(ctx, mcp.InitializeRequest{}); err != nil {
		return err
	}
	if flags.Client != "" {
		return fixture.RunAssignments(c)
	}
	list, err := c.client.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil {
		return err
	}
	s := server.NewMCPServer("bench", "1", server.WithRecovery())
	for _, tool := range list.Tools {
		s.AddTool(tool, func(ctx context.Context, r mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return c.call(ctx, r.Params.Name, r.Params.Arguments)
		})
	}
	return flags.Listen(server.NewStreamableHTTPServer(s))
}

func mcpgoTransport(flags fixture.Flags) (transport.Interface, error) {
	switch upstreamTransport(flags) {
	case "stdio":
		return transport.NewStdio(flags.Upstream, nil), nil
	case "sse":
		return transport.NewSSE(flags.Upstream, transport.WithHTTPClient(pooled))
	case "websocket":
		conn, err := dialSocket(flags.Upstream)
		if err != nil {
			return nil, err
		}
		return transport.NewIO(websocket.JoinMessages(conn, "\n"), &socketLines{conn: conn}, io.NopCloser(strings.NewReader(""))), nil
	}
	return transport.NewStreamableHTTP(flags.Upstream, transport.WithHTTPBasicClient(pooled))
}

type mcpgoClient struct{ client *client.Client }

func (c mcpgoClient) call(ctx context.Context, tool string, arguments any) (*mcp.CallToolResult, error) {
	return c.client.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: arguments}})
}

func (c mcpgoClient) Structured(ctx context.Context, tool string, arguments any) (any, error) {
	result, err := c.call(ctx, tool, arguments)
	if err != nil {
		return nil, err
	}
	return result.StructuredContent, nil
}

func (c mcpgoClient) Content(ctx context.Context, tool string, arguments any) (size int, err error) {
	result, err := c.call(ctx, tool, arguments)
	if err != nil {
		return 0, err
	}
	for _, block := range result.Content {
		switch block := block.(type) {
		case mcp.TextContent:
			size += len(block.Text)
		case mcp.ImageContent:
			data, err := base64.StdEncoding.DecodeString(block.Data) // the others do this for the caller
			if err != nil {
				return 0, err
			}
			size += len(data)
		}
	}
	return size, nil
}

func (c mcpgoClient) Tools(ctx context.Context) (names []string, err error) {
	list, err := c.client.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil {
		return nil, err
	}
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	return names, nil
}
