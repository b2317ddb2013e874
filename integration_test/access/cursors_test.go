package access_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/protocol"
)

// resourcePages returns the URIs of a server's resources, and the cursors between their pages.
func resourcePages(t *testing.T, c *mcptest.Client) (uris, cursors []string) {
	t.Helper()
	for params := (object{}); ; {
		var page struct {
			Resources  []protocol.Resource `json:"resources"`
			NextCursor string              `json:"nextCursor"`
		}
		if err := c.Do(t.Context(), protocol.MethodListResources, params, &page); err != nil {
			t.Fatal(err)
		}
		for _, resource := range page.Resources {
			uris = append(uris, resource.URI)
		}
		if page.NextCursor == "" {
			return uris, cursors
		}
		cursors, params = append(cursors, page.NextCursor), object{"cursor": page.NextCursor}
	}
}

func withUsers(srv *mcpipe.Server) *mcpipe.Server {
	for _, name := range strings.Fields("a-secret b-secret c-secret d-secret e-secret") {
		srv.MustAdd(fixed("user://" + name))
	}
	return srv
}

func TestACursorDoesNotShowARedactedName(t *testing.T) {
	mounting := func(outer, inner *mcpipe.Server) *mcpipe.Server {
		outer.Mount("in_", inner)
		return outer
	}
	redacting := func() *mcpipe.Server { return newServer(t, replacing("secret", "x")) }
	for name, srv := range map[string]*mcpipe.Server{
		"alone":         withUsers(redacting()),
		"outside":       mounting(redacting(), withUsers(newServer(t))),
		"inside":        mounting(newServer(t), withUsers(redacting())),
		"in the middle": mounting(newServer(t), mounting(redacting(), withUsers(newServer(t)))),
		"in both":       mounting(newServer(t, replacing("-y", "-x")), withUsers(newServer(t, replacing("secret", "y")))),
	} {
		t.Run(name, func(t *testing.T) {
			mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
				c := mcptest.Connect(t, srv, mcptest.Options{Version: v})
				uris, cursors := resourcePages(t, c)
				equal(t, uris, strings.Fields("user://a-x user://b-x user://c-x user://d-x user://e-x"))
				equal(t, len(cursors), 2)
				for _, cursor := range cursors {
					text, _ := base64.RawURLEncoding.DecodeString(cursor)
					has(t, string(text), "!secret")
					has(t, reply(t.Context(), c.Client, protocol.MethodListTools, object{"cursor": cursor}), "start again")
					has(t, reply(t.Context(), c.Client, protocol.MethodListResources, object{"cursor": cursor[:len(cursor)-8]}), "start again")
				}
			})
		})
	}
}

func TestACursorOfUnredactedNamesOpensOnAnotherServer(t *testing.T) {
	replica := func() *mcptest.Client { return mcptest.Connect(t, withUsers(newServer(t, replacing("other", "x")))) }
	_, cursors := resourcePages(t, replica())
	has(t, reply(t.Context(), replica().Client, protocol.MethodListResources, object{"cursor": cursors[0]}), "c-secret", "!b-secret")
}
