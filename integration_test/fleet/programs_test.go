package fleet

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/integration_test/internal/rig"
	"github.com/mcpipe/mcpipe/integration_test/internal/suite"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	redis := startRedis(t)
	suite.Run(t, newFleet(t, rig.Build(t, "integration_test/conformance"), redis).url)
}

func TestMultitenant(t *testing.T) {
	t.Parallel()
	redis := startRedis(t)
	f := newFleet(t, rig.Build(t, "cookbook/multitenant"), redis)
	notes := object{"uri": "notes://acme/all"}
	reader, stranger := f.open("acme-user"), f.open("globex-user")
	reader.call("resources/subscribe", notes)
	s, writer := reader.listen(""), f.stateless("acme-admin")

	writer.avoid(s.replica).tool("add_note", text("shared"))
	s.expect("notes://acme/all")
	f.at(writer.replica).Kill()
	for range 3 {
		if got := get(reader.call("resources/read", notes), "contents.text"); strings.Count(got, "shared") != 1 {
			t.Errorf("%s has the notes %s", reader.replica, got)
		}
	}
	for range 3 {
		equal(t, "another tenant's notes", get(stranger.post(stranger.request("resources/read", notes)).next(), "error.code"), "-32002")
	}
	equal(t, "another tenant in the session", f.inSession("globex-user", reader.id()).status("ping", nil), http.StatusNotFound)

	redis.Kill()
	equal(t, "the notes while Redis is down", writer.status("resources/read", notes), http.StatusServiceUnavailable)
	writer.tool("list_users", nil)
}
