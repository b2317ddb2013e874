package proxy_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/handlers/proxy"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

func TestATaskOfRevision20251125IsAwaitedOrCancelled(t *testing.T) {
	for _, near := range []protocol.Version{protocol.V20251125, protocol.V20260728} {
		waiting, cancelled := make(chan struct{}), make(chan string, 1)
		upstream := scripted(t, func(r *http.Request, method, params string) string {
			var given struct {
				Task      jsontext.Value `json:"task"`
				ID        string         `json:"taskId"`
				Arguments named          `json:"arguments"`
			}
			_ = json.Unmarshal([]byte(params), &given)
			switch {
			case method == protocol.MethodListTools:
				return `"result":{"tools":[{"name":"long","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}}]}`
			case method == protocol.MethodCallTool && given.Task != nil:
				return fmt.Sprintf(`"result":{"task":{"taskId":%q,"status":"working"}}`, given.Arguments.Name)
			case method == protocol.MethodCancelTask:
				cancelled <- given.ID
				return `"result":{}`
			case method == "tasks/result" && given.ID == "good":
				return `"result":{"content":[{"type":"text","text":"done"}],"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"good"},"n":1}}`
			case method == "tasks/result" && given.ID == "endless":
				close(waiting)
				<-r.Context().Done()
			}
			return `"error":{"code":4242,"message":"it failed"}`
		})
		c := dial(t, serve(t, gateway(t, "", proxy.New(upstream))), client.Options{Version: near})

		result := raw(t, c, protocol.MethodCallTool, `{"name":"long","arguments":{"name":"good"}}`)
		holds(t, result, `"text":"done"`, `"n":1`)
		if list := raw(t, c, protocol.MethodListTools, `{}`); strings.Contains(list+result, "task") {
			t.Errorf("the client is told of a task that it cannot reach: %s %s", list, result)
		}
		_, err := c.CallTool(t.Context(), "long", named{"bad"})
		holds(t, fmt.Sprint(err), "it failed")

		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			<-waiting
			cancel()
		}()
		_, _ = c.CallTool(ctx, "long", named{"endless"})
		wants(t, "endless")(<-cancelled, nil)
	}
}

func withRoot(v protocol.Version, uri func() string) client.Options {
	return client.Options{Version: v, Roots: func(context.Context) ([]protocol.Root, error) { return []protocol.Root{{URI: uri()}}, nil }}
}

func TestRootsCrossWithinACall(t *testing.T) {
	eras(t, func(t *testing.T, near, far protocol.Version) {
		upstream := newServer(t, "a", tool("root", func(ctx context.Context) (string, error) {
			var roots handlers.Roots
			if err := handlers.Ask(ctx, &roots); err != nil {
				return "", err
			}
			return roots.Answer[0].URI, nil
		}))
		url := serve(t, gateway(t, "", proxy.New(proxy.Upstream{Dial: overPipe(upstream), Version: far})))
		for _, uri := range []string{"file:///ada", "file:///bob"} {
			wants(t, uri)(client.Call[string](t.Context(), dial(t, url, withRoot(near, func() string { return uri })), "root", nil))
		}
	})
}

// likeAFileServer asks for roots as it starts and when they change. Its tool waits for them, and returns them.
func likeAFileServer(conn transport.Conn, asked chan<- struct{}) {
	var roots, waiting jsontext.Value
	send := func(format string, args ...any) {
		_ = conn.Write(fmt.Appendf(nil, `{"jsonrpc":"2.0",`+format+`}`, args...))
	}
	for {
		var message struct {
			ID     jsontext.Value `json:"id"`
			Method string         `json:"method"`
			Result jsontext.Value `json:"result"`
			Error  jsontext.Value `json:"error"`
		}
		data, err := conn.Read(1 << 20)
		if err != nil || json.Unmarshal(data, &message) != nil {
			return
		}
		switch message.Method {
		case protocol.MethodInitialize:
			send(`"id":%s,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"files","version":"1"}}`, message.ID)
		case protocol.NotifyInitialized, "notifications/roots/list_changed":
			roots = nil
			send(`"id":%q,"method":"roots/list"`, pipeline.NewID())
			asked <- struct{}{}
		case protocol.MethodListTools:
			send(`"id":%s,"result":{"tools":[{"name":"roots","inputSchema":{"type":"object"}}]}`, message.ID)
		case protocol.MethodCallTool:
			waiting = message.ID
		case "":
			roots = append(message.Result, message.Error...)
		}
		if roots != nil && waiting != nil {
			send(`"id":%s,"result":{"content":[{"type":"text","text":%q}]}`, waiting, string(roots))
			waiting = nil
		}
	}
}

func TestARequestForRootsWaitsForTheNextCall(t *testing.T) {
	for _, near := range []protocol.Version{protocol.V20251125, protocol.V20260728} {
		asked := make(chan struct{}, 10)
		url := serve(t, gateway(t, "x_", proxy.New(proxy.Upstream{Version: protocol.V20251125, Dial: func(context.Context, *pipeline.Caller) (transport.Conn, error) {
			near, far := transport.Pipe()
			go likeAFileServer(far, asked)
			return near, nil
		}})))
		var root atomic.Value
		root.Store("file:///first")
		c := dial(t, url, withRoot(near, func() string { return root.Load().(string) }))
		<-asked
		holds(t, call[string](t, c, "x_roots"), "file:///first")
		if near.Stateless() { // that era has no notification for a change
			continue
		}
		root.Store("file:///second")
		if err := c.Notify(t.Context(), "notifications/roots/list_changed", nil); err != nil {
			t.Fatal(err)
		}
		<-asked
		holds(t, call[string](t, c, "x_roots"), "file:///second")
	}
}
