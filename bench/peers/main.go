// Command peers serves the benchmark fixture (see ../README.md) on a peer
// framework in its fastest validating configuration, or on no framework at all.
package main

import (
	"flag"
	"log"
	"net/http"

	"github.com/gorilla/websocket"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

// Where one handler of a peer cannot serve every client, or not at its best,
// the driver says what kind is coming.
var (
	impl      = flag.String("impl", "", "go-sdk, mcp-go or floor")
	legacySSE = flag.Bool("sse", false, "clients use legacy SSE")
	stateless = flag.Bool("stateless", false, "clients speak 2026-07-28")
	streaming = flag.Bool("streaming", false, "clients ask for progress")
)

func main() {
	flags := fixture.ParseFlags()
	serve := map[string]func(fixture.Flags) error{"go-sdk": serveGoSDK, "mcp-go": serveMCPGo, "floor": serveFloor}[*impl]
	if flags.Upstream != "" {
		serve = map[string]func(fixture.Flags) error{"go-sdk": useGoSDK, "mcp-go": useMCPGo}[*impl]
	}
	if serve == nil {
		log.Fatalf("unknown -impl %q", *impl)
	}
	if err := serve(flags); err != nil {
		log.Fatal(err)
	}
}

// withSockets adds WebSocket, which neither peer has, to an HTTP handler.
func withSockets(mcp http.Handler, serveSocket func(*http.Request, *websocket.Conn)) http.Handler {
	upgrader := websocket.Upgrader{Subprotocols: []string{"mcp"}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !websocket.IsWebSocketUpgrade(r) {
			mcp.ServeHTTP(w, r)
		} else if conn, err := upgrader.Upgrade(w, r, nil); err == nil {
			defer conn.Close()
			serveSocket(r, conn)
		}
	})
}
