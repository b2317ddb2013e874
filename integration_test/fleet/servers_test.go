package fleet

import (
	"bytes"
	"context"
	"crypto/sha1"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mcpipe/mcpipe/integration_test/internal/rig"
)

const patience = 30 * time.Second

// eventually polls for what another process does not signal.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

func await[T any](t testing.TB, what string, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(patience):
		t.Fatalf("waited %v for %s", patience, what)
		panic("unreachable")
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// A server is a redis-server process.
type server struct {
	*rig.Process
	t      testing.TB
	admin  *goredis.Client
	port   string
	config string
}

// startRedis takes lines of configuration. By default nothing is kept on disk.
func startRedis(t testing.TB, lines ...string) *server {
	t.Helper()
	s := newServer(t, append([]string{`save ""`, "repl-diskless-sync-delay 0"}, lines...))
	s.start()
	return s
}

func newServer(t testing.TB, lines []string) *server {
	dir, addr := t.TempDir(), rig.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	s := &server{Process: &rig.Process{Addr: addr}, t: t, port: port, config: filepath.Join(dir, "redis.conf"),
		admin: closing(t, goredis.NewClient(&goredis.Options{Addr: addr}))}
	lines = append([]string{"bind 127.0.0.1", "port " + port, "dir " + dir}, lines...)
	must(t, os.WriteFile(s.config, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	return s
}

func (s *server) start(args ...string) {
	s.t.Helper()
	s.Process = rig.Start(s.t, s.Addr, rig.Tool(s.t, "redis-server"), append([]string{s.config}, args...)...)
}

func (s *server) do(args ...any) {
	s.t.Helper()
	must(s.t, s.admin.Do(s.t.Context(), args...).Err())
}

func (s *server) awaitInfo(text string) {
	s.t.Helper()
	eventually(s.t, text, func() bool { return strings.Contains(s.admin.Info(s.t.Context()).Val(), text) })
}

func closing[C goredis.UniversalClient](t testing.TB, client C) C {
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// A wire is a TCP relay in front of Redis that counts round trips and has faults.
type wire struct {
	addr      string
	trips     atomic.Int64 // without greetings and background traffic
	loseReply atomic.Bool  // cut the connection in place of the next trip's reply
	dark      atomic.Bool  // pass nothing
	era       atomic.Int64 // connections of an earlier era pass nothing, and stay open

	bytesPerSecond atomic.Int64 // if set, of each connection in each direction
}

// backgroundMarks are in the backend's pings and probes. A regular expression would
// take seconds for each large message under the race detector.
var backgroundMarks = [][]byte{[]byte("}:topic:"), []byte("return 1\r"), fmt.Appendf(nil, "%x", sha1.Sum([]byte("#!lua flags=allow-oom\nreturn 1")))}

func isBackground(data []byte) bool {
	return slices.ContainsFunc(backgroundMarks, func(mark []byte) bool { return bytes.Contains(data, mark) })
}

func newWire(t testing.TB, to string) *wire {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	context.AfterFunc(t.Context(), func() { _ = listener.Close() })
	w := &wire{addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go w.relay(t.Context(), client, to)
		}
	}()
	return w
}

func (w *wire) relay(ctx context.Context, client net.Conn, to string) {
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	redis, err := new(net.Dialer).DialContext(ctx, "tcp", to)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = redis.Close() })
	era := w.era.Load()
	pump := func(from, to net.Conn, see func([]byte)) {
		defer cut()
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			if !w.dark.Load() && era == w.era.Load() {
				see(buffer[:n])
				if rate := w.bytesPerSecond.Load(); rate > 0 {
					time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
				}
				_, _ = to.Write(buffer[:n])
			}
		}
	}
	var doomed atomic.Bool
	var both sync.WaitGroup
	both.Go(func() {
		greeted := false
		pump(client, redis, func(data []byte) {
			greeted = greeted || bytes.Contains(data, []byte("\r\neval"))
			if greeted && !isBackground(data) {
				w.trips.Add(1)
				doomed.Store(w.loseReply.Swap(false))
			}
		})
	})
	pump(redis, client, func([]byte) {
		if doomed.Load() {
			_ = client.Close()
		}
	})
	both.Wait()
}
