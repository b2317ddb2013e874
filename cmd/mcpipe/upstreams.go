package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"reflect"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/client/oauth"
	"github.com/mcpipe/mcpipe/cmd/mcpipe/internal/hostconfig"
	"github.com/mcpipe/mcpipe/handlers/proxy"
	"github.com/mcpipe/mcpipe/pipeline"
)

// upstreams are the servers behind a gateway. One goroutine at a time sets them.
type upstreams struct {
	defaults    proxy.Upstream
	environment []string // of children

	server  *mcpipe.Server
	proxy   *proxy.Proxy
	apis    apis
	log     io.Writer
	logger  *zerolog.Logger
	secrets *secrets

	// current has the MCP servers by their names.
	current   atomic.Pointer[map[string]hostconfig.Server]
	keepNames bool // there is only one upstream
}

func (u *upstreams) mount(srv *mcpipe.Server, g *gateway) {
	u.server, u.proxy, u.log, u.logger, u.secrets = srv, proxy.New(), g.log, &g.logger, &g.secrets
	u.environment = g.childEnvironment()
	u.current.Store(&map[string]hostconfig.Server{})
	u.apis.loaded.Store(new([]*api))
	srv.Mount("", &u.apis)
	srv.Mount("", u.proxy)
}

// set makes servers the upstreams, and leaves those running that have not changed.
// After any error but errUnfetched, nothing has changed.
func (u *upstreams) set(ctx context.Context, servers []hostconfig.Server) error {
	keepNames := len(servers) == 1
	var proxied []hostconfig.Server
	var described []*api
	trial := proxy.New() // it checks the settings, and connects to nothing
	defer trial.Close()
	for _, server := range servers {
		u.secrets.add(secretsOf(server)...)
		if server.OpenAPI != "" {
			described = append(described, newAPI(server, keepNames))
			continue
		}
		if err := trial.Set(u.upstream(server, keepNames)); err != nil {
			return exitError{exitUsage, err}
		}
		proxied = append(proxied, server)
	}
	changed, err := u.apis.set(ctx, described, u.logger)
	if err != nil && !errors.Is(err, errUnfetched) {
		return err
	}
	if changed {
		_ = u.server.AnnounceList(ctx, pipeline.KindTool) // after an error, the server has other replicas read again
	}
	return errors.Join(err, u.setProxied(proxied, keepNames))
}

func (u *upstreams) setProxied(servers []hostconfig.Server, keepNames bool) (err error) {
	next := map[string]hostconfig.Server{}
	for _, server := range servers {
		next[server.Name] = server
	}
	last := *u.current.Swap(&next)
	for name := range last {
		if _, stays := next[name]; !stays {
			u.proxy.Remove(name)
			u.logger.Info().Str("upstream", name).Msg("no longer serving")
		}
	}
	for _, server := range servers {
		if keepNames == u.keepNames && reflect.DeepEqual(last[server.Name], server) {
			continue
		}
		err = errors.Join(err, u.proxy.Set(u.upstream(server, keepNames)))
		if server.Name != "" {
			u.logger.Info().Str("upstream", server.Name).Msg("serving")
		}
	}
	u.keepNames = keepNames
	return err
}

func (u *upstreams) upstream(server hostconfig.Server, keepNames bool) proxy.Upstream {
	upstream := u.defaults
	upstream.Name, upstream.KeepNames = server.Name, keepNames
	if server.URL == "" {
		upstream.Command = func(*pipeline.Caller) *exec.Cmd { return u.command(server) }
		return upstream
	}
	upstream.URL, upstream.Transport, upstream.Header = server.URL, server.Transport, server.Header
	login, err := loginFor([]string{server.URL}, oauth.Options{Base: client.DefaultTransport()})
	if err == nil && server.Header.Get("Authorization") == "" {
		upstream.HTTPClient = &http.Client{Transport: &loginHint{next: login, url: server.URL, logger: u.logger}}
	}
	return upstream
}

func (u *upstreams) command(server hostconfig.Server) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), findProgram(server), server.Command[1:]...) //nolint:gosec // the user names it, and the proxy ends it
	cmd.Dir = server.Dir
	cmd.Env = withoutVariables(u.environment, server.Unset)
	if server.Dir != "" {
		cmd.Env = append(cmd.Env, "PWD="+server.Dir)
	}
	for name, value := range server.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Stderr = &lineWriter{w: u.log, prefix: "[" + oneLine(cmp.Or(server.Name, filepath.Base(server.Command[0]))) + "] ", secrets: u.secrets}
	return cmd
}

// findProgram looks for a server's program in the PATH that its entry sets, as hosts do.
func findProgram(server hostconfig.Server) string {
	program := server.Command[0]
	if filepath.Base(program) != program {
		return program
	}
	for _, dir := range filepath.SplitList(server.Env["PATH"]) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(server.Dir, dir)
		}
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path
		}
	}
	return program
}

// A loginHint logs the command to run when an upstream begins to ask for a token.
type loginHint struct {
	next    http.RoundTripper
	url     string
	logger  *zerolog.Logger
	refused atomic.Bool
}

func (h *loginHint) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := h.next.RoundTrip(r)
	refused := err == nil && response.StatusCode == http.StatusUnauthorized
	if wasRefused := h.refused.Swap(refused); refused && !wasRefused {
		h.logger.Warn().Msg("an upstream wants a token; to sign in, " + loginAdvice(h.url, nil))
	}
	return response, err
}
