package fleet

import (
	"net/http"
	"slices"
	"syscall"
	"testing"

	"github.com/mcpipe/mcpipe/integration_test/internal/rig"
)

// awaitRedis returns once every replica is using Redis again.
func (f *fleet) awaitRedis() {
	f.t.Helper()
	c, served := f.inSession("ann", "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"), map[string]bool{}
	eventually(f.t, "all replicas to reach Redis", func() bool {
		if c.status("ping", nil) == http.StatusNotFound {
			served[c.replica] = true
		}
		return len(served) == 3
	})
}

func redisRestart(t *testing.T, f *fleet) {
	c, _ := f.furnished("ann")
	s, free := c.listen(""), f.stateless("ann")
	listening := free.post(free.request("subscriptions/listen", object{"notifications": object{"resourceSubscriptions": []string{"note://b"}}}))
	listening.expect("subscriptions/acknowledged")
	socket, _ := f.socket("ann")
	old, oldStream := f.legacy("ann")
	finishing, lasting := free.start("wait_task", "finishing"), free.start("wait_task", "lasting")
	f.redis.do("del", "fleet:{"+get(lasting.id, "taskId")+"}:lease") // as after an outage longer than the lease

	f.redis.Kill()
	for _, status := range []func() int{
		func() int { return c.status("ping", nil) },
		func() int { return c.send(http.MethodGet, nil, nil).status },
		func() int { return c.send(http.MethodDelete, nil, nil).status },
		func() int { return old.status("ping", nil) },
		func() int { return f.inSession("ann", "").status("initialize", handshake) },
		func() int { return free.status("tasks/get", lasting.id) },
		func() int { return free.status("tools/call", object{"name": "wait_task"}) },
		func() int { return free.status("tools/call", object{"name": "limited"}) },
		func() int { return free.status("tools/call", object{"name": "ask"}) },
	} {
		for range 3 {
			equal(t, "a request that needs Redis", status(), http.StatusServiceUnavailable)
		}
	}
	for range 3 {
		equal(t, "a stateless call", free.tool("echo", text("hi")), "hi")
	}
	equal(t, "a call on a socket", get(socket("tools/call", object{"name": "echo", "arguments": text("hi")}), "result.content.text"), "hi")
	f.release(finishing.runner)
	f.awaitPrinted("finished finishing")

	f.redis.start()
	f.awaitRedis()
	for range 3 {
		equal(t, "a task that outlasted its lease", get(lasting.get(), "status"), "working")
	}
	s.until("note://a")
	listening.until("note://b")
	f.servedBy(c, 3)
	equal(t, "a task that ended meanwhile", get(finishing.becomes("completed"), "result.content.text"), "finished finishing")
	free.avoid(s.replica).tool("notify", text(c.id()))
	s.until("poke")
	for reply := old.avoid(oldStream.replica).via(oldStream, "ping", nil); reply["result"] == nil; reply = oldStream.next() {
	}
}

// Without persistence the records really are gone, and clients are told so.
func redisRestartWithoutData(t *testing.T, f *fleet) {
	c, free := f.open("ann"), f.stateless("ann")
	s, lost := c.listen(""), free.start("wait_task", "lost")
	f.redis.Kill()
	equal(t, "the session while Redis is down", c.status("ping", nil), http.StatusServiceUnavailable)
	f.redis.start()
	f.awaitRedis()
	s.ends()
	equal(t, "the session", c.status("ping", nil), http.StatusNotFound)
	equal(t, "the task", get(free.post(free.request("tasks/get", lost.id)).next(), "error.code"), "-32602")
	f.awaitPrinted("cancelled lost")
	c, _ = f.furnished("ann")
	f.servedBy(c, 3)
}

// busGap changes a record behind the back of the replica with the stream, as when
// that has missed the messages of the others, and then breaks its connections.
func busGap(t *testing.T, f *fleet) {
	c, _ := f.furnished("ann")
	s, free := c.listen(""), f.stateless("ann")
	f.redis.do("hdel", "fleet:{"+c.id()+"}:subscriptions", "uri:note://a")
	f.redis.do("hset", "fleet:{"+c.id()+"}:subscriptions", "uri:note://b", "")
	f.redis.do("client", "kill", "type", "pubsub")
	s.until("note://b")

	var skipped []string
	free.url = "http://" + s.replica + "/mcp"
	for range 5 { // outlasts the calls to read again, of which there are at most two
		free.tool("announce", text("note://a"))
		free.tool("announce", text("note://b"))
		skipped = s.until("note://b")
	}
	if slices.Contains(skipped, "note://a") {
		t.Error("a subscription that ended in the gap still delivers")
	}
}

// undeliveredAnswer has Redis read sessions but refuse to publish.
func undeliveredAnswer(t *testing.T, f *fleet) {
	c := f.open("ann")
	request := c.toolRequest("ask", "")
	asking := c.post(request)
	question := asking.next()
	f.redis.do("acl", "setuser", "default", "-spublish")
	for _, message := range []object{answer(question), cancellation(request)} {
		equal(t, "a message that was not passed on", c.avoid(asking.replica).post(message).status, http.StatusServiceUnavailable)
	}
	f.redis.do("acl", "setuser", "default", "+spublish")
	eventually(t, "the answer to be taken", func() bool { return c.post(answer(question)).status == http.StatusAccepted })
	equal(t, "the call", get(asking.next(), "result.content.text"), "hello Ann")
}

// silenceInOutage has Redis fail while one replica waits for another.
func silenceInOutage(t *testing.T, f *fleet) {
	c := f.open("ann")
	broken := c.post(c.toolRequest("wait", ""))
	broken.expect("progress")
	c.avoid(broken.replica)
	must(t, f.at(broken.replica).Process.Signal(syscall.SIGSTOP))
	asked := f.redis.admin.SSubscribe(t.Context(), "fleet:{replica%2F"+broken.lastID[2:12]+"}:topic")
	defer func() { _ = asked.Close() }()
	_, err := asked.Receive(t.Context())
	must(t, err)
	go func() {
		_, _ = asked.ReceiveMessage(t.Context())
		f.redis.Kill()
	}()
	resumed := c.send(http.MethodGet, nil, http.Header{"Last-Event-Id": {broken.lastID}})
	equal(t, "resuming", resumed.status, http.StatusServiceUnavailable)
}

// newReplicaWaitsForLeases starts a replica as if just after a long outage,
// before the runner of a task has renewed its lease.
func newReplicaWaitsForLeases(t *testing.T, f *fleet) {
	running := f.stateless("ann").start("wait_task", "")
	must(t, f.at(running.runner).Process.Signal(syscall.SIGSTOP))
	f.redis.do("del", "fleet:{"+get(running.id, "taskId")+"}:lease")
	_, running.url = rig.Serve(t, f.bin, f.args...)
	equal(t, "the task", get(running.get(), "status"), "working")
}

func rollingRestart(t *testing.T, f *fleet) {
	c, _ := f.furnished("ann")
	s := c.listen("")
	for i, old := range f.replicas {
		running := c.post(c.toolRequest("ask", ""))
		for running.replica != old.Addr {
			c.post(answer(running.next()))
			c.call("ping", nil) // three requests a round would stay with one replica
			c.call("ping", nil)
			running = c.post(c.toolRequest("ask", ""))
		}
		question := running.next()
		must(t, old.Process.Signal(syscall.SIGTERM))
		eventually(t, "the replica to refuse new work", func() bool {
			status := c.status("tools/call", object{"name": "echo"})
			if status != http.StatusOK && (status != http.StatusServiceUnavailable || c.replica != old.Addr) {
				t.Fatalf("a call got status %d", status)
			}
			return status != http.StatusOK
		})
		c.avoid(old.Addr).post(answer(question))
		equal(t, "the call that was running", get(running.next(), "result.content.text"), "hello Ann")
		await(t, "the replica to exit", old.Exited)
		equal(t, "its exit code", old.ProcessState.ExitCode(), 0)
		f.replicas[i] = rig.Start(t, old.Addr, f.bin, append([]string{"-http", old.Addr}, f.args...)...)
		if s.replica == old.Addr {
			s.event()
			s.ends()
			s = c.listen(s.lastID)
		}
		f.servedBy(c, 3)
	}
	f.stateless("bob").avoid(s.replica).tool("announce", text("note://a"))
	s.until("note://a")
}
