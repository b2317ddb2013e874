package main

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/protocol"
)

func TestTenantsAreKeptApart(t *testing.T) {
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		ctx, srv := t.Context(), newServer(mcpipe.Options{Logger: new(zerolog.Nop())}, new(memoryNotes))
		as := func(token string) mcptest.Options {
			return mcptest.Options{Version: v, Header: http.Header{"Authorization": {"Bearer " + token}}}
		}
		if _, err := mcptest.Dial(ctx, srv, as("guess")); !errors.Is(err, protocol.ErrUnauthorized) {
			t.Errorf("a wrong token gave %v", err)
		}
		admin, user, globex := mcptest.Connect(t, srv, as("acme-admin")), mcptest.Connect(t, srv, as("acme-user")), mcptest.Connect(t, srv, as("globex-user"))
		const notes = "notes://acme/all"

		if list, err := client.Call[userList](ctx, user.Client, "list_users", nil); !slices.Equal(list.Users, []string{"acme-admin", "acme-user"}) {
			t.Errorf("users: %v, %v", list, err)
		}
		changes, err := admin.Subscribe(ctx, protocol.Interests{URIs: []string{notes}})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := user.CallTool(ctx, "add_note", noteIn{Text: "hello"}); err != nil {
			t.Fatal(err)
		}
		if change, err := changes.Next(ctx); change.URI != notes {
			t.Errorf("change: %v, %v", change, err)
		}
		if got, err := client.Read[[]string](ctx, admin.Client, notes); !slices.Equal(got, []string{"hello"}) {
			t.Errorf("notes: %v, %v", got, err)
		}
		if got, err := globex.ReadResource(ctx, notes); err == nil {
			t.Errorf("another tenant read %v", got)
		}

		for c, allowed := range map[*mcptest.Client]bool{user: false, admin: true} {
			_, errCall := c.CallTool(ctx, "delete_all", nil)
			_, errGet := c.GetPrompt(ctx, "audit", map[string]string{"period": "Q3"})
			if (errCall == nil) != allowed || (errGet == nil) != allowed {
				t.Errorf("allowed %v: %v, %v", allowed, errCall, errGet)
			}
		}
		if got, err := client.Read[[]string](ctx, user.Client, notes); err != nil || len(got) != 0 {
			t.Errorf("notes after delete_all: %v, %v", got, err)
		}
	})
}
