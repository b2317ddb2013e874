// Command start-mcp-go is a small stdio server that links nothing but mcp-go.
package main

import (
	"context"
	"log"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpipe/mcpipe/bench/internal/greeting"
)

func main() {
	s := server.NewMCPServer("bench", "1", server.WithRecovery(), server.WithInputSchemaValidation())
	tool := mcp.NewTool("", mcp.WithDescription(greeting.Description), mcp.WithInputSchema[greeting.In](), mcp.WithOutputSchema[greeting.Out]())
	for _, tool.Name = range greeting.ToolNames() {
		s.AddTool(tool, mcp.NewStructuredToolHandler(func(_ context.Context, _ mcp.CallToolRequest, in greeting.In) (greeting.Out, error) {
			return greeting.Greet(in), nil
		}))
	}
	if err := server.ServeStdio(s); err != nil {
		log.Fatal(err)
	}
}
