package client_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

// answering connects to a server that gives every call that result, with the id before or after it.
func answering(t *testing.T, result string, idFirst bool) *client.Client {
	return peer(t, client.Options{}, func(msg *jsonrpc.Message, write func(string, ...any)) {
		if idFirst {
			write(`"id":%s,"result":%s`, msg.ID, result)
		} else {
			write(`"result":%s,"id":%s`, result, msg.ID)
		}
	})
}

func TestTheIDMayFollowTheResult(t *testing.T) {
	const result = `{"content":[{"type":"text","text":"a\n"},{"type":"image","data":"AQI=","mimeType":"image/png","x":1}],"y":2,"structuredContent":{"n":1},"_meta":{"k":3}}`
	want := &protocol.CallToolResult{
		Content:           []protocol.Content{protocol.Text("a\n"), protocol.Image([]byte{1, 2}, "image/png")},
		StructuredContent: []byte(`{"n":1}`), Meta: protocol.Meta{"k": 3.0},
	}
	for _, idFirst := range []bool{true, false} {
		c := answering(t, result, idFirst)
		for _, got := range []*protocol.CallToolResult{
			must(c.CallTool(deadline(t), "any", nil)),
			must(client.Call[*protocol.CallToolResult](deadline(t), c, "any", nil)),
		} {
			if !reflect.DeepEqual(got, want) {
				t.Errorf("with the id first %v: got %+v", idFirst, got)
			}
		}
		response := must(c.Send(deadline(t), &client.Request{Method: protocol.MethodCallTool}))
		same(t, string(response.Raw), result)
		relayed := must(must(response.Parse()).AppendJSON(nil, protocol.V20260728))
		same(t, string(relayed), strings.Replace(result, `,"_meta":{"k":3}`, "", 1))

		_, err := answering(t, `{"content":[{"type":"text","text":5}]}`, idFirst).CallTool(deadline(t), "any", nil)
		says(t, err, "decoding the result")
	}
}

func TestUsualAndOtherFormsInOneResult(t *testing.T) {
	type row struct {
		ID   int      `json:"id"`
		Tags []string `json:"tags"`
	}
	c := answering(t, `{"structuredContent":[{"id":1,"tags":["a","b"]},{"id":2.0,"tags":"c"}]}`, true)
	expect(t, c, "any", nil, []row{{1, []string{"a", "b"}}, {2, []string{"c"}}})
}

func TestObjectsAreCountedPastTextCutInsideAnEmoji(t *testing.T) {
	c := answering(t, `{"a":"\ud83d","content":[`+strings.Repeat("{},", 1<<20)+`{}]}`, true)
	_, err := c.CallTool(deadline(t), "any", nil)
	says(t, err, "objects, arrays and nulls")
}

// A heldConn keeps each Write waiting until it is let through.
type heldConn struct {
	transport.Conn
	gate sync.Locker
}

func (c heldConn) Write(messages ...[]byte) error {
	c.gate.Lock()
	defer c.gate.Unlock()
	return c.Conn.Write(messages...)
}

// A gate is a lock for which synctest can wait.
type gate chan struct{}

func (g gate) Lock()   { g <- struct{}{} }
func (g gate) Unlock() { <-g }

func TestACallThatIsGivenUpBeforeItIsWrittenDoesNotStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := transport.Pipe()
		var called []string
		go func() {
			for data, err := far.Read(1 << 20); err == nil; data, err = far.Read(1 << 20) {
				var msg jsonrpc.Message
				_ = msg.Parse(data, 100)
				if msg.Method == protocol.MethodCallTool {
					called = append(called, msg.Params.Name)
				}
				if msg.IsRequest() {
					_ = far.Write(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%s}`, msg.ID, discovered))
				}
			}
		}()
		writes := make(gate, 1)
		c := must(client.Connect(deadline(t), heldConn{near, writes}))
		defer c.Close()

		writes.Lock()
		first := later(deadline(t), c, "first")
		synctest.Wait()
		ctx, giveUp := context.WithCancel(deadline(t))
		second := later(ctx, c, "second")
		synctest.Wait()
		giveUp()
		is(t, <-second, context.Canceled)
		writes.Unlock()
		check(t, <-first)
		check(t, <-later(deadline(t), c, "third"))
		same(t, called, []string{"first", "third"})
	})
}

func TestConcurrentCallsReuseConnectionsByDefault(t *testing.T) {
	const callers, rounds = 8, 20
	var opened atomic.Int32
	var arrived sync.WaitGroup
	srv := own(t, newServer())
	srv.MustAdd(tool("meet", func(context.Context, none) (string, error) {
		arrived.Done()
		arrived.Wait()
		return "met", nil
	}))
	site := httptest.NewUnstartedServer(srv)
	site.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	site.Start()
	t.Cleanup(site.Close)
	c := dial(t, site.URL, client.Options{Transport: pipeline.TransportHTTP})
	for range rounds {
		arrived.Add(callers)
		var calls []<-chan error
		for range callers {
			calls = append(calls, later(deadline(t), c, "meet"))
		}
		for _, done := range calls {
			check(t, <-done)
		}
	}
	if n := opened.Load(); n > callers*rounds/3 {
		t.Errorf("%d calls opened %d connections", callers*rounds, n)
	}
}
