package main

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers/proxy"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/middleware/search"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/state"
	"github.com/mcpipe/mcpipe/transport"
)

// A gateway is the server of "mcpipe serve" and "mcpipe dev".
type gateway struct {
	*console
	access      access
	storage     storage
	allow, deny []string
	pinsFile    string
	rate        int

	readOnly, search, trace, logRequests bool
	plainLog                             bool // the log is for people, also where it is not on a terminal

	use []pipeline.Middleware // of the command; it sees what auth lets in

	upstreams  upstreams
	secrets    secrets
	logger     zerolog.Logger
	background sync.WaitGroup // of the goroutines that follow files
}

// run serves until it is told to stop. start sets the upstreams before that.
func (g *gateway) run(ctx context.Context, start func(context.Context) error) error {
	if err := g.access.check(); err != nil {
		return err
	}
	backend, closeBackend, err := g.storage.open()
	if err != nil {
		return err
	}
	defer func() { _ = closeBackend() }()                  // every change is stored by then
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP) // the terminal has closed
	defer g.background.Wait()
	defer stop()

	g.logger = g.newLogger()
	srv, mux, err := g.newServer(ctx, backend)
	if err != nil {
		return err
	}
	defer g.upstreams.proxy.Close()
	if err := start(ctx); err != nil {
		return maskedError{err, g.secrets.mask(err.Error())}
	}
	if g.access.addr == "" {
		return srv.ServeStdio(ctx)
	}
	return srv.ListenAndServe(ctx, g.access.addr, mux)
}

// A maskedError has the text of its cause without secrets.
type maskedError struct {
	cause error
	text  string
}

func (e maskedError) Error() string { return e.text }
func (e maskedError) Unwrap() error { return e.cause }

func (g *gateway) newLogger() zerolog.Logger {
	var w io.Writer = &lineWriter{w: g.log, secrets: &g.secrets}
	if g.plainLog || g.bar.enabled {
		w = zerolog.ConsoleWriter{Out: w, NoColor: true, TimeFormat: time.TimeOnly}
	}
	return zerolog.New(w).Level(zerolog.InfoLevel).With().Timestamp().Logger()
}

func (g *gateway) newServer(ctx context.Context, backend state.Backend) (*mcpipe.Server, *http.ServeMux, error) {
	web := transport.HTTPOptions{PublicURL: g.access.publicURL, AllowedOrigins: g.access.origins}
	srv := mcpipe.New("mcpipe", version(), mcpipe.Options{Logger: &g.logger, Backend: backend, HTTP: web})
	mux := http.NewServeMux()
	mux.Handle("/", g.endpoint(srv))
	if g.trace {
		srv.Use(tracer{g.console, g.secrets.mask}.middleware)
	}
	if g.search {
		srv.Use(search.New(search.Options{}))
	}
	if g.logRequests {
		srv.Use(middleware.Log(middleware.LogOptions{}))
	}
	if g.access.hasAuth() {
		auth, err := g.access.auth(mux, backend, &g.logger)
		if err != nil {
			return nil, nil, exitError{exitUsage, err}
		}
		srv.Use(auth)
		g.follow(ctx, g.access.tokenFile, g.access.loadTokens)
	}
	srv.Use(g.use...)
	if g.rate > 0 {
		srv.Use(middleware.RateLimit("gateway", middleware.Rate{Limit: g.rate, Per: time.Minute}))
	}
	filters := []pipeline.Filter{g.upstreams.filter(g.allow, g.deny)}
	if g.readOnly {
		filters = append(filters, middleware.ReadOnly)
	}
	srv.Use(middleware.Filter(filters...))
	if g.pinsFile != "" {
		pins, err := proxy.OpenPins(g.pinsFile)
		if err != nil {
			return nil, nil, err
		}
		g.upstreams.defaults.Pins = pins
		g.follow(ctx, g.pinsFile, pins.Reload)
	}
	g.upstreams.mount(srv, g)
	return srv, mux, nil
}

// endpoint serves MCP at the usual paths, and at that of the public URL.
func (g *gateway) endpoint(srv *mcpipe.Server) http.Handler {
	public, _ := url.Parse(g.access.publicURL) // it has been checked
	paths := []string{"", "/mcp", "/sse", "/ws", strings.TrimSuffix(public.Path, "/")}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if slices.Contains(paths, strings.TrimSuffix(r.URL.Path, "/")) {
			srv.ServeHTTP(w, r)
		} else {
			http.Error(w, "MCP is served at /mcp", http.StatusNotFound)
		}
	})
}

// follow calls reload after each change to the file at path, if there is one.
func (g *gateway) follow(ctx context.Context, path string, reload func() error) {
	if path == "" {
		return
	}
	files := func() []string { return []string{path} }
	g.background.Go(func() {
		// The first change is from nothing, which covers a save since the file was read.
		for seen := (snapshot{}); awaitChange(ctx, seen, files); {
			seen = snapshotOf(files())
			if err := reload(); err != nil {
				g.logger.Error().Err(err).Msg("a file has a mistake")
			}
		}
	})
}

// childEnvironment returns the environment without the gateway's own secrets.
func (g *gateway) childEnvironment() []string {
	return withoutVariables(os.Environ(), append([]string{loginSecretVariable, redisPasswordVariable, secretVariable}, g.access.tokenVariables...))
}

func withoutVariables(environment, names []string) []string {
	return slices.DeleteFunc(slices.Clone(environment), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(names, name)
	})
}
