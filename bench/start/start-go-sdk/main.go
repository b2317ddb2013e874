// Command start-go-sdk is a small stdio server that links nothing but go-sdk.
package main

import (
	"context"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpipe/mcpipe/bench/internal/greeting"
)

func main() {
	s := mcp.NewServer(&mcp.Implementation{Name: "bench", Version: "1"}, &mcp.ServerOptions{SchemaCache: mcp.NewSchemaCache()})
	for _, name := range greeting.ToolNames() {
		mcp.AddTool(s, &mcp.Tool{Name: name, Description: greeting.Description},
			func(_ context.Context, _ *mcp.CallToolRequest, in greeting.In) (*mcp.CallToolResult, greeting.Out, error) {
				return nil, greeting.Greet(in), nil
			})
	}
	if err := s.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}
