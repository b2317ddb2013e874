// Package transports tests the session layer and every transport from the wire.
package transports

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/integration_test/transports/fixture"
	"github.com/mcpipe/mcpipe/internal/wiretest/wire"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

type object = wire.Object

const (
	progressed = "notifications/progress"
	updated    = "notifications/resources/updated"
	sessionID  = "Mcp-Session-Id"
)

var (
	overHTTP  = []string{"http", "sse", "websocket"}
	inProcess = append([]string{"memory"}, overHTTP...)
	everyWay  = append([]string{"stdio"}, inProcess...)
)

// childEnv makes the test binary the fixture server, as a childConfig says.
const childEnv = "MCPIPE_TEST_CHILD"

type childConfig struct {
	Limits transport.Limits
	Addr   string // for HTTP
	Stdio  bool
}

func TestMain(m *testing.M) {
	var config childConfig
	if json.Unmarshal([]byte(os.Getenv(childEnv)), &config) != nil {
		os.Exit(m.Run())
	}
	if err := config.run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (c childConfig) run(ctx context.Context) error {
	srv := fixture.New(mcpipe.Options{Limits: c.Limits})
	srv.OnShutdown(func(context.Context) error { _, err := fmt.Fprintln(os.Stderr, "hook ran"); return err })
	// Cancellations are let in during a shutdown, so a test can end a call with one.
	srv.Use(func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			if req.Method == protocol.NotifyCancelled {
				srv.Open("slow")
			}
			return next.ServeMCP(ctx, req)
		})
	})
	if c.Addr == "" {
		return srv.ServeStdio(ctx)
	}
	if c.Stdio {
		conn, err := transport.Stdio()
		if err != nil {
			return err
		}
		go func() { _ = srv.ServeConn(ctx, conn) }()
	}
	return srv.ListenAndServe(ctx, c.Addr, nil)
}

func (c childConfig) command() *exec.Cmd {
	config, _ := json.Marshal(c)
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), childEnv+"="+string(config), "GORACE=atexit_sleep_ms=0")
	return cmd
}

// A child is the fixture in a process of its own, and a client on its stdio.
type child struct {
	*wire.Client
	process *os.Process
	exit    func() (status int, stderr string)
}

func spawn(t *testing.T, config childConfig, version string) *child {
	t.Helper()
	cmd, stderr := config.command(), new(bytes.Buffer)
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, far, err := os.Pipe()
	must(t, err)
	cmd.Stdout, cmd.Stderr = far, stderr
	must(t, cmd.Start())
	must(t, far.Close())
	c := &child{process: cmd.Process, exit: sync.OnceValues(func() (int, string) {
		defer time.AfterFunc(wire.Patience, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode(), stderr.String()
	})}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _, printed := c.exit(); strings.Contains(printed, "DATA RACE") {
			t.Error(printed)
		}
		_ = stdout.Close()
	})
	c.Client = wire.Lines(t, stdout, stdin, version)
	return c
}

// A site is the fixture in this process, behind an http.Server.
type site struct {
	*fixture.Server
	wire.Endpoint
	t   *testing.T
	web *http.Server
}

// newSite serves on loopback. Each of the changes may set up the http.Server.
func newSite(t *testing.T, options mcpipe.Options, changes ...func(*site)) *site {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return serveOn(t, listener, dialWithFixedBuffer, options, changes...)
}

// dialWithFixedBuffer keeps the kernel from taking megabytes for a client that does not read.
func dialWithFixedBuffer(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return conn, conn.(*net.TCPConn).SetReadBuffer(128 << 10)
}

func serveOn(t *testing.T, listener net.Listener, dial func(context.Context, string, string) (net.Conn, error), options mcpipe.Options, changes ...func(*site)) *site {
	srv, pool := fixture.New(options), &http.Transport{DialContext: dial, MaxIdleConnsPerHost: 16}
	s := &site{srv, wire.Endpoint{Server: srv.Server, URL: "http://" + listener.Addr().String() + "/mcp", HTTP: &http.Client{Transport: pool}, Dial: dial}, t,
		&http.Server{Addr: listener.Addr().String(), Handler: srv, ConnState: func(conn net.Conn, state http.ConnState) {
			if tcp, ok := conn.(*net.TCPConn); ok && state == http.StateNew {
				_ = tcp.SetWriteBuffer(128 << 10) // so that a client that does not read is soon felt
			}
		}}}
	for _, change := range changes {
		change(s)
	}
	go func() { _ = s.web.Serve(listener) }()
	t.Cleanup(func() {
		_ = s.web.Close()
		pool.CloseIdleConnections()
		_ = srv.Shutdown(t.Context()) // that has ended, so this cancels what still runs
	})
	return s
}

// inBubble runs test on a fake clock, against a site that is reached through memory.
func inBubble(t *testing.T, options mcpipe.Options, test func(*testing.T, *site), changes ...func(*site)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // then every goroutine must have ended
		l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
		test(t, serveOn(t, l, l.dial, options, changes...))
	})
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error   { close(l.closed); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }

// pass lets time pass in a bubble, and everything settle.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *site) connect(over, version string) *wire.Client {
	s.t.Helper()
	c := s.Connect(s.t, over, version)
	s.t.Cleanup(c.Close)
	return c
}

// do sends an HTTP request, as wire.Endpoint.Do does.
func (s *site) do(method, body string, headers ...string) *wire.Response {
	s.t.Helper()
	r, err := s.Do(s.t.Context(), method, body, headers...)
	must(s.t, err)
	s.t.Cleanup(r.Close)
	return r
}

// at returns the site as reached by another URL.
func (s *site) at(reference string) *site {
	other := *s
	other.Endpoint = s.Resolve(reference)
	return &other
}

// as returns the site as reached with a token of withAuth.
func (s *site) as(token string) *site {
	other := *s
	other.Header = http.Header{"Authorization": {"Bearer " + token}}
	return &other
}

// withAuth accepts tokens of the form subject, subject.anything, or subject.1s for one that expires.
func withAuth(s *site) {
	s.Use(middleware.Auth(middleware.AuthOptions{Verifier: middleware.VerifierFunc(func(_ context.Context, token string) (*pipeline.Caller, error) {
		subject, rest, _ := strings.Cut(token, ".")
		caller := &pipeline.Caller{Subject: subject}
		if life, err := time.ParseDuration(rest); err == nil {
			caller.Expiry = time.Now().Add(life)
		}
		return caller, nil
	})}))
}

// each runs test in parallel for each of the transports, in both eras.
func each(t *testing.T, transports []string, test func(t *testing.T, over, version string)) {
	for _, over := range transports {
		for _, version := range []string{wire.Handshake, wire.Stateless} {
			t.Run(over+"/"+version, func(t *testing.T) {
				t.Parallel()
				test(t, over, version)
			})
		}
	}
}

// connect starts a fixture, and connects to it.
func connect(t *testing.T, over, version string, limits transport.Limits) *wire.Client {
	t.Helper()
	if over == "stdio" {
		return spawn(t, childConfig{Limits: limits}, version).Client
	}
	return newSite(t, mcpipe.Options{Limits: limits}).connect(over, version)
}

// hold starts a call that waits for a latch, and returns once it runs.
func hold(c *wire.Client, tool, latch string) string {
	c.T.Helper()
	id := c.Start("tools/call", wire.Tool(tool, object{"text": latch}))
	c.Take(func(m wire.Message) bool { return m.Get("params", "message") == latch })
	return id
}

// await waits for a latch, by way of the client.
func await(c *wire.Client, latch string) {
	c.T.Helper()
	want(c.T, c.Request("tools/call", object{"name": "hold", "arguments": object{"text": latch}}).Text(), latch)
}

// quiet checks that the connection works, and that nothing else has come.
func quiet(c *wire.Client) {
	c.T.Helper()
	want(c.T, c.Call("echo", object{"text": "alive"}).Text(), "alive")
	if unread := c.Unread(); len(unread) > 0 {
		c.T.Errorf("unexpected messages: %.500v", fmt.Sprint(unread))
	}
}

func whoami(c *wire.Client) wire.Message {
	c.T.Helper()
	return wire.Parse([]byte(c.Call("whoami", nil).Text()), 0)
}

func call(version, tool string, arguments object) string {
	return wire.Encode(version, "raw", "tools/call", wire.Tool(tool, arguments))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %.300s, want %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t testing.TB, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Fatalf("%q is not in %.500s", part, got)
	}
}

func isOpen(latch chan struct{}) bool {
	select {
	case <-latch:
		return true
	default:
		return false
	}
}

func receive[T any](t testing.TB, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(wire.Patience):
		t.Fatal("it never happened")
	}
	return value
}
