package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/protocol"
)

// A remote is a command that talks to a server.
type remote struct {
	*console
	*client.Client // set once connected
	options        client.Options
	json, trace    bool
	headers        []string
	timeout        time.Duration
	canLogIn       bool   // "mcpipe login" would give this command a token
	name           string // of the command, such as "call"
	url            string // of the server, unless a command line starts it
}

// An action is a command's work. A plan checks the arguments that do not name the
// server, so that a mistake is found before anything is started.
type (
	action func(ctx context.Context) error
	plan   func(args []string) (action, error)
)

var (
	serverURL  = regexp.MustCompile(`^(?i:https?|wss?)://[^/]`)
	schemeless = regexp.MustCompile(`^[\w\[][\w.:\]-]*(:\d+/?$|/[^/?][^?]*)`) // stops at the query, where a token may be
)

// command returns the command "name [URL] operands [-- COMMAND...]".
func (r *remote) command(name, operands, short string, plan plan) *cobra.Command {
	r.name = name
	cmd := &cobra.Command{Use: name + " [URL] " + operands + " [-- COMMAND...]", Short: short, DisableFlagsInUseLine: true}
	flags := cmd.Flags()
	flags.BoolVar(&r.json, "json", false, "print JSON")
	flags.BoolVar(&r.trace, "trace", false, traceHelp)
	flags.StringArrayVarP(&r.headers, "header", "H", nil, "send the HTTP header `\"Name: value\"`; repeatable")
	flags.DurationVar(&r.timeout, "timeout", 0, "give up after this long, such as 30s")
	flags.StringVar((*string)(&r.options.Version), "revision", "", "speak only this MCP revision, such as 2025-11-25")
	flags.StringVar(&r.options.Transport, "transport", "", "reach a URL only by http, sse or websocket")
	flags.StringVar((*string)(&r.options.LogLevel), "log-level", "", "print the server's log messages from this level up, such as info")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		url, line, args, err := findServer(cmd, args)
		if err != nil {
			return err
		}
		if err := r.configure(url); err != nil {
			return err
		}
		work, err := plan(args)
		if err != nil {
			return err
		}
		ctx, cancel := r.withTimeout(cmd.Context())
		defer cancel()
		err = r.run(ctx, url, line, work)
		if r.canLogIn {
			return suggestLogin(err, url)
		}
		return err
	}
	return cmd
}

// findServer takes the server's URL or its command line out of args, and returns the rest.
func findServer(cmd *cobra.Command, args []string) (url string, line, rest []string, err error) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 && dash < len(args) {
		return "", args[dash:], args[:dash], nil
	}
	if at := slices.IndexFunc(args, serverURL.MatchString); at >= 0 {
		return args[at], nil, slices.Concat(args[:at], args[at+1:]), nil
	}
	if at := slices.IndexFunc(args, schemeless.MatchString); at >= 0 {
		return "", nil, nil, usagef("the server's URL needs a scheme, as in http://%s", schemeless.FindString(args[at]))
	}
	return "", nil, nil, usagef(`name the server: a URL, or a command line after "--"`)
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for i, line := range lines {
		name, value, found := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, usagef(`header %d is not of the form "Name: value"`, i+1) // its text may be a secret
		}
		header.Add(name, value)
	}
	return header, nil
}

func (r *remote) configure(url string) error {
	r.url = url
	o := &r.options
	o.Apps = true // a developer needs the tools that only apps call, too
	switch {
	case url == "" && (len(r.headers) > 0 || o.Transport != ""):
		return usagef("--header and --transport need a URL")
	case !slices.Contains([]string{"", "http", "sse", "websocket"}, o.Transport):
		return usagef("--transport is http, sse or websocket")
	case o.Version != "" && !o.Version.Supported():
		return usagef("--revision is one of %s", protocol.Versions())
	case o.LogLevel != "" && !o.LogLevel.Valid():
		return usagef("--log-level is debug, info, notice, warning, error, critical, alert or emergency")
	}
	var err error
	o.Header, err = parseHeaders(r.headers)
	if err != nil {
		return err
	}
	r.useStoredTokens(url)
	if r.trace {
		o.OnMessage = tracer{console: r.console}.message
	}
	if r.bar.enabled {
		o.OnProgress = r.bar.show
	}
	if r.interactive {
		user := &interview{console: r.console}
		o.Elicit, o.Visit = user.ask, user.ask
	}
	if o.LogLevel != "" {
		o.OnLog = func(p protocol.LogParams) {
			text, isText := p.Data.(string)
			if !isText {
				data, _ := encode.Marshal(p.Data) // it came from JSON
				text = string(data)
			}
			r.logf("%s: %s", p.Level, text)
		}
	}
	return nil
}

func (r *remote) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, r.timeout, fmt.Errorf("gave up after %v: %w", r.timeout, context.DeadlineExceeded))
}

// slowStart is how long a started server may be silent before a user at a terminal is told.
const slowStart = 5 * time.Second

func (r *remote) start(ctx context.Context, line []string) (*client.Client, error) {
	if r.interactive {
		notice := time.AfterFunc(slowStart, func() {
			r.logf("mcpipe: still waiting for the server to answer on stdio; if it serves HTTP, run it by itself and give its URL")
		})
		defer notice.Stop()
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), line[0], line[1:]...) // Close ends it in good order
	cmd.Stderr = r.log
	return client.Start(ctx, cmd, r.options)
}

func (r *remote) run(ctx context.Context, url string, line []string, work action) (err error) {
	if url != "" {
		r.Client, err = client.Dial(ctx, url, r.options)
	} else {
		r.Client, err = r.start(ctx, line)
	}
	if err != nil {
		return exitError{exitUnreachable, err}
	}
	defer func() {
		r.bar.clear()
		err := r.Close()
		if err != nil && ctx.Err() == nil { // an interrupt from the terminal has reached the server too
			r.logf("mcpipe: %v", err)
		}
	}()
	err = work(ctx)
	if left, ok := errors.AsType[*client.TaskError](err); ok && url != "" && !errors.Is(err, protocol.ErrTaskNotFound) {
		err = fmt.Errorf("%w\nTo ask for its result, run: mcpipe task %s %s", err, shellWord(withoutSecrets(url)), shellWord(left.ID))
	}
	if !r.interactive && errors.Is(err, protocol.ErrMissingCapability) && strings.Contains(err.Error(), "elicitation") {
		return fmt.Errorf("%w; forms need a terminal, on standard input and standard error", err)
	}
	return err
}
