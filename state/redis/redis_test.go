package redis_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mcpipe/mcpipe/state"
	"github.com/mcpipe/mcpipe/state/redis"
)

// The tests that need a redis-server are in integration_test/fleet.

func TestCallsAreBoundedWhateverTheClientDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		client := goredis.NewClient(&goredis.Options{Addr: "127.0.0.1:1", Dialer: func(context.Context, string, string) (net.Conn, error) {
			<-stuck
			return nil, net.ErrClosed
		}})
		defer func() {
			_ = client.Close()
			close(stuck)
			time.Sleep(time.Minute) // synctest fails if a goroutine of the backend is left
		}()
		b := redis.New(client, "test")
		takes := func(ctx context.Context, want time.Duration) error {
			t.Helper()
			start := time.Now()
			_, err := b.Get(ctx, state.Key{}, 0)
			if took := time.Since(start); took != want || err == nil || errors.Is(err, state.ErrNotFound) {
				t.Errorf("Get = %v after %v, want a failure after %v", err, took, want)
			}
			return err
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := takes(impatient, time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the caller's own error", err)
		}
		time.Sleep(time.Minute) // a caller's impatience is no outage
		if err := takes(t.Context(), time.Second); errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v passes for the caller's own deadline", err)
		}
		time.Sleep(time.Second + time.Millisecond)
		_ = takes(t.Context(), 0)
	})
}

func TestRingIsRefused(t *testing.T) {
	ring := goredis.NewRing(&goredis.RingOptions{})
	defer func() {
		if _ = ring.Close(); !strings.Contains(fmt.Sprint(recover()), "Ring") {
			t.Error("New should panic, naming the Ring")
		}
	}()
	redis.New(ring, "test")
}
