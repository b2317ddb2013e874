//go:build unix

package proxy_test

import (
	"context"
	"io"
	"net"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers/proxy"
	"github.com/mcpipe/mcpipe/internal/clienttest"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/pipeline"
)

func TestWhatAChildStartsDoesNotOutliveTheGateway(t *testing.T) {
	for name, end := range map[string]func(*testing.T, *client.Client, *exec.Cmd){
		"it shuts down": func(_ *testing.T, c *client.Client, _ *exec.Cmd) { _ = c.Close() },
		"it is killed":  func(_ *testing.T, _ *client.Client, gateway *exec.Cmd) { _ = gateway.Process.Kill() },
		"the child exits": func(t *testing.T, c *client.Client, _ *exec.Cmd) {
			_, _ = c.CallTool(t.Context(), "exit", nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The grandchild holds a connection open. A process id would not do, since nobody may reap it.
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			gateway := childCommand(nil)
			gateway.Env = append(gateway.Env, "PROXY_TEST_CHILD=gateway")
			c, err := client.Start(t.Context(), gateway)
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			grandchild, err := client.Call[int](t.Context(), c, "spawn", named{listener.Addr().String()})
			if err != nil {
				t.Fatal(err)
			}
			alive, err := listener.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer alive.Close()
			end(t, c, gateway)
			_ = alive.SetReadDeadline(time.Now().Add(20 * time.Second))
			if _, err := io.ReadAll(alive); err != nil {
				_ = syscall.Kill(grandchild, syscall.SIGKILL)
				t.Errorf("the grandchild lives on: %v", err)
			}
		})
	}
}

// strictServer exits unless its first message is initialize. It speaks an old revision, and never answers logging/setLevel.
const strictServer = `read -r line
case $line in *'"initialize"'*) ;; *) exit 1 ;; esac
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')" "$1"; }
reply '{"protocolVersion":"2024-11-05","capabilities":{"tools":{},"logging":{}},"serverInfo":{"name":"strict","version":"1"}}'
while read -r line; do
	case $line in *tools/list*) reply '{"tools":[{"name":"old","inputSchema":{"type":"object"}}]}' ;; esac
done`

func TestChildThatExitsOnAnUnknownFirstRequest(t *testing.T) {
	t.Parallel()
	command := func(*pipeline.Caller) *exec.Cmd {
		return exec.CommandContext(context.Background(), "sh", "-c", strictServer)
	}
	c := mcptest.Connect(t, gateway(t, "", proxy.New(proxy.Upstream{Timeout: time.Minute, Command: command})))
	if got := clienttest.ToolNames(t, c.Client); got != "old" {
		t.Errorf("the tools are %q", got)
	}
}
