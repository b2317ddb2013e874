package client

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/gorilla/websocket"

	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

// openWebSocket lets the user's http.Client make the upgrade, so that its TLS
// settings, proxy, cookies and RoundTripper apply.
func (e *endpoint) openWebSocket(ctx context.Context, pin protocol.Version) (*session, error) {
	conn := &upgradeConn{upgrade: func(h http.Header) (*http.Response, error) {
		return e.do(ctx, e.streams, http.MethodGet, e.url, h, nil)
	}}
	dialer := websocket.Dialer{
		Subprotocols:    []string{transport.Subprotocol},
		WriteBufferSize: socketBuffer,
		NetDialContext:  func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	ws, upgraded, err := dialer.DialContext(context.WithoutCancel(ctx), "ws://upgrade/", nil) //nolint:bodyclose // it has no body
	if err != nil {
		return nil, err
	}
	expiry := expiryOf(upgraded)
	s, err := openConn(ctx, e.options, batchingSocket{transport.Socket(ws, limits.KeepAlive), conn}, pin)
	if err != nil {
		return nil, err
	}
	s.expiry = expiry
	return s, nil
}

// expiryOf returns when the token of a socket that has just opened expires, or
// the zero time if the server does not say.
func expiryOf(upgraded *http.Response) time.Time {
	ms, err := strconv.ParseUint(upgraded.Header.Get(transport.HeaderExpiresIn), 10, 43) // More bits would overflow a Duration.
	if err != nil {
		return time.Time{}
	}
	left := time.Duration(ms) * time.Millisecond
	return time.Now().Add(left - min(left/10, time.Second)) // A call needs time to reach the server.
}

// A batchingSocket gives the messages of one Write a single system call.
type batchingSocket struct {
	transport.Conn
	stream *upgradeConn
}

func (s batchingSocket) Write(messages ...[]byte) error {
	last := len(messages) - 1
	s.stream.moreFollows.Store(true)
	err := s.Conn.Write(messages[:last]...)
	s.stream.moreFollows.Store(false)
	if err != nil {
		return err
	}
	return s.Conn.Write(messages[last])
}
