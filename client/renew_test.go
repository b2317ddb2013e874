package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

func TestSocketIsReplacedBeforeItsTokenExpires(t *testing.T) {
	t.Parallel()
	for _, version := range []protocol.Version{"2026-07-28", "2025-11-25"} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			testRenewal(t, version)
		})
	}
}

func testRenewal(t *testing.T, version protocol.Version) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var runs atomic.Int32
	var signedOut atomic.Bool
	release, tokens := make(chan struct{}), make(chan struct{}, 100)
	srv := mcpipe.New("test", "1")
	// A token is the time at which it expires.
	srv.Use(middleware.Auth(middleware.AuthOptions{Verifier: middleware.VerifierFunc(func(_ context.Context, token string) (*pipeline.Caller, error) {
		expiry, err := time.Parse(time.RFC3339Nano, token)
		return &pipeline.Caller{Subject: "user", Expiry: expiry}, err
	})}))
	srv.MustAdd(
		handlers.Resource[string]{URI: "test://note", Func: func(context.Context) (string, error) { return "note", nil }},
		handlers.Tool[struct{}, string]{Name: "hold", Description: "Waits.", Func: func(ctx context.Context, _ struct{}) (string, error) {
			runs.Add(1)
			select {
			case <-release:
			case <-ctx.Done():
			}
			return "released", ctx.Err()
		}},
	)
	web := httptest.NewServer(srv)
	defer web.Close()
	c, err := client.Dial(ctx, web.URL, client.Options{Transport: "websocket", Version: version, Token: func(context.Context) (string, error) {
		if signedOut.Load() {
			return "refused", nil
		}
		tokens <- struct{}{}
		return time.Now().Add(3 * time.Second).Format(time.RFC3339Nano), nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	sub, err := c.Subscribe(ctx, protocol.Interests{URIs: []string{"test://note"}})
	if err != nil {
		t.Fatal(err)
	}
	held := make(chan error, 1)
	go func() {
		_, err := client.Call[string](ctx, c, "hold", nil)
		held <- err
	}()

	// The subscription reports a change each time that it has moved to a new socket.
	for range 3 {
		if _, err := sub.Next(ctx); err != nil {
			t.Fatal(err)
		}
		if _, err := client.Read[string](ctx, c, "test://note"); err != nil {
			t.Fatal(err)
		}
	}
	close(release)
	if err := <-held; err != nil || runs.Load() != 1 || len(tokens) < 4 {
		t.Errorf("through %d tokens, the call ran %d times and gave %v", len(tokens), runs.Load(), err)
	}

	signedOut.Store(true)
	for err == nil {
		_, err = sub.Next(ctx)
	}
	if !errors.Is(err, protocol.ErrUnauthorized) {
		t.Errorf("with a refused token, the subscription ended with %v", err)
	}
}

func TestSubscriptionLeavesASocketWhoseTokenIsRevoked(t *testing.T) {
	t.Parallel()
	for _, version := range []protocol.Version{"2026-07-28", "2025-11-25"} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var valid, presented atomic.Int32
		srv := mcpipe.New("test", "1", mcpipe.Options{Logger: new(zerolog.Nop())})
		srv.Use(middleware.Auth(middleware.AuthOptions{Verifier: middleware.VerifierFunc(func(_ context.Context, token string) (*pipeline.Caller, error) {
			if token != fmt.Sprint(valid.Load()) {
				return nil, errors.New("revoked")
			}
			return &pipeline.Caller{Subject: "user"}, nil
		})}))
		srv.MustAdd(handlers.Resource[string]{URI: "test://note", Func: func(context.Context) (string, error) { return "note", nil }})
		web := httptest.NewServer(srv)
		defer web.Close()
		token := func(context.Context) (string, error) { return fmt.Sprint(presented.Load()), nil }
		c, err := client.Dial(ctx, web.URL, client.Options{Transport: "websocket", Version: version, Token: token})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		sub, err := c.Subscribe(ctx, protocol.Interests{URIs: []string{"test://note"}})
		if err != nil {
			t.Fatal(err)
		}
		revoke := func() error { // The server checks the token when it has something to deliver.
			valid.Add(1)
			if err := srv.Announce(ctx, "test://note"); err != nil {
				t.Fatal(err)
			}
			_, err := sub.Next(ctx)
			return err
		}
		presented.Add(1)
		if err := revoke(); err != nil {
			t.Errorf("%s: with a new token, the subscription ended: %v", version, err)
		}
		if err := revoke(); !errors.Is(err, protocol.ErrUnauthorized) {
			t.Errorf("%s: without a new token, the subscription gave %v", version, err)
		}
	}
}
