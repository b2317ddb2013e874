package main

import (
	"bufio"
	"io"
	"net/http"
	"os"

	"github.com/gorilla/websocket"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

// serveFloor answers every message with fixed bytes: the cost of the transport
// alone, with one write per reply.
func serveFloor(flags fixture.Flags) error {
	reply := []byte(`{"jsonrpc":"2.0","id":1,"result":{"resultType":"complete","content":[{"type":"text","text":"floor"}]}}` + "\n")
	if flags.HTTP == "" {
		lines := bufio.NewScanner(os.Stdin)
		for lines.Scan() {
			if _, err := os.Stdout.Write(reply); err != nil {
				return err
			}
		}
		return lines.Err()
	}
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(reply)
	})
	if flags.Extras {
		handler = &bareUpdates{next: handler}
	}
	return flags.Listen(withSockets(handler, func(_ *http.Request, conn *websocket.Conn) {
		for {
			if _, _, err := conn.ReadMessage(); err != nil {
				return
			}
			_ = conn.WriteMessage(websocket.TextMessage, reply)
		}
	}))
}
