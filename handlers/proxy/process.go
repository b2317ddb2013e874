package proxy

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/mcpipe/mcpipe/client"
)

// startProcess starts a child, and returns the function that ends whatever that has started in turn.
func startProcess(ctx context.Context, cmd *exec.Cmd, options client.Options) (*client.Client, func(), error) {
	// For a child in a process group, package os would say that the program is missing.
	if _, err := os.Stat(cmp.Or(cmd.Dir, ".")); err != nil {
		return nil, nil, fmt.Errorf("the command's directory: %w", err)
	}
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
