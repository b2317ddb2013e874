package main

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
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
	lifetime  context.Context // of the builds, whichever request starts them

	mu      sync.Mutex // is held during a build
	seen    snapshot   // the sources as they were before the latest build
	failed  bool       // whether that build failed
	serving string     // the path of the last good build

	info atomic.Pointer[protocol.Implementation] // what that build calls itself
}

func devCommand(con *console) *cobra.Command {
	d := &developer{gateway: &gateway{console: con, plainLog: true}}
	d.use = []pipeline.Middleware{d.awaitBuild, d.introduce}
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
	d.lifetime = ctx
	d.rebuild(ctx)
	if d.access.addr == "" && d.interactive {
		d.logger.Warn().Msg("serving stdio, which is for a host that starts this command; to serve a URL, add --http 127.0.0.1:8080")
	}
	d.background.Go(func() {
		for pause(ctx) {
			d.refresh()
		}
	})
	return nil
}

// refresh builds again if a file has been saved, and reports whether the latest build is good.
func (d *developer) refresh() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := snapshotOf(d.builder.sources())
	if !maps.Equal(now, d.seen) && awaitQuiet(d.lifetime, now, d.builder.sources) {
		d.logger.Info().Msg("building again")
		d.rebuild(d.lifetime)
	}
	return !d.failed
}

// rebuild serves a new build if that is good.
func (d *developer) rebuild(ctx context.Context) {
	start := time.Now()
	d.seen = d.builder.snapshot(ctx)
	var info protocol.Implementation
	path, err := d.builder.build(ctx)
	server := hostconfig.Server{Command: append([]string{path}, d.arguments...), Dir: d.builder.dir}
	if err == nil {
		info, err = tryServer(ctx, d.upstreams.command(server))
	}
	if err == nil {
		err = d.upstreams.set(ctx, []hostconfig.Server{server})
	}
	d.failed = err != nil
	switch {
	case ctx.Err() != nil:
	case err == nil:
		d.logger.Info().Msgf("built in %v", time.Since(start).Round(10*time.Millisecond))
		d.info.Store(&info)
		d.serving, path = path, d.serving
	case d.serving == "":
		d.logf("mcpipe: %v\nNothing is served until the next save.", err)
	default:
		d.logf("mcpipe: %v\nThe last good build is still served.", err)
	}
	_ = os.Remove(path) // what is still in use goes with its directory
}

// awaitBuild holds lists and uses of items back until what has been saved is built, so that
// the first try after a save meets the new code. It warns when that cannot be.
func (d *developer) awaitBuild(next pipeline.Handler) pipeline.Handler {
	uses := []string{protocol.MethodCallTool, protocol.MethodReadResource, protocol.MethodGetPrompt}
	lists := []string{protocol.MethodListTools, protocol.MethodListResources, protocol.MethodListTemplates, protocol.MethodListPrompts}
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		isUse := slices.Contains(uses, req.Method)
		if isUse || slices.Contains(lists, req.Method) {
			isGood := d.refresh()
			if isUse && !isGood {
				d.logger.Warn().Msg("the last build failed, so this request does not see your latest edits")
			}
		}
		return next.ServeMCP(ctx, req)
	})
}

// introduce gives clients the name of the developer's server in place of the gateway's.
func (d *developer) introduce(next pipeline.Handler) pipeline.Handler {
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		result, err := next.ServeMCP(ctx, req)
		info := d.info.Load()
		if info == nil {
			return result, err
		}
		if description, ok := result.(*protocol.DiscoverResult); ok {
			description.Info = *info
		}
		if req.Version.Stateless() {
			req.SetResultMeta(protocol.MetaServerInfo, info)
		}
		return result, err
	})
}
