package proxy

import (
	"context"
	"os"
	"os/exec"

	"github.com/mcpipe/mcpipe/client"
)

// startProcess starts a child, and returns the function that ends whatever that has started in turn.
func startProcess(ctx context.Context, cmd *exec.Cmd, options client.Options) (*client.Client, func(), error) {
	if cmd.Stderr == nil {
		cmd.Stderr = os.Stderr
	}
	killRest := tieToParent(cmd)
	c, err := client.Start(ctx, cmd, options)
	if err != nil {
		killRest()
		return nil, nil, err
	}
	return c, killRest, nil
}
