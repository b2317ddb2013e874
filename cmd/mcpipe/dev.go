package main

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpipe/mcpipe/cmd/mcpipe/internal/hostconfig"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A developer serves the last good build of a server.
type developer struct {
	*gateway
	builder   builder
	arguments []string
	serving   string // the path of that build

	building atomic.Pointer[chan struct{}] // closed when the latest build has ended
	failed   atomic.Bool                   // whether that build failed
}

func devCommand(con *console) *cobra.Command {
	d := &developer{gateway: &gateway{console: con, plainLog: true}}
	d.use = []pipeline.Middleware{d.awaitBuild}
	cmd := &cobra.Command{
		Use: "dev [--http ADDR] [DIR] [-- ARGUMENT...]", Short: "Serve the stdio server in DIR, and rebuild it on each save", DisableFlagsInUseLine: true,
	}
	cmd.Flags().BoolVar(&d.trace, "trace", true, traceHelp)
	d.access.addListenFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := checkNoneEmpty(cmd); err != nil {
			return err
		}
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, d.arguments = args[:dash], args[dash:]
		}
		d.builder.dir, err = filepath.Abs(append(args[:len(args):len(args)], ".")[0])
		if err != nil {
			return err
		}
		if info, err := os.Stat(d.builder.dir); len(args) > 1 || err != nil || !info.IsDir() {
			return usagef("name one directory, which has the server's main package")
		}
		if !hasGoFiles(d.builder.dir) {
			return usagef("%s has no Go files; go to the directory of the server's main package, or name it", d.builder.dir)
		}
		d.builder.out, err = os.MkdirTemp("", "mcpipe-dev")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(d.builder.out) }()
		return d.run(cmd.Context(), d.start)
	}
	return cmd
}

func hasGoFiles(dir string) bool {
	names, _ := fs.Glob(os.DirFS(dir), "*.go") // the pattern is valid
	return len(names) > 0
}

func (d *developer) start(ctx context.Context) error {
	seen := d.rebuild(ctx)
	if d.access.addr == "" && d.interactive {
		d.logger.Warn().Msg("serving stdio, which is for a host that starts this command; to serve a URL, add --http 127.0.0.1:8080")
	}
	d.background.Go(func() {
		for awaitChange(ctx, seen, d.builder.sources) {
			seen = d.rebuild(ctx)
		}
	})
	return nil
}

// rebuild serves a new build if that is good. It returns how the sources were before it.
func (d *developer) rebuild(ctx context.Context) snapshot {
	start, ended := time.Now(), make(chan struct{})
	defer close(ended)
	if d.building.Swap(&ended) != nil {
		d.logger.Info().Msg("building again")
	}
	d.builder.findSources(ctx)
	seen := snapshotOf(d.builder.sources())
	path, err := d.builder.build(ctx)
	server := hostconfig.Server{Command: append([]string{path}, d.arguments...), Dir: d.builder.dir}
	if err == nil {
		err = tryServer(ctx, d.upstreams.command(server))
	}
	if err == nil {
		err = d.upstreams.set(ctx, []hostconfig.Server{server})
	}
	d.failed.Store(err != nil)
	switch {
	case ctx.Err() != nil:
	case err == nil:
		d.logger.Info().Msgf("built in %v", time.Since(start).Round(10*time.Millisecond))
		d.serving, path = path, d.serving
	case d.serving == "":
		d.logf("mcpipe: %v\nNothing is served until the next save.", err)
	default:
		d.logf("mcpipe: %v\nThe last good build is still served.", err)
	}
	_ = os.Remove(path) // what is still in use goes with its directory
	return seen
}

// awaitBuild holds lists and uses of items back while a build is under way, so that
// the first try after a save meets the new code. It warns when that cannot be.
func (d *developer) awaitBuild(next pipeline.Handler) pipeline.Handler {
	uses := []string{protocol.MethodCallTool, protocol.MethodReadResource, protocol.MethodGetPrompt}
	lists := []string{protocol.MethodListTools, protocol.MethodListResources, protocol.MethodListTemplates, protocol.MethodListPrompts}
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		isUse := slices.Contains(uses, req.Method)
		if isUse || slices.Contains(lists, req.Method) {
			select {
			case <-*d.building.Load():
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		if isUse && d.failed.Load() {
			d.logger.Warn().Msg("the last build failed, so this request does not see your latest edits")
		}
		return next.ServeMCP(ctx, req)
	})
}
