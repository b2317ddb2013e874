package fleet

import (
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

func uri(name string) object  { return object{"uri": "note://" + name} }
func text(text string) object { return object{"text": text} }

const described = "2025-11-25 tester debug kept [note://a]"

// furnished opens a session with something in each part of its record.
func (f *fleet) furnished(user string) (c *client, opener string) {
	f.t.Helper()
	c = f.open(user)
	opener = c.replica
	c.call("logging/setLevel", object{"level": "debug"})
	c.tool("keep", text("kept"))
	c.call("resources/subscribe", uri("a"))
	c.call("resources/subscribe", uri("b"))
	c.call("resources/unsubscribe", uri("b"))
	return c, opener
}

// servedBy checks that n replicas know the furnished session, and only for its owner.
func (f *fleet) servedBy(c *client, n int) {
	f.t.Helper()
	seen := map[string]bool{}
	for range 3 {
		equal(f.t, "the session", c.tool("describe", nil), described)
		seen[c.replica] = true
	}
	equal(f.t, "replicas that served it", len(seen), n)
	for range 3 {
		equal(f.t, "another caller", f.inSession("mallory", c.id()).status("ping", nil), http.StatusNotFound)
	}
}

func sessionSurvivesKill(t *testing.T, f *fleet) {
	c, opener := f.furnished("ann")
	f.servedBy(c, 3)
	first := c.listen("")
	for first.replica != opener {
		first = c.listen("")
	}
	first.event()
	f.at(opener).Kill()
	first.ends()
	f.servedBy(c, 2)

	other := f.stateless("bob")
	equal(t, "a notification while its stream is gone", other.tool("notify", text(c.id())), "no listener")
	second := c.listen(first.lastID)
	second.until("note://a") // what the dead replica kept is lost, so the client reads again
	other.avoid(second.replica).tool("notify", text(c.id()))
	second.until("poke")

	equal(t, "DELETE", c.avoid(second.replica).send(http.MethodDelete, nil, nil).status, http.StatusNoContent)
	second.ends()
	for range 2 {
		equal(t, "a deleted session", c.status("ping", nil), http.StatusNotFound)
	}
}

// A legacy session dies with the replica that has its stream, though its record is left behind.
func legacyStreamOfKilledReplica(t *testing.T, f *fleet) {
	c, s := f.legacy("ann")
	f.at(s.replica).Kill()
	for range 2 { // One replica has served the session before, and the other has not.
		equal(t, "a POST with nowhere to send its reply", c.status("ping", nil), http.StatusNotFound)
	}
}

// legacyListen opens a subscriptions/listen on a legacy stream, through another replica than the stream's.
func legacyListen(f *fleet) (s *stream, listensAt string) {
	c := f.inSession("ann", "")
	s = c.listen("")
	c.url += s.event().data
	c.stateless = true
	c.avoid(s.replica).via(s, "subscriptions/listen", object{"notifications": object{"toolsListChanged": true}})
	return s, c.replica
}

func legacyListenOfKilledReplica(_ *testing.T, f *fleet) {
	s, listensAt := legacyListen(f)
	time.Sleep(2 * time.Second) // until the stream's replica has found that no other call runs there
	f.at(listensAt).Kill()
	s.ends()
}

func legacyListenWithKilledStream(_ *testing.T, f *fleet) {
	s, _ := legacyListen(f)
	f.at(s.replica).Kill()
	f.awaitPrinted("a listen has ended")
}

func announcements(t *testing.T, f *fleet) {
	streams, ids := map[string]*stream{}, map[string]string{}
	id := object{"name": "id"}
	for _, user := range []string{"ann", "admin"} {
		c := f.open(user)
		s := c.listen("")
		c.avoid(s.replica).call("resources/subscribe", uri("a"))
		c.avoid(s.replica).call("resources/subscribe", uri("b"))
		streams[user+" http"], ids[user+" http"] = s, c.id()

		c, s = f.legacy(user)
		c.avoid(s.replica).via(s, "resources/subscribe", uri("a"))
		c.avoid(s.replica).via(s, "resources/subscribe", uri("b"))
		streams[user+" sse"], ids[user+" sse"] = s, get(c.via(s, "tools/call", id), "result.content.text")

		call, s := f.socket(user)
		call("resources/subscribe", uri("a"))
		call("resources/subscribe", uri("b"))
		streams[user+" socket"], ids[user+" socket"] = s, get(call("tools/call", id), "result.content.text")

		c = f.stateless(user)
		s = c.post(c.request("subscriptions/listen", object{"notifications": object{
			"toolsListChanged": true, "resourceSubscriptions": []string{"note://a", "note://b", "note://admin"}}}))
		s.expect("subscriptions/acknowledged")
		streams[user+" listen"] = s
	}
	// Each step waits for its notification, so one that leaked would come first in a later step.
	reaches := func(who, what string) {
		t.Helper()
		for name, s := range streams {
			if strings.HasPrefix(name, who) {
				s.expect(what)
			}
		}
	}
	sender := f.stateless("operator")
	for range 3 { // five calls a round, so each comes from every replica
		sender.tool("announce", object{"text": "note://b", "tenant": "ann"})
		reaches("ann", "note://b")
		sender.tool("announce", text("note://admin"))
		reaches("admin listen", "note://admin")
		sender.tool("add_admin_tool", nil)
		reaches("admin", "tools/list_changed")
		sender.tool("announce", text("note://a"))
		reaches("", "note://a")
		sender.tool("add_tool", nil)
		reaches("", "tools/list_changed")
	}
	for name, id := range ids {
		equal(t, name, sender.avoid(streams[name].replica).tool("notify", text(id)), "ok")
		reaches(name, "poke")
	}
	sender.tool("announce", text("note://a"))
	reaches("", "note://a")
	for name, id := range ids {
		sender.avoid(streams[name].replica).tool("disconnect", text(id))
		streams[name].ends()
	}
}

var accepted = object{"action": "accept", "content": text("Ann")}

func answer(question object) object {
	return object{"jsonrpc": "2.0", "id": question["id"], "result": accepted}
}

func cancellation(request object) object {
	return object{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": object{"requestId": request["id"]}}
}

func routing(t *testing.T, f *fleet) {
	c, stranger := f.open("ann"), f.open("mallory")
	request := c.toolRequest("wait", "over http")
	running := c.post(request)
	running.expect("progress")
	stranger.avoid(running.replica).post(cancellation(request))
	asking := c.post(c.toolRequest("ask", ""))
	question := asking.next()
	stranger.avoid(asking.replica).post(object{"jsonrpc": "2.0", "id": question["id"], "result": object{"action": "decline"}})
	equal(t, "an answer", c.avoid(asking.replica).post(answer(question)).status, http.StatusAccepted)
	equal(t, "the answered call", get(asking.next(), "result.content.text"), "hello Ann")
	equal(t, "calls that another session cancelled", f.printed("cancelled over http"), 0)
	equal(t, "a cancellation", c.avoid(running.replica).post(cancellation(request)).status, http.StatusAccepted)
	f.awaitPrinted("cancelled over http")

	c, s := f.legacy("ann")
	for range 3 {
		equal(t, "a legacy reply", get(c.via(s, "tools/call", object{"name": "echo", "arguments": text("hi")}), "result.content.text"), "hi")
	}
	question = c.avoid(s.replica).via(s, "tools/call", object{"name": "ask"})
	c.post(answer(question)) // lands on the third replica
	equal(t, "the answered legacy call", get(s.next(), "result.content.text"), "hello Ann")
	request = c.toolRequest("wait", "over sse")
	c.avoid(s.replica).post(request)
	s.expect("progress")
	c.post(cancellation(request))
	f.awaitPrinted("cancelled over sse")
	s.close()
	eventually(t, "the legacy session to end with its stream", func() bool { return c.status("ping", nil) == http.StatusNotFound })
}

func resume(t *testing.T, f *fleet) {
	c := f.open("ann")
	for _, name := range []string{"while away", "once back"} {
		broken := c.post(c.toolRequest("wait", name))
		broken.expect("progress")
		broken.close()
		if name == "while away" {
			f.release(broken.replica)
			f.awaitPrinted("finished " + name)
		}
		resumed := c.avoid(broken.replica).listen(broken.lastID)
		if name == "once back" {
			f.release(broken.replica)
		}
		equal(t, "the missed progress", get(resumed.next(), "params.message"), "released")
		equal(t, "the missed result", get(resumed.next(), "result.content.text"), "finished "+name)
		stolen := f.open("mallory").send(http.MethodGet, nil, http.Header{"Last-Event-Id": {broken.lastID}})
		equal(t, "resuming another session's stream", stolen.status, http.StatusGone)
	}

	c.call("resources/subscribe", uri("a"))
	broken, sender := c.listen(""), f.stateless("bob")
	sender.tool("announce", text("note://a"))
	broken.expect("note://a")
	broken.close()
	for range 2 {
		equal(t, "a notification to a broken stream", sender.tool("notify", text(c.id())), "ok")
	}
	resumed := c.avoid(broken.replica).listen(broken.lastID)
	sender.tool("announce", text("note://a"))
	resumed.expect("poke", "poke", "note://a")
}

// fullTable has replicas with room for two sessions each.
func fullTable(t *testing.T, f *fleet) {
	c := f.open("ann")
	opener := c.replica
	s := c.avoid(opener).listen("")
	for range 3 {
		c.call("ping", nil)
	}
	for range 9 {
		f.open("bob")
	}
	equal(t, "a session whose stream is open", c.status("ping", nil), http.StatusOK)
	f.stateless("bob").tool("notify", text(c.id()))
	s.expect("poke")
}

// format serves records as version 1 wrote them. A release that cannot read them
// would fail every session during a rolling restart.
func format(t *testing.T, f *fleet) {
	const id = "AAAAAAAAAABBBBBBBBBBBBBBBBBBBBBBBBBB"
	var records map[string]map[string]string
	data, err := os.ReadFile("testdata/session-v1.json")
	must(t, err)
	must(t, json.Unmarshal(data, &records))
	for name, fields := range records {
		must(t, f.redis.admin.HSet(t.Context(), name, fields).Err())
		f.redis.do("expire", name, 60)
	}
	c := f.inSession("ann", id)
	f.servedBy(c, 3)

	fresh, _ := f.furnished("ann")
	for name, fields := range records {
		if ttl := f.redis.admin.TTL(t.Context(), name).Val(); ttl < 23*time.Hour {
			t.Errorf("%s was not renewed: it has %v left", name, ttl)
		}
		written := f.redis.admin.HGetAll(t.Context(), strings.Replace(name, id, fresh.id(), 1)).Val()
		if !maps.Equal(written, fields) {
			t.Errorf("the format has changed but its version has not:\n got %q\nwant %q", written, fields)
		}
	}

	f.redis.do("hset", "fleet:{"+id+"}:session", "v", "2")
	equal(t, "a record of a later format", c.status("ping", nil), http.StatusServiceUnavailable)
	for _, forged := range []string{fresh.id() + "}:subscriptions", "{" + fresh.id() + "}", "*"} {
		equal(t, forged, f.inSession("ann", forged).status("ping", nil), http.StatusNotFound)
	}
}
