package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

// An Upstream says how to reach a server. Set one of URL, Command and Dial. The
// functions get nil for an anonymous caller.
type Upstream struct {
	// Name tells the upstreams of one proxy apart. If it is set, the tools and
	// prompts of the server are called NAME_tool.
	Name string
	// KeepNames leaves that prefix out, for one upstream of a proxy. Name is then
	// only for logs and pins.
	KeepNames bool

	// URL is the http, https, ws or wss URL of the server.
	URL string
	// Command returns a new command that serves MCP on its standard input and
	// output, for that caller alone. Its Stderr is that of this process by default.
	Command func(*pipeline.Caller) *exec.Cmd
	// Dial returns a new connection for that caller alone. ctx bounds the connecting only.
	Dial func(ctx context.Context, caller *pipeline.Caller) (transport.Conn, error)

	// Header goes with every request to URL.
	Header http.Header
	// Credentials returns more headers, for the caller on whose behalf a request
	// to URL is made. It is called for each request.
	Credentials func(ctx context.Context, caller *pipeline.Caller) (http.Header, error)
	// HTTPClient makes the requests to URL. One from client/oauth signs the proxy in.
	HTTPClient *http.Client
	// Transport and Version pin what they do in [client.Options].
	Transport string
	Version   protocol.Version

	// Pins, if set, withholds a tool whose definition has changed until that is approved.
	Pins *Pins

	// TrustAddresses takes each remote address for one person, as on a private
	// network. Anonymous requests that have no session then keep their state upstream.
	// Without it, only those from this machine do, and any other is served by itself.
	TrustAddresses bool

	// Sessions bounds the sessions or processes at one time: by default 1,000, or 64 for a Command.
	Sessions int
	// Idle is how long one of them lasts without a request or a subscription; 30 minutes by default.
	Idle time.Duration
	// Timeout is how long a request waits for the server to connect, and for a list;
	// 10 seconds by default. The server's items are then left out until it answers.
	// Calls have no timeout here: use middleware.Timeout.
	Timeout time.Duration
	// MessageBytes bounds one message from the server; 16 MiB by default.
	MessageBytes int
}

// An upstream is an [Upstream] in use.
type upstream struct {
	Upstream
	proxy    *Proxy
	prefix   string // of its names, within the proxy
	lifetime context.Context
	stop     context.CancelFunc
	// successor is the upstream that has replaced this one. It is set before stop is called.
	successor atomic.Pointer[upstream]

	// stateless says that the server is one of the stateless era, so that the clients of
	// one caller need no sessions of their own. A WebSocket URL gets them all the same.
	stateless atomic.Bool
	// described holds the server's instructions, once they are known and if they are the same for all callers.
	described atomic.Pointer[string]
	// latest holds the list of each kind that any session has read last.
	latest map[pipeline.Kind]*atomic.Pointer[list]

	mu       sync.Mutex
	sessions map[owner]*session
	watches  map[watchKey]*watch
}

func newUpstream(p *Proxy, settings Upstream) (*upstream, error) {
	if err := settings.check(); err != nil {
		return nil, fmt.Errorf("upstream %q: %w", settings.Name, err)
	}
	u := &upstream{Upstream: settings, proxy: p, sessions: map[owner]*session{}, watches: map[watchKey]*watch{}}
	u.Header = u.Header.Clone()
	if u.Command != nil {
		u.Sessions = cmp.Or(u.Sessions, 64)
	}
	u.Sessions = cmp.Or(u.Sessions, 1000)
	u.Idle = cmp.Or(u.Idle, 30*time.Minute)
	u.Timeout = cmp.Or(u.Timeout, 10*time.Second)
	u.HTTPClient = cmp.Or(u.HTTPClient, &http.Client{Transport: client.DefaultTransport()})
	if u.Name != "" && !u.KeepNames {
		u.prefix = handlers.PortableName(u.Name, maxUpstreamName) + "_"
	}
	u.latest = map[pipeline.Kind]*atomic.Pointer[list]{}
	for kind := range listMethods {
		u.latest[kind] = new(atomic.Pointer[list])
	}
	u.lifetime, u.stop = context.WithCancel(p.lifetime)
	if u.Pins != nil {
		context.AfterFunc(u.lifetime, u.Pins.watch(func() { p.announce(nil, pipeline.KindTool) }))
	}
	return u, nil
}

func (u *Upstream) check() error {
	ways := slices.DeleteFunc([]bool{u.URL != "", u.Command != nil, u.Dial != nil}, func(set bool) bool { return !set })
	switch {
	case len(ways) != 1:
		return errors.New("set exactly one of URL, Command and Dial")
	case u.Sessions < 0 || u.Idle < 0 || u.Timeout < 0 || u.MessageBytes < 0:
		return errors.New("a limit is negative")
	case u.Version != "" && !u.Version.Supported():
		return fmt.Errorf("the revision %q is not one of %s", u.Version, protocol.Versions())
	case u.URL == "" && (len(u.Header) > 0 || u.Credentials != nil || u.HTTPClient != nil || u.Transport != ""):
		return errors.New("only an upstream with a URL takes Header, Credentials, HTTPClient or Transport")
	case u.URL == "":
		return nil
	case !slices.Contains([]string{"", pipeline.TransportHTTP, pipeline.TransportSSE, pipeline.TransportWebSocket}, u.Transport):
		return fmt.Errorf("the transport %q is not http, sse or websocket", u.Transport)
	}
	parsed, err := url.Parse(u.URL)
	if err != nil || parsed.Host == "" || !slices.Contains([]string{"http", "https", "ws", "wss"}, parsed.Scheme) {
		return errors.New("the URL must start with http://, https://, ws:// or wss:// and a host")
	}
	return nil
}

// fullPrefix returns what clients see before the upstream's names.
func (u *upstream) fullPrefix() string {
	if m := u.proxy.mount.Load(); m != nil {
		return m.prefix + u.prefix
	}
	return u.prefix
}

// connect opens a client for the caller of s. cleanUp, if set, follows the client's Close.
func (u *upstream) connect(ctx context.Context, s *session, options client.Options) (c *client.Client, cleanUp func(), err error) {
	defer func() {
		if cause := recover(); cause != nil { // in a function of the settings, on a goroutine of ours
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	options.Version, options.MessageBytes = u.Version, u.MessageBytes
	switch {
	case u.Command != nil:
		c, cleanUp, err = startProcess(ctx, u.Command(s.caller.Load()), options)
		if u.Version == "" && errors.Is(err, client.ErrDisconnected) { // some old servers exit on server/discover
			options.Handshake = true
			return startProcess(ctx, u.Command(s.caller.Load()), options)
		}
		return c, cleanUp, err
	case u.Dial != nil:
		conn, err := u.Dial(ctx, s.caller.Load())
		if err != nil {
			return nil, nil, err
		}
		c, err = client.Connect(ctx, conn, options)
		return c, nil, err
	}
	options.Transport, options.Header, options.HTTPClient = u.Transport, u.Header, u.HTTPClient
	if u.Credentials != nil {
		options.HTTPClient = new(*u.HTTPClient)
		options.HTTPClient.Transport = credentialed{cmp.Or(u.HTTPClient.Transport, http.DefaultTransport), s}
	}
	c, err = client.Dial(ctx, u.URL, options)
	return c, nil, err
}

// credentialed adds the credentials of a session's caller to its requests.
type credentialed struct {
	next    http.RoundTripper
	session *session
}

func (c credentialed) RoundTrip(r *http.Request) (*http.Response, error) {
	header, err := c.session.upstream.Credentials(r.Context(), c.session.caller.Load())
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		// This is a refusal, so that it does not read as a lost connection.
		return nil, errNoCredentials.WithCause(err)
	}
	r = r.Clone(r.Context())
	for name, values := range header {
		r.Header[http.CanonicalHeaderKey(name)] = values
	}
	return c.next.RoundTrip(r)
}

var errNoCredentials = protocol.ErrUnauthorized.Withf("there are no credentials for this caller")

func (u *upstream) instructions(ctx context.Context) string {
	if text := u.described.Load(); text != nil {
		return *text
	}
	conn, err := u.acquire(ctx, pipeline.FromContext(ctx))
	if err != nil {
		return ""
	}
	defer conn.release()
	return conn.server.Instructions
}
