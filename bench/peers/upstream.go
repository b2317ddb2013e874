package main

import (
	"bytes"
	"net/http"
	"strings"
	"sync"

	"github.com/gorilla/websocket"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

// pooled keeps a connection for each request in flight. The peers' default keeps two.
var pooled = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4 * fixture.InFlight}}

// upstreamTransport names the transport by which a client or a gateway reaches its server.
func upstreamTransport(flags fixture.Flags) string {
	switch {
	case flags.Client != "":
		return flags.Client
	case strings.Contains(flags.Upstream, "://"):
		return "http"
	}
	return "stdio"
}

func dialSocket(url string) (*websocket.Conn, error) {
	dialer := websocket.Dialer{Subprotocols: []string{"mcp"}}
	conn, _, err := dialer.Dial("ws"+strings.TrimPrefix(url, "http"), nil) //nolint:bodyclose // it has no body
	return conn, err
}

// socketLines is the WebSocket adapter that a user of mcp-go's client has to write. Each Write is one line.
type socketLines struct {
	conn    *websocket.Conn
	writing sync.Mutex
}

func (s *socketLines) Close() error { return s.conn.Close() }

func (s *socketLines) Write(line []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	return len(line), s.conn.WriteMessage(websocket.TextMessage, bytes.TrimSpace(line))
}
