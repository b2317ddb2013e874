package main

import (
	"context"
	"os/exec"
	"slices"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/bench/internal/fixture"
	"github.com/mcpipe/mcpipe/bench/internal/tools"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/protocol"
)

// addContentTools adds the tools whose results only clients and gateways are timed on.
func addContentTools(srv *mcpipe.Server) {
	srv.MustAdd(
		tools.New("blocks", func(in fixture.SizeIn) []protocol.Content {
			return slices.Repeat([]protocol.Content{protocol.Text(fixture.BlockText)}, in.Size)
		}),
		tools.New("image", func(in fixture.SizeIn) protocol.Content { return protocol.Image(fixture.Blob(in.Size), "image/png") }),
	)
}

func runClient(flags fixture.Flags) error {
	c, err := connect(context.Background(), flags)
	if err != nil {
		return err
	}
	defer c.Close()
	return fixture.RunAssignments(ourClient{c})
}

func connect(ctx context.Context, flags fixture.Flags) (*client.Client, error) {
	if flags.Client == "stdio" {
		return client.Start(ctx, exec.Command(flags.Upstream))
	}
	return client.Dial(ctx, flags.Upstream, client.Options{Transport: flags.Client})
}

type ourClient struct{ c *client.Client }

func (o ourClient) Structured(ctx context.Context, tool string, arguments any) (any, error) {
	if tool == "query" {
		return client.Call[fixture.Records](ctx, o.c, tool, arguments)
	}
	return client.Call[fixture.Stats](ctx, o.c, tool, arguments)
}

func (o ourClient) Content(ctx context.Context, tool string, arguments any) (size int, err error) {
	content, err := client.Call[[]protocol.Content](ctx, o.c, tool, arguments)
	for _, block := range content {
		size += len(block.Text) + len(block.Data)
	}
	return size, err
}

func (o ourClient) Tools(ctx context.Context) (names []string, err error) {
	for tool, err := range o.c.Tools(ctx) {
		if err != nil {
			return nil, err
		}
		names = append(names, tool.Name)
	}
	return names, nil
}
