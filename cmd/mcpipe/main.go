// Command mcpipe starts new MCP servers, generates their registration code, talks
// to any MCP server from a shell, and serves as a gateway. Run "mcpipe help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/protocol"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitRefused     = 4
	exitDenied      = 5
	exitTimeout     = 6
	exitInterrupted = 130
)

const overview = `mcpipe starts new MCP servers, talks to any MCP server, and serves as a gateway to others.

Name the server by a URL (http, https, ws or wss), or by a command line after "--":

  mcpipe call http://127.0.0.1:8080/mcp greet name=Ada
  mcpipe call greet name=Ada -- go run .

Exit codes: 0 success, 1 the tool or command failed, 2 wrong usage, 3 no
connection, 4 the server refused, 5 not authorized, 6 timed out, 130 interrupted.`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, newConsole(os.Stdin, os.Stdout, os.Stderr, isTerminal), os.Args[1:]))
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && isatty.IsTerminal(f.Fd())
}

func run(ctx context.Context, con *console, args []string) int {
	root := &cobra.Command{Use: "mcpipe", Long: overview, Version: version(), SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(newCommand(con), genCommand(), listCommand(con), lintCommand(con), callCommand(con), readCommand(con), promptCommand(con),
		watchCommand(con), taskCommand(con), loginCommand(con), logoutCommand(con), installCommand(con),
		serveCommand(con), pinsCommand(con), devCommand(con))
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	root.SetArgs(args)
	root.SetOut(con.out)
	root.SetErr(con.log)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		return exitInterrupted
	case !parsed:
		err = exitError{exitUsage, explainParseError(err, cmd, args)}
	}
	code := exitCode(err)
	if code == exitUnreachable {
		err = explainUnreachable(err)
	}
	con.logf("mcpipe: %v", err)
	if code == exitUsage {
		con.logf("Run %q for usage.", cmd.CommandPath()+" --help")
	}
	return code
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// An exitError has the exit code for an error that says nothing more specific.
type exitError struct {
	code int
	error
}

func (e exitError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

func exitCode(err error) int {
	refusal, refused := errors.AsType[*protocol.Error](err)
	given, hasCode := errors.AsType[exitError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return exitTimeout
	case refused && (refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden ||
		refusal.Is(protocol.ErrUnauthorized) || refusal.Is(protocol.ErrForbidden)):
		return exitDenied
	case hasCode:
		return given.code
	case errors.Is(err, client.ErrDisconnected), errors.Is(err, client.ErrUnsubscribed):
		return exitUnreachable
	case refused:
		return exitRefused
	}
	return exitFailed
}

// say writes to the user, who cannot be told if that fails.
func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }
