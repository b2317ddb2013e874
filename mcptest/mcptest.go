// Package mcptest tests MCP servers and middleware, in the spirit of
// net/http/httptest. Calls pass through a real client, a real transport and the
// server's whole pipeline, but through no socket.
//
//	stats, err := mcptest.Call[Stats](t.Context(), srv, "summarize", SummarizeIn{Numbers: numbers})
//
// Nothing here shuts a server down, so one server can serve many tests. Under
// testing/synctest or a leak detector, call its Shutdown yourself.
package mcptest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

// Options say who calls, and how. By default that is an anonymous client of the
// newest revision, over Streamable HTTP.
type Options struct {
	// Caller is handed to the server as already authenticated. To test the
	// authentication itself, put a token in Header instead.
	Caller *pipeline.Caller
	Header http.Header
	// Version is the revision to speak. See also [Eras].
	Version protocol.Version
	// Transport is "http", "sse", "websocket" or "memory". The last has no HTTP
	// request, as stdio has none.
	Transport string

	// Handler, typically a ServeMux with the server on it, gets the HTTP requests
	// in place of the server. Path is their path and query; "/" by default.
	Handler http.Handler
	Path    string

	// Answers are given to the server's questions, each once. The client declares
	// only the capabilities that they and Roots need.
	Answers []Answer
	Roots   []protocol.Root
	// NoTasks leaves out the tasks extension.
	NoTasks bool
	// Apps declares the extension MCP Apps, which tools that only apps may call need.
	Apps bool
}

// Eras runs test twice, as subtests: with the newest revision, and with the last
// one that has a handshake.
func Eras(t *testing.T, test func(t *testing.T, v protocol.Version)) {
	t.Helper()
	newest := protocol.Versions()[0]
	for _, v := range []protocol.Version{newest, newest.Negotiate()} {
		t.Run(string(v), func(t *testing.T) { test(t, v) })
	}
}

// Call connects, calls a tool as [client.Call] does, and disconnects. The error
// may also be a refusal to connect, or say that an [Answer] was never asked for.
func Call[Out any](ctx context.Context, srv *mcpipe.Server, tool string, arguments any, options ...Options) (out Out, err error) {
	c, err := Dial(ctx, srv, options...)
	if err != nil {
		return out, err
	}
	out, err = client.Call[Out](ctx, c.Client, tool, arguments)
	if unasked := c.Close(); err == nil {
		return out, unasked
	}
	if text := err.Error(); errors.Is(err, protocol.ErrMissingCapability) && (strings.Contains(text, "elicitation") || strings.Contains(text, "sampling")) {
		err = fmt.Errorf("%w; give the question an answer in mcptest.Options.Answers", err)
	}
	return out, errors.Join(err, c.script.unexpected())
}

// A Client is a client of one server that records the notifications it gets.
type Client struct {
	*client.Client
	recorder
	script script
	close  func() error
}

// Connect is [Dial] for a test that expects it to work. The client is closed
// when the test ends.
func Connect(t testing.TB, srv *mcpipe.Server, options ...Options) *Client {
	t.Helper()
	c, err := Dial(t.Context(), srv, options...)
	if err != nil {
		t.Fatalf("mcptest: %v", err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("mcptest: %v", err)
		}
	})
	return c
}

// Dial connects to srv, whose requests see the values of ctx. It takes at most
// one [Options].
func Dial(ctx context.Context, srv *mcpipe.Server, options ...Options) (*Client, error) {
	if len(options) > 1 {
		return nil, errors.New("mcptest takes at most one Options")
	}
	o := append(options, Options{})[0]
	c := new(Client)
	settings := client.Options{
		Info: protocol.Implementation{Name: "mcptest"}, Version: cmp.Or(o.Version, protocol.Versions()[0]), NoTasks: o.NoTasks, Apps: o.Apps,
		LogLevel: protocol.LevelDebug, OnNotification: c.record, OnProgress: func(protocol.ProgressParams) {},
	}
	if err := c.script.load(o, &settings); err != nil {
		return nil, err
	}
	values := context.WithoutCancel(ctx)
	if o.Caller != nil {
		values = pipeline.WithCaller(values, o.Caller)
	}
	var stop func()
	var err error
	if o.Transport == pipeline.TransportMemory {
		if o.Header != nil || o.Handler != nil || o.Path != "" {
			return nil, errors.New("the memory transport has no Header, Handler or Path")
		}
		var conn transport.Conn
		conn, stop = servePipe(values, srv)
		c.Client, err = client.Connect(ctx, conn, settings)
	} else {
		if o.Handler == nil {
			o.Handler = srv
		}
		settings.Header, settings.Transport = o.Header, cmp.Or(o.Transport, pipeline.TransportHTTP)
		settings.HTTPClient, stop = serveHTTP(values, o.Handler)
		c.Client, err = client.Dial(ctx, "http://localhost"+cmp.Or(o.Path, "/"), settings)
	}
	if err != nil {
		stop()
		return nil, err
	}
	c.close = sync.OnceValue(func() error {
		defer stop()
		return errors.Join(c.Client.Close(), c.script.unexpected(), c.script.unasked())
	})
	return c, nil
}

// Close disconnects. It reports a question that had no [Answer], and an Answer
// that had no question.
func (c *Client) Close() error { return c.close() }
