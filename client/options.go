package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

// Options configure a [Client]. The zero value is right and safe.
type Options struct {
	// Info names the client to the server.
	Info protocol.Implementation
	// Version pins one revision. By default it is the newest that the server has.
	Version protocol.Version
	// Handshake, without a Version, skips server/discover and starts with initialize.
	// It is for an old server that exits on a first request which it does not know.
	Handshake bool
	// Transport pins [Dial] to "http", "sse" or "websocket". By default a ws URL
	// gets a WebSocket, and an http URL Streamable HTTP or failing that SSE.
	Transport string

	// HTTPClient makes all HTTP requests, the WebSocket upgrade among them. Its
	// Timeout does not apply to streams that are meant to stay open.
	HTTPClient *http.Client
	// Header goes with each of them. No request goes to another origin than that
	// of the URL given to Dial, whatever the server says.
	Header http.Header
	// Token, if set, gives the bearer token for each of them, so it should keep a
	// token until that is about to expire. It may run concurrently. It implies Reconnect.
	Token func(context.Context) (string, error)
	// Reconnect makes a client from Dial replace a lost connection, and subscribe
	// again. Calls that were running fail with [ErrDisconnected]; none is repeated.
	// With Token or an HTTPClient, it also replaces a WebSocket before its token expires.
	Reconnect bool

	// The On functions run in the order of the server's messages, and hold up
	// those that follow: they must not wait for a call. They may run concurrently.

	// OnProgress gets the progress of every call; [WithProgress] that of one.
	OnProgress func(protocol.ProgressParams)
	// OnLog gets the server's log messages from LogLevel up, by default from info.
	OnLog    func(protocol.LogParams)
	LogLevel protocol.LogLevel
	// OnNotification gets every notification, of whatever method.
	OnNotification func(Notification)

	// These answer the server's questions, and the client declares a capability
	// for each that is set. Elicit fills in a form, whose defaults stand in for
	// the fields that it leaves out. Visit asks the user to open a URL.
	Elicit, Visit func(context.Context, protocol.ElicitParams) (protocol.ElicitResult, error)
	Sample        func(context.Context, protocol.SampleParams) (protocol.SampleResult, error)
	Roots         func(context.Context) ([]protocol.Root, error)

	// Observe sees each message that is sent, as for tracing.
	Observe Observer
	// OnMessage gets the JSON of each message that is sent or received, for
	// debugging. It may be called concurrently, and must not change or keep data.
	OnMessage func(sent bool, data []byte)

	// Answer, if set, gets every question as it was sent, in place of those four.
	// Capabilities, a JSON object, is declared in a handshake in place of the client's own.
	Answer       AnswerFunc
	Capabilities jsontext.Value

	// NoTasks leaves out the tasks extension. With it declared, a call that the
	// server turns into a task returns when the task has ended.
	NoTasks bool
	// Apps declares the extension MCP Apps, for a host that shows them. Such a client
	// also gets the tools that only apps may call, and must keep those from its model.
	Apps bool
	// MessageBytes bounds one message from the server; 16 MiB by default.
	MessageBytes int
}

// A Notification is a message from the server that wants no reply.
type Notification struct {
	Method string
	Params jsontext.Value // a JSON object, or nil
}

// limits are those of a server, where a client needs the same.
var limits = transport.Limits{}.WithDefaults()

// withDefaults checks the options and fills in their defaults.
func withDefaults(options []Options) (o Options, err error) {
	if len(options) > 0 {
		o = options[0]
	}
	o.Info.Name, o.Info.Version = cmp.Or(o.Info.Name, "mcpipe"), cmp.Or(o.Info.Version, "0")
	o.MessageBytes, o.Header = cmp.Or(max(o.MessageBytes, 0), limits.MessageBytes), o.Header.Clone()
	o.Reconnect = o.Reconnect || o.Token != nil
	if o.OnLog != nil {
		o.LogLevel = cmp.Or(o.LogLevel, protocol.LevelInfo)
	}
	switch {
	case len(options) > 1:
		err = errors.New("a client takes at most one Options")
	case o.Version != "" && !o.Version.Supported():
		err = fmt.Errorf("the revision %q is not one of %s", o.Version, protocol.Versions())
	case o.LogLevel != "" && !o.LogLevel.Valid():
		err = fmt.Errorf("%q is not a log level", o.LogLevel)
	}
	return o, err
}

func (o *Options) capabilities(v protocol.Version) any {
	if o.Capabilities != nil && !v.Stateless() {
		return o.Capabilities
	}
	var c protocol.ClientCapabilities
	if o.Elicit != nil || o.Visit != nil {
		c.Elicitation = &protocol.ElicitationCapability{Form: supported(o.Elicit != nil), URL: supported(o.Visit != nil)}
	}
	c.Sampling, c.Roots = supported(o.Sample != nil), supported(o.Roots != nil)
	if v.Stateless() && !o.NoTasks {
		c.Extensions = map[string]jsontext.Value{protocol.ExtensionTasks: jsontext.Value("{}")}
	}
	if o.Apps {
		extensions := map[string]jsontext.Value{protocol.ExtensionApps: protocol.AppSettings()}
		maps.Copy(extensions, c.Extensions)
		c.Extensions = extensions
	}
	return c
}

func supported(yes bool) *protocol.Supported {
	if yes {
		return new(protocol.Supported)
	}
	return nil
}

type progressKey struct{}

// WithProgress returns a context whose calls report their progress to report, in
// place of [Options.OnProgress] and under the same rules. A task reports only its
// status messages, numbered from 1.
func WithProgress(ctx context.Context, report func(protocol.ProgressParams)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

func (o *Options) progress(ctx context.Context) func(protocol.ProgressParams) {
	if report, ok := ctx.Value(progressKey{}).(func(protocol.ProgressParams)); ok {
		return report
	}
	return o.OnProgress
}
