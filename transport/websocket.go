package transport

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/mcpipe/mcpipe/protocol"
)

// Subprotocol is the WebSocket subprotocol of MCP. It is echoed, not required.
const Subprotocol = "mcp"

var writeBuffers sync.Pool

// serveWebSocket returns when the socket has closed and its calls have ended,
// because they use the values of the upgrade request's context. If no router or
// middleware has added any, it returns at once, which saves a third of an idle socket's memory.
func serveWebSocket(x *exchange) {
	o := x.origin(webSocketTraits)
	untouched := isUntouched(x.values.Context)
	if untouched {
		o.Context, o.Values = copyUntouched(x.values.Context), nil
		o.HTTP = x.request.WithContext(o.Context)
	}
	opening, fault := x.server.sessions.Accept(o, "")
	if fault != nil {
		refuseSocket(x, fault)
		return
	}
	ws, err := acceptSocket(x, opening.Caller())
	if err != nil {
		return
	}
	conn := Socket(ws, x.server.limits.KeepAlive)
	if untouched {
		go opening.Serve(x.closing, o, conn)
		return
	}
	opening.Serve(x.closing, o, conn)
	x.values.CloseWhenReleased(context.Background())
}

// isUntouched reports whether ctx holds only the two values that net/http gives
// every request. A context cannot list its values, but it does describe its
// parents. Any description other than the expected one counts as touched.
func isUntouched(ctx context.Context) bool {
	described, ok := ctx.(fmt.Stringer)
	if !ok || ctx.Value(http.ServerContextKey) == nil || ctx.Value(http.LocalAddrContextKey) == nil {
		return false
	}
	description := described.String()
	return strings.HasPrefix(description, "context.Background.") && strings.Count(description, ".WithValue(") == 2
}

// copyUntouched returns a context with the values of an untouched one, which need not be kept then.
func copyUntouched(ctx context.Context) context.Context {
	copied := context.WithValue(context.Background(), http.ServerContextKey, ctx.Value(http.ServerContextKey))
	return context.WithValue(copied, http.LocalAddrContextKey, ctx.Value(http.LocalAddrContextKey))
}

// upgrade makes the connection a WebSocket. On an error it has answered the request.
func upgrade(x *exchange) (*websocket.Conn, error) {
	upgrader := websocket.Upgrader{
		Subprotocols:     []string{statusSubprotocol, Subprotocol},
		HandshakeTimeout: 10 * time.Second,
		ReadBufferSize:   512,
		WriteBufferSize:  32 << 10,
		WriteBufferPool:  &writeBuffers,
		CheckOrigin:      func(*http.Request) bool { return true }, // The guard has checked it.
		Error: func(_ http.ResponseWriter, _ *http.Request, status int, reason error) {
			x.writeError(protocol.ErrTransport.Withf("%v", reason).WithStatus(status))
		},
	}
	w := &hijacker{ResponseWriter: x.w}
	ws, err := upgrader.Upgrade(w, &x.request, x.w.Header())
	if err == nil && w.buffers.Reader.Buffered() == 0 {
		// The socket has its own buffers, and net/http would keep these 8 KiB until the handler returns.
		*w.buffers.Reader, *w.buffers.Writer = bufio.Reader{}, bufio.Writer{}
	}
	return ws, err
}

// A hijacker reaches through the writers of wrapping middleware.
type hijacker struct {
	http.ResponseWriter
	buffers *bufio.ReadWriter
}

func (h *hijacker) Hijack() (conn net.Conn, buffers *bufio.ReadWriter, err error) {
	conn, h.buffers, err = http.NewResponseController(h.ResponseWriter).Hijack()
	return conn, h.buffers, err
}
