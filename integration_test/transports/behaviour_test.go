package transports

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/mcpipe/mcpipe/internal/wiretest/wire"
	"github.com/mcpipe/mcpipe/transport"
)

// A trial is one behaviour on one transport, in one era.
type trial struct {
	*wire.Client
	over string
}

func (c trial) stateless() bool   { return c.Version == wire.Stateless }
func (c trial) sessionless() bool { return c.stateless() && c.over == "http" }

var behaviours = []struct {
	name   string
	limits transport.Limits
	test   func(*testing.T, trial)
}{
	{name: "calls", test: calls},
	{name: "concurrency", test: concurrency},
	{name: "cancellation", test: cancellation},
	{name: "ignored cancellation", test: ignoredCancellation},
	{name: "context after return", test: contextAfterReturn},
	{name: "progress", test: progress},
	{name: "log levels", test: logLevels},
	{name: "questions", test: questions},
	{name: "subscriptions", test: subscriptions},
	{name: "errors", test: failures},
	{name: "malformed messages", test: malformed},
	{name: "custom methods", test: customMethods},
	{name: "request values", test: requestValues},
	{name: "session values", test: sessionValues},
	{name: "no batches", test: noBatches},
	{name: "nesting limit", test: nestingLimit},
	{name: "size limit", limits: transport.Limits{MessageBytes: 100_000}, test: sizeLimit(100_000)},
	{name: "subscription limit", limits: transport.Limits{Subscriptions: 3}, test: subscriptionLimit},
	{name: "subscriptions take no slot", limits: transport.Limits{Running: 1}, test: subscriptionsTakeNoSlot},
}

func TestBehaviour(t *testing.T) {
	for _, b := range behaviours {
		t.Run(b.name, func(t *testing.T) {
			each(t, everyWay, func(t *testing.T, over, version string) {
				b.test(t, trial{connect(t, over, version, b.limits), over})
			})
		})
	}
}

func calls(t *testing.T, c trial) {
	const text = "two\nlines\r\n\ndata: \u2028 é 😀"
	want(t, c.Call("echo", object{"text": text}).Text(), text)
	want(t, len(c.Call("echo", object{"n": 200_000}).Text()), 200_000)
	contains(t, c.Request("tools/list", nil).Raw, `"name":"echo"`)
	want(t, c.Request("resources/read", object{"uri": "note://a"}).Get("result", "contents", 0, "text"), "note a")
	prompt := c.Request("prompts/get", object{"name": "greet", "arguments": object{"name": "Ann"}})
	want(t, prompt.Get("result", "messages", 0, "content", "text"), "hello Ann")
	want(t, prompt.Get("result", "resultType") == "complete", c.stateless())
	if c.stateless() {
		want(t, c.Request("server/discover", nil).Get("result", "supportedVersions", 0), wire.Stateless)
		want(t, c.Request("ping", nil).Code(), -32601)
	} else {
		want(t, c.Request("ping", nil).Get("result"), "{}")
	}
	c.Send(strings.Replace(call(c.Version, "echo", nil), `"raw"`, "9007199254740993", 1))
	contains(t, c.Take(wire.Any).Raw, `"id":9007199254740993`)
	quiet(c.Client)
}

func concurrency(t *testing.T, c trial) {
	var ids []string
	for i := range 20 {
		ids = append(ids, hold(c.Client, "hold", strconv.Itoa(i)))
	}
	for i := len(ids) - 1; i >= 0; i-- {
		c.Call("open", object{"text": strconv.Itoa(i)})
		want(t, c.Reply(ids[i]).Text(), strconv.Itoa(i))
	}
	quiet(c.Client)
}

func cancellation(t *testing.T, c trial) {
	doomed, spared := hold(c.Client, "hold", "doomed"), hold(c.Client, "hold", "spared")
	c.Cancel("unknown")
	c.Cancel(doomed)
	await(c.Client, "cancelled doomed")
	c.Call("open", object{"text": "spared"})
	want(t, c.Reply(spared).Text(), "spared")
	quiet(c.Client)
}

func ignoredCancellation(_ *testing.T, c trial) {
	c.Cancel(hold(c.Client, "stubborn", "a"))
	quiet(c.Client)
	c.Call("open", object{"text": "a"})
	await(c.Client, "returned a")
	quiet(c.Client)
}

func contextAfterReturn(_ *testing.T, c trial) {
	c.Subscribe("note://a") // so that there is a stream to go astray on
	c.Call("late", object{"text": "a"})
	c.Call("open", object{"text": "a"})
	await(c.Client, "refused a")
	quiet(c.Client)
}

func progress(t *testing.T, c trial) {
	id := c.Start("tools/call", wire.Tool("progress", object{"n": 50, "text": "step"}))
	for i := range 50 {
		want(t, c.Take(wire.Any).Get("params"), fmt.Sprintf(`{"message":"step","progress":%d,"progressToken":"progress","total":50}`, i+1))
	}
	want(t, c.Take(wire.Any).Get("id"), id)
	c.Request("tools/call", object{"name": "progress", "arguments": object{"n": 5}})
	quiet(c.Client)
}

func logLevels(t *testing.T, c trial) {
	check := func(level string, expected ...string) {
		params := object{"name": "log"}
		if level != "" && c.stateless() {
			params["_meta"] = object{"io.modelcontextprotocol/logLevel": level}
		} else if level != "" {
			want(t, c.Request("logging/setLevel", object{"level": level}).Code(), 0)
		}
		c.Request("tools/call", params)
		for _, level := range expected {
			want(t, c.Next("notifications/message").Get("params", "level"), level)
		}
		quiet(c.Client)
	}
	if c.stateless() {
		check("")
	} else {
		check("", "info", "error")
		want(t, c.Request("logging/setLevel", object{"level": "loud"}).Code(), -32602)
	}
	check("debug", "debug", "info", "error")
	check("warning", "error")
}

const accepted = `{"action":"accept","content":{"name":"Ann"}}`

func answer(question wire.Message, member string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,%s}`, question.Get("id"), member)
}

func questions(t *testing.T, c trial) {
	if c.stateless() {
		first := c.Call("ask", nil)
		want(t, first.Get("result", "inputRequests", "form", "method"), "elicitation/create")
		want(t, c.Request("tools/call", object{"name": "ask", "requestState": first.Get("result", "requestState"),
			"inputResponses": object{"form": object{"action": "accept", "content": object{"name": "Ann"}}}}).Text(), "hello Ann")
		quiet(c.Client)
		return
	}
	ask := func() (string, wire.Message) {
		return c.Start("tools/call", wire.Tool("ask", nil)), c.Next("elicitation/create")
	}
	id, question := ask()
	c.Send(answer(question, `"result":`+accepted))
	want(t, c.Reply(id).Text(), "hello Ann")
	c.Send(answer(question, `"result":`+accepted)) // a second answer is ignored

	id, question = ask()
	c.Send(answer(question, `"error":{"code":-1,"message":"no screen"}`))
	contains(t, c.Reply(id).Text(), "no screen")

	c.Subscribe()
	id, question = ask()
	c.Cancel(id)
	want(t, c.Next("notifications/cancelled").Get("params", "requestId"), question.Get("id"))
	quiet(c.Client)
}

func subscriptions(t *testing.T, c trial) {
	const tag = "io.modelcontextprotocol/subscriptionId"
	id := c.Subscribe("note://a", "note://b")
	for _, uri := range []string{"note://other", "note://a"} {
		c.Call("announce", object{"text": uri})
	}
	update := c.Next(updated)
	want(t, update.Get("params", "uri"), "note://a")
	want(t, update.Get("params", "_meta", tag), id)
	c.Call("add", object{"text": "fresh"})
	want(t, c.Next("notifications/tools/list_changed").Get("params", "_meta", tag), id)

	if c.stateless() {
		c.Cancel(id)
		c.Subscribe("note://b")
	} else {
		c.Request("resources/unsubscribe", object{"uri": "note://a"})
		contains(t, c.Request("resources/list_subscriptions", nil).Raw, `["note://b"]`)
	}
	for _, uri := range []string{"note://a", "note://b"} {
		c.Call("announce", object{"text": uri})
	}
	want(t, c.Next(updated).Get("params", "uri"), "note://b")
	quiet(c.Client)
}

func failures(t *testing.T, c trial) {
	failed := c.Call("fail", nil)
	want(t, failed.Get("result", "isError")+failed.Text(), "trueno luck")
	want(t, c.Call("refuse", nil).Get("error"), `{"code":1001,"data":7,"message":"quota"}`)
	for _, tool := range []string{"leak", "panic", "nan", "cycle"} {
		m := c.Call(tool, nil)
		want(t, m.Code(), -32603)
		contains(t, m.Raw, "reference")
		want(t, strings.Contains(m.Raw, "secret"), false)
	}
	want(t, c.Call("missing", nil).Code(), -32602)
	want(t, c.Call("echo", object{"n": "many"}).Get("result", "isError"), "true")
	want(t, c.Request("no/such", nil).Code(), -32601)
	want(t, c.Request("mcpipe/open", nil).Code(), -32601)
	missing := map[bool]int{false: -32002, true: -32602}[c.stateless()]
	want(t, c.Request("resources/read", object{"uri": "none://a"}).Code(), missing)
	if c.stateless() { // refused, so there is no stream to cancel
		want(t, c.Request("subscriptions/listen", nil).Code(), -32602)
	}
	quiet(c.Client)
}

func malformed(t *testing.T, c trial) {
	for message, code := range map[string]int{
		`{"jsonrpc":`: -32700,
		`hello`:       -32700,
		`{"jsonrpc":"2.0","id":1,"method":"ping"} {}`: -32700,
		`7`:  -32600,
		`{}`: -32600,
		`{"jsonrpc":"1.0","id":1,"method":"ping"}`:                 -32600,
		`{"jsonrpc":"2.0","id":null,"method":"ping"}`:              -32600,
		`{"jsonrpc":"2.0","id":1e999999999,"method":"ping"}`:       -32600,
		`{"jsonrpc":"2.0","id":1,"method":"ping","method":"ping"}`: -32600,
	} {
		c.Send(message)
		if m := c.Take(wire.Any); m.Code() != code {
			t.Errorf("%s got %s", message, m.Raw)
		}
	}
	quiet(c.Client)
}

func customMethods(t *testing.T, c trial) {
	want(t, c.Request("acme/double", object{"n": 21}).Get("result", "n"), "42")
	params := object{"text": "notified"}
	if c.stateless() {
		params["_meta"] = object{"io.modelcontextprotocol/protocolVersion": c.Version}
	}
	c.Send(wire.Encode(c.Version, "", "notifications/acme/open", params))
	await(c.Client, "notified")
	quiet(c.Client)
}

func requestValues(t *testing.T, c trial) {
	id := c.Start("tools/call", wire.Tool("whoami", nil))
	me := wire.Parse([]byte(c.Reply(id).Text()), 0)
	for name, value := range map[string]string{"transport": c.over, "version": c.Version, "id": id, "server": "fixture", "client": "wire"} {
		want(t, me.Get(name), value)
	}
	want(t, me.Get("connection") == "", c.sessionless())
	want(t, me.Get("remote") == "", c.over == "stdio" || c.over == "memory")
	want(t, whoami(c.Client).Get("connection"), me.Get("connection"))
}

func sessionValues(t *testing.T, c trial) {
	first, second := c.Call("remember", object{"text": "a"}).Text(), c.Call("remember", nil).Text()
	if c.sessionless() {
		want(t, second, "no session")
		return
	}
	want(t, first+", "+second+", "+c.Call("remember", nil).Text(), "was , was a, was ")
}

func noBatches(t *testing.T, c trial) {
	c.Send("[" + wire.Encode("", "a", "ping", nil) + "]")
	m := c.Reply("")
	want(t, m.Code(), -32600)
	contains(t, m.Raw, wire.Batching)
	quiet(c.Client)
}

func nestingLimit(t *testing.T, c trial) {
	nested := func(depth int) wire.Message {
		depth -= 3 // the message, its params and the arguments
		c.Send(strings.Replace(call(c.Version, "echo", object{"text": "deep", "extra": 0}), `"extra":0`,
			`"extra":`+strings.Repeat("[", depth)+strings.Repeat("]", depth), 1))
		return c.Take(wire.Any)
	}
	want(t, nested(256).Text(), "deep")
	for _, depth := range []int{257, 100_000} {
		contains(t, nested(depth).Get("error", "message"), "256 levels")
	}
	quiet(c.Client)
}

func sizeLimit(limit int) func(*testing.T, trial) {
	return func(t *testing.T, c trial) {
		message := call(c.Version, "echo", object{"text": "fits"})
		padded := func(size int) string { return message[:len(message)-1] + strings.Repeat(" ", size-len(message)) + "}" }
		c.Send(padded(limit))
		want(t, c.Reply("raw").Text(), "fits")
		c.Send(padded(limit + 1))
		if c.over == "websocket" {
			want(t, closeCode(c.Ended()), websocket.CloseMessageTooBig)
			return
		}
		m := c.Take(wire.Any)
		contains(t, m.Get("error", "message"), strconv.Itoa(limit))
		if m.Status == 0 {
			want(t, m.Get("id"), "raw")
		} else {
			want(t, m.Status, 413)
		}
		quiet(c.Client)
	}
}

func subscriptionLimit(t *testing.T, c trial) {
	uris := []string{"note://a", "note://b", "note://c", "note://d"}
	c.Subscribe(uris[:3]...)
	method, params := "resources/subscribe", object{"uri": uris[3]}
	if c.sessionless() { // each request is a connection
		method, params = "subscriptions/listen", object{"notifications": object{"resourceSubscriptions": uris}}
	} else if c.stateless() {
		method, params = "subscriptions/listen", object{"notifications": object{"resourceSubscriptions": uris[3:]}}
	}
	contains(t, c.Request(method, params).Get("error", "message"), "at most 3 subscriptions")
	quiet(c.Client)
}

func subscriptionsTakeNoSlot(_ *testing.T, c trial) {
	for i := range 3 {
		c.Subscribe("note://" + strconv.Itoa(i))
	}
	quiet(c.Client)
}

func TestBatches(t *testing.T) {
	for _, over := range everyWay {
		t.Run(over, func(t *testing.T) {
			t.Parallel()
			c := connect(t, over, wire.Batching, transport.Limits{})
			request := func(id, tool string) string {
				return wire.Encode("", id, "tools/call", object{"name": tool, "arguments": object{"text": "both"}})
			}
			notification := wire.Encode("", "", "notifications/acme/open", nil)
			c.Send("[" + request("a", "hold") + "," + request("b", "open") + "," + notification + ",7]")
			replies := c.Take(wire.Message.IsBatch)
			for _, part := range []string{`"id":"a"`, `"id":"b"`, "-32600"} {
				contains(t, replies.Raw, part)
			}
			want(t, replies.Get(3), "")

			pings := func(n int) string { return "[" + strings.Repeat(","+wire.Encode("", "p", "ping", nil), n)[1:] + "]" }
			c.Send(pings(100))
			want(t, strings.Count(c.Take(wire.Message.IsBatch).Raw, `"result"`), 100)
			c.Send(pings(101))
			contains(t, c.Reply("").Raw, "at most 100")
			c.Send("[]")
			want(t, c.Reply("").Code(), -32600)
			c.Send("[" + notification + "]")
			quiet(c)
		})
	}
}

func TestHandshake(t *testing.T) {
	for _, over := range everyWay {
		t.Run(over, func(t *testing.T) {
			t.Parallel()
			c := connect(t, over, "", transport.Limits{})
			contains(t, c.Request("tools/list", nil).Get("error", "message"), "send initialize first")
			huge := wire.Initialize(wire.Handshake)
			huge["clientInfo"] = object{"name": strings.Repeat("x", 64<<10)}
			contains(t, c.Request("initialize", huge).Get("error", "message"), "65536 bytes")
			want(t, c.Request("initialize", wire.Initialize("1999-01-01")).Get("result", "protocolVersion"), wire.Handshake)
			quiet(c)
		})
	}
}
