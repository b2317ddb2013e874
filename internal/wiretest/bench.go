package wiretest

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

// A Server serves HTTP and connections, as an *mcpipe.Server does.
type Server interface {
	http.Handler
	ServeConn(context.Context, transport.Conn) error
}

// A Call is a tool call of revision 2026-07-28, with a part of the reply that it must get.
type Call struct {
	Tool                    string
	Arguments, Capabilities string // JSON objects
	Want                    string
}

// Benchmark times the call over a pipe, and through the HTTP handler without a socket.
func (c Call) Benchmark(b *testing.B, srv Server) {
	message := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{%q:%q,%q:%s}}}`+"\n",
		c.Tool, c.Arguments, protocol.MetaVersion, protocol.V20260728, protocol.MetaClientCapabilities, c.Capabilities)
	b.Run("pipe/"+c.Tool, func(b *testing.B) {
		near, far := net.Pipe()
		defer func() { _ = near.Close() }()
		go func() { _ = srv.ServeConn(context.Background(), transport.Lines("pipe", far)) }()
		replies := bufio.NewReader(near)
		for b.Loop() {
			_, _ = near.Write([]byte(message))
			if reply, _ := replies.ReadString('\n'); !strings.Contains(reply, c.Want) {
				b.Fatal(reply)
			}
		}
	})
	b.Run("handler/"+c.Tool, func(b *testing.B) {
		header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"},
			protocol.HeaderVersion: {string(protocol.V20260728)}, protocol.HeaderMethod: {protocol.MethodCallTool}, protocol.HeaderName: {c.Tool}}
		for b.Loop() {
			r, w := httptest.NewRequestWithContext(context.Background(), http.MethodPost, "http://localhost/", strings.NewReader(message)), httptest.NewRecorder()
			r.Header = header
			srv.ServeHTTP(w, r)
			if !strings.Contains(w.Body.String(), c.Want) {
				b.Fatal(w.Body)
			}
		}
	})
}
