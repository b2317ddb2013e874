package mcpipe_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

// The transports have their tests in integration_test/transports.

func ping(srv *mcpipe.Server) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	srv.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)))
	return w
}

// A diary notes what has run.
type diary struct {
	mu    sync.Mutex
	notes []string
}

func (d *diary) hook(note string, err error) mcpipe.Hook {
	return func(context.Context) error {
		time.Sleep(time.Second)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.notes = append(d.notes, note)
		return err
	}
}

func (d *diary) middleware(note string) pipeline.Middleware {
	return func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			_ = d.hook(note, nil)(ctx)
			return next.ServeMCP(ctx, req)
		})
	}
}

func (d *diary) check(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(d.notes, want) {
		t.Errorf("ran %q, not %q", d.notes, want)
	}
	d.notes = nil
}

func TestStartHooksRunOnceBeforeTheFirstRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv, d := mcpipe.New("test", "1"), new(diary)
		srv.Use(d.middleware("request"))
		srv.OnStart(d.hook("first", nil))
		srv.OnStart(d.hook("second", nil))
		var requests sync.WaitGroup
		for range 2 {
			requests.Go(func() { ping(srv) })
		}
		requests.Wait()
		d.check(t, "first", "second", "request", "request")

		srv.OnStart(d.hook("late", nil))
		srv.Use(d.middleware("inner"))
		ping(srv)
		d.check(t, "late", "request", "inner")
	})
}

func TestFailedStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		srv, d, broken := mcpipe.New("test", "1", mcpipe.Options{Logger: new(zerolog.New(&log))}), new(diary), errors.New("no database")
		srv.OnStart(d.hook("first", broken))
		srv.OnStart(d.hook("second", nil))
		for range 2 {
			if w := ping(srv); w.Code != http.StatusServiceUnavailable || strings.Contains(w.Body.String(), "database") {
				t.Errorf("a client got %d %s", w.Code, w.Body)
			}
		}
		if strings.Count(log.String(), "no database") != 1 {
			t.Errorf("the log is %q", &log)
		}
		_, conn := transport.Pipe()
		if err := srv.ServeConn(t.Context(), conn); !errors.Is(err, protocol.ErrUnavailable) {
			t.Errorf("ServeConn: %v", err)
		}
		if err := srv.ListenAndServe(t.Context(), "127.0.0.1:0", nil); !errors.Is(err, broken) {
			t.Errorf("ListenAndServe: %v", err)
		}
		d.check(t, "first")
	})
}

func TestShutdownHooksAllRunOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv, d, broken := mcpipe.New("test", "1"), new(diary), errors.New("could not flush")
		srv.OnShutdown(d.hook("first", broken))
		srv.OnShutdown(func(context.Context) error { panic("oops") })
		srv.OnShutdown(d.hook("last", nil))
		for range 2 {
			if err := srv.Shutdown(t.Context()); !errors.Is(err, broken) || !strings.Contains(err.Error(), "oops") {
				t.Errorf("got %v", err)
			}
		}
		d.check(t, "first", "last")
		if w := ping(srv); w.Code != http.StatusServiceUnavailable {
			t.Errorf("afterwards a client got %d", w.Code)
		}
	})
}

func TestShutdownDuringStart(t *testing.T) {
	for patience, want := range map[time.Duration]error{time.Hour: nil, time.Millisecond: context.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			srv, d := mcpipe.New("test", "1"), new(diary)
			srv.OnStart(d.hook("first", nil))
			srv.OnStart(d.hook("second", nil))
			code := make(chan int)
			go func() { code <- ping(srv).Code }()
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if err := srv.Shutdown(ctx); !errors.Is(err, want) {
				t.Errorf("got %v, not %v", err, want)
			}
			if got := <-code; got != http.StatusServiceUnavailable {
				t.Errorf("the client got %d from a server that never started", got)
			}
			d.check(t, "first")
		})
	}
}

// The bubble fails the test if a goroutine is left.
func TestShutdownLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := mcpipe.New("test", "1")
		near, far := transport.Pipe()
		served := make(chan error)
		go func() { served <- srv.ServeConn(t.Context(), far) }()
		_ = near.Write([]byte(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
		_, err := near.Read(100)
		if err = errors.Join(err, srv.Shutdown(t.Context()), <-served); err != nil {
			t.Error(err)
		}
	})
}

func TestListenAndServeReportsABusyAddress(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	srv, hooked := mcpipe.New("test", "1"), false
	srv.OnShutdown(func(context.Context) error { hooked = true; return nil })
	err = srv.ListenAndServe(t.Context(), taken.Addr().String(), nil)
	if _, ok := errors.AsType[*net.OpError](err); !ok || !hooked {
		t.Errorf("got %v; the hook ran: %t", err, hooked)
	}
}
