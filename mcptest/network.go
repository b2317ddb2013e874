package mcptest

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/transport"
)

func servePipe(values context.Context, srv *mcpipe.Server) (conn transport.Conn, stop func()) {
	near, far := transport.Pipe()
	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = srv.ServeConn(values, far) // the client hears of a refusal
	}()
	return near, func() {
		_ = near.Close(nil)
		<-served
	}
}

// serveHTTP runs net/http over pipes, so that streams and upgrades work as they
// do over TCP. It returns a client whose every request goes to handler.
func serveHTTP(values context.Context, handler http.Handler) (c *http.Client, stop func()) {
	l := &listener{conns: make(chan net.Conn)}
	l.life, l.stop = context.WithCancel(context.Background())
	web := &http.Server{Handler: handler, BaseContext: func(net.Listener) context.Context { return values }, ReadHeaderTimeout: time.Minute}
	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = web.Serve(l) // until Close
	}()
	pool := &http.Transport{DialContext: l.dial}
	return &http.Client{Transport: pool}, func() {
		_ = web.Close()
		<-served
		pool.CloseIdleConnections()
	}
}

type listener struct {
	conns chan net.Conn
	life  context.Context
	stop  context.CancelFunc
}

// address is of the range kept for documentation, as httptest's is.
var address = &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1234}

type serverConn struct{ net.Conn }

func (serverConn) RemoteAddr() net.Addr { return address }

func (l *listener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- serverConn{far}:
		return near, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Addr() net.Addr { return address }

func (l *listener) Close() error {
	l.stop()
	return nil
}
