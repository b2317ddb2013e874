package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpipe/mcpipe/cmd/mcpipe/internal/hostconfig"
	"github.com/mcpipe/mcpipe/protocol"
)

const serveHelp = `serve is a gateway. It serves the items of other MCP servers, or the operations of an
HTTP API, on stdio or with --http on HTTP and WebSocket:

  mcpipe serve https://example.com/mcp
  mcpipe serve --http 127.0.0.1:8080 -- npx -y @modelcontextprotocol/server-everything
  mcpipe serve --http :8080 --token-env TEAM_TOKEN --search --config .mcp.json
  mcpipe serve --openapi openapi.yaml --base-url https://shop.example/v1`

// serving holds the flags of "mcpipe serve" that say what is behind the gateway.
type serving struct {
	*gateway
	configFile           string
	single               hostconfig.Server
	headers, credentials []string
	checkOnly            bool
}

func serveCommand(con *console) *cobra.Command {
	s := &serving{gateway: &gateway{console: con}}
	cmd := &cobra.Command{
		Use:   "serve [flags] URL | --config FILE | --openapi FILE|URL | -- COMMAND...",
		Short: "Serve other servers, or an HTTP API, behind auth and filters", Long: serveHelp, DisableFlagsInUseLine: true,
	}
	flags := cmd.Flags()
	flags.StringVar(&s.configFile, "config", "", "serve the servers in a host's config `FILE`, and follow its edits")
	flags.BoolVar(&s.checkOnly, "check", false, "only read the config, and print the names of its servers")
	flags.StringVar(&s.single.OpenAPI, "openapi", "", "serve the operations of the API description at `FILE|URL`")
	flags.StringVar(&s.single.BaseURL, "base-url", "", "call that API at `URL`, in place of the server that it names")
	flags.StringArrayVar(&s.credentials, "credential", nil, "give that API's security scheme a value, as in `'apiKey=${NAME}'`; repeatable")
	flags.StringArrayVarP(&s.headers, "header", "H", nil, "send a header upstream, as in `'Authorization: Bearer ${NAME}'`; repeatable")
	flags.StringVar(&s.single.Transport, "transport", "", "reach the URL only by http, sse or websocket")
	flags.StringVar((*string)(&s.upstreams.defaults.Version), "revision", "", "speak only this MCP revision upstream, such as 2025-11-25")
	flags.DurationVar(&s.upstreams.defaults.Timeout, "connect-timeout", 10*time.Second, "leave an upstream's items out while it takes longer than this to start or to list them")
	flags.BoolVar(&s.upstreams.defaults.TrustAddresses, "trust-addresses", false, "without auth, take each remote address for one person, whose state upstream is kept")
	flags.StringVar(&s.pinsFile, "pins", "", "keep each tool's definition in `FILE`, and withhold one that changes")
	flags.StringSliceVar(&s.allow, "allow", nil, "serve only the items whose name or URI matches `PATTERN`, such as 'github_*'; repeatable")
	flags.StringSliceVar(&s.deny, "deny", nil, "hide the items whose name or URI matches `PATTERN`; repeatable")
	flags.BoolVar(&s.readOnly, "read-only", false, "hide the tools that are not marked read-only")
	flags.BoolVar(&s.search, "search", false, "list only search_tools and call_tool, which reach all the others")
	flags.IntVar(&s.rate, "rate", 0, "let each caller make `N` requests a minute")
	flags.BoolVar(&s.logRequests, "log", false, "log each request, without its arguments")
	flags.BoolVar(&s.trace, "trace", false, traceHelp)
	s.access.addListenFlags(flags)
	s.access.addOAuthFlags(flags)
	s.storage.addFlags(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := cmp.Or(checkNoneEmpty(cmd), s.parse(cmd, args)); err != nil {
			return err
		}
		if s.checkOnly {
			return s.check()
		}
		return s.run(cmd.Context(), s.start)
	}
	return cmd
}

func (s *serving) parse(cmd *cobra.Command, args []string) (err error) {
	if len(args) > 0 || s.configFile+s.single.OpenAPI == "" {
		s.single.URL, s.single.Command, args, err = findServer(cmd, args)
	}
	sources := slices.DeleteFunc([]string{s.configFile, s.single.OpenAPI, s.single.URL, strings.Join(s.single.Command, "")}, func(s string) bool { return s == "" })
	switch revision := s.upstreams.defaults.Version; {
	case err != nil:
		return fmt.Errorf("%w; or give --config or --openapi", err)
	case len(sources) != 1 || len(args) > 0:
		return usagef(`give one of a URL, --config, --openapi, and a command line after "--"; several servers need --config`)
	case s.checkOnly && s.configFile == "":
		return usagef("--check needs --config")
	case s.single.OpenAPI == "" && (s.single.BaseURL != "" || len(s.credentials) > 0):
		return usagef("--base-url and --credential need --openapi")
	case len(s.headers) > 0 && s.single.URL+s.single.OpenAPI == "", s.single.Transport != "" && s.single.URL == "":
		return usagef("--header and --transport need a URL")
	case revision != "" && !revision.Supported():
		return usagef("--revision is one of %s", protocol.Versions())
	case s.rate < 0 || s.upstreams.defaults.Timeout <= 0:
		return usagef("--rate and --connect-timeout have to be positive")
	}
	if err := errors.Join(fillVariables(s.headers), fillVariables(s.credentials)); err != nil {
		return err
	}
	s.single.Credentials = map[string]string{}
	for _, credential := range s.credentials {
		scheme, value, found := strings.Cut(credential, "=")
		if !found {
			return usagef("--credential takes the name of a security scheme and its value, as in 'apiKey=${NAME}'")
		}
		s.single.Credentials[scheme] = value
	}
	s.single.Header, err = parseHeaders(s.headers)
	return err
}

// checkNoneEmpty refuses an empty flag, as from a shell variable that is not set, which would turn a guard off.
func checkNoneEmpty(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if value := flag.Value.String(); value == "" || value == "[]" {
			err = usagef("--%s is empty", flag.Name)
		}
	})
	return err
}

var flagVariable = regexp.MustCompile(`\$\{\w+\}`)

// fillVariables fills in ${NAME}, so that a secret need not be on the command line, which other users can read.
func fillVariables(values []string) (err error) {
	for i := range values {
		values[i] = flagVariable.ReplaceAllStringFunc(values[i], func(written string) string {
			name := strings.Trim(written, "${}")
			value, isSet := os.LookupEnv(name)
			if !isSet {
				err = usagef("the variable %s is not set", name)
			}
			return value
		})
	}
	return err
}

func (s *serving) check() error {
	config, err := s.readConfig()
	if err != nil {
		return err
	}
	for _, warning := range config.Warnings {
		s.logf("mcpipe: %s", warning)
	}
	for _, server := range config.Servers {
		if err := s.println(oneLine(server.Name)); err != nil {
			return err
		}
	}
	return nil
}

// start sets the first upstreams. A mistake in them ends the command.
func (s *serving) start(ctx context.Context) error {
	if s.configFile != "" {
		return s.startConfig(ctx)
	}
	if len(s.single.Command) > 0 {
		if _, err := exec.LookPath(s.single.Command[0]); err != nil {
			return exitError{exitUnreachable, err}
		}
	}
	return s.upstreams.set(ctx, []hostconfig.Server{s.single})
}

// servingVariable lists the config files of the gateways that a process runs under.
const servingVariable = "MCPIPE_SERVING"

func (s *serving) readConfig() (hostconfig.Config, error) {
	dir, err := os.Getwd()
	if err != nil {
		return hostconfig.Config{}, err
	}
	home, _ := os.UserHomeDir() // most files do not need it
	config, err := hostconfig.Load(s.configFile, hostconfig.Environment{Lookup: os.LookupEnv, Home: home, Dir: dir})
	s.secrets.add(config.Secrets...)
	return config, err
}

func (s *serving) startConfig(ctx context.Context) error {
	// A host's file may name this gateway, which would start itself without end.
	path, err := filepath.Abs(s.configFile)
	if err != nil {
		return err
	}
	above := filepath.SplitList(os.Getenv(servingVariable))
	if slices.Contains(above, path) {
		return fmt.Errorf("%s names the gateway that serves it; that entry is not served", path)
	}
	s.upstreams.environment = append(s.upstreams.environment, servingVariable+"="+strings.Join(append(above, path), string(filepath.ListSeparator)))

	files := []string{path}
	seen, err := s.applyConfig(ctx, &files)
	if err != nil && !errors.Is(err, errUnfetched) {
		return err
	}
	s.background.Go(func() {
		for {
			if errors.Is(err, errUnfetched) {
				s.logger.Warn().Err(err).Msg("an API is left out until its description can be loaded")
			}
			if !awaitEdit(ctx, seen, files, errors.Is(err, errUnfetched)) {
				return
			}
			seen, err = s.applyConfig(ctx, &files)
			if err != nil && !errors.Is(err, errUnfetched) {
				s.logger.Error().Err(err).Msg("the config has a mistake, so nothing has changed")
			}
		}
	})
	return nil
}

// applyConfig reads the config, and updates the list of the files that it is made
// of. It returns how they were before, so that no save is missed.
func (s *serving) applyConfig(ctx context.Context, files *[]string) (snapshot, error) {
	var config hostconfig.Config
	var seen snapshot
	var err error
	for range 2 { // the first reading may name other files
		seen = snapshotOf(*files)
		config, err = s.readConfig()
		if slices.Equal(config.Files, *files) {
			break
		}
		*files = config.Files
	}
	if err != nil {
		return seen, err
	}
	for _, warning := range config.Warnings {
		s.logger.Warn().Msg(warning)
	}
	return seen, s.upstreams.set(ctx, config.Servers)
}

const retryInterval = 10 * time.Second

// awaitEdit waits for a change to files, or with retry for at most retryInterval. It reports false if ctx ends.
func awaitEdit(ctx context.Context, seen snapshot, files []string, retry bool) bool {
	wait := ctx
	if retry {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, retryInterval)
		defer cancel()
	}
	awaitChange(wait, seen, func() []string { return files })
	return ctx.Err() == nil
}
