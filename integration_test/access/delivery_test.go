package access_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Notifications arrive in order, so one that should not come is shown absent by
// a later one that does.
func TestDeliveryFollowsTheView(t *testing.T) {
	for _, name := range transports {
		t.Run(name, func(t *testing.T) {
			mcptest.Eras(t, func(t *testing.T, v protocol.Version) { testDelivery(t, name, v) })
		})
	}
}

func testDelivery(t *testing.T, transport string, v protocol.Version) {
	ctx := t.Context()
	var revoked atomic.Bool
	srv := newServer(t, middleware.Filter(middleware.HideTags("secret"), func(context.Context, *pipeline.Request) (pipeline.View, error) {
		now := revoked.Load()
		return func(t pipeline.Target) bool { return !now || t.URI != "fixed://item0" }, nil
	}))
	srv.MustAdd(definition(2, 0, nil, nil), definition(2, 1, nil, nil))
	caller := &pipeline.Caller{Subject: "u1", Tenant: "acme"}
	c := mcptest.Connect(t, srv, mcptest.Options{Transport: transport, Version: v, Caller: caller})
	sub, err := c.Subscribe(ctx, protocol.Interests{Tools: true, Prompts: true, URIs: []string{"fixed://item0", "fixed://item1"}})
	if err != nil {
		t.Fatal(err)
	}
	expect := func(want string, errs ...error) {
		t.Helper()
		change, err := sub.Next(ctx)
		if err = errors.Join(append(errs, err)...); err != nil || !strings.HasSuffix(change.Method+change.URI, want) {
			t.Fatalf("got %v, %v; want %s", change, err, want)
		}
	}
	expect("item0", srv.AnnounceTo(ctx, pipeline.Audience{Tenant: "acme"}, "fixed://item0"))
	expect("item0", srv.AnnounceTo(ctx, pipeline.Audience{Caller: caller.Key()}, "fixed://item0"))
	for _, others := range []pipeline.Audience{{}, {Tenant: "globex"}, {Caller: (&pipeline.Caller{Subject: "u2", Tenant: "acme"}).Key()}} {
		expect("item1", srv.AnnounceTo(ctx, others, "fixed://item0"), srv.Announce(ctx, "fixed://item1"))
	}
	revoked.Store(true)
	expect("item1", srv.Announce(ctx, "fixed://item0"), srv.Announce(ctx, "fixed://item1"))
	expect(protocol.NotifyPromptsChanged, srv.Add(handlers.Group{Items: []handlers.Definition{
		definition(0, 0, []string{"secret"}, nil), definition(1, 0, nil, nil),
	}}))
	if tools, err := client.All(c.Tools(ctx)); err != nil || len(tools) != 0 {
		t.Errorf("tools: %v, %v", tools, err)
	}
}
