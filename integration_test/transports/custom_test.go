package transports

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/wiretest/wire"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/transport"
)

var builtInNames = []string{"http", "sse", "websocket", "stdio"}

// serveLines serves a transport of that name, and returns the client's end and the outcome.
func (s *site) serveLines(name string) (net.Conn, <-chan error) {
	near, far := net.Pipe()
	s.t.Cleanup(func() { _ = near.Close() })
	served := make(chan error, 1)
	go func() { served <- s.ServeConn(s.t.Context(), transport.Lines(name, far)) }()
	return near, served
}

func TestCustomTransportMayHaveAnyName(t *testing.T) {
	type mirrored struct {
		Region string `json:"region"`
	}
	each(t, builtInNames, func(t *testing.T, name, version string) {
		s := newSite(t, mcpipe.Options{})
		s.MustAdd(handlers.Tool[mirrored, string]{
			Name:        "mirrored",
			InputSchema: []byte(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`),
			Func:        func(_ context.Context, in mirrored) (string, error) { return in.Region, nil },
		})
		conn, _ := s.serveLines(name)
		c := wire.Lines(t, conn, conn, version)
		me := whoami(c)
		want(t, me.Get("transport"), name)
		want(t, c.Call("mirrored", object{"region": "north"}).Text(), "north")
		c.Subscribe("note://a")
		must(t, s.Announce(t.Context(), "note://a"))
		c.Next(updated)

		// Its id does not let an HTTP request into it.
		want(t, s.do("POST", ping, sessionID, me.Get("connection")).StatusCode, 404)
		want(t, s.at("?connectionId="+me.Get("connection")).do("POST", ping).StatusCode, 404)
	})
}

func TestCustomTransportHasAWriteTimeoutWhateverItsName(t *testing.T) {
	for _, name := range builtInNames {
		inBubble(t, mcpipe.Options{}, func(t *testing.T, s *site) {
			conn, served := s.serveLines(name)
			_, err := io.WriteString(conn, ping+"\n") // The reply is never read.
			must(t, err)
			pass(31 * time.Second)
			want(t, errors.Is(receive(t, served), wiring.ErrSlowConsumer), true)
		})
	}
}

// slowClose is a stream whose Close returns a moment after its Read has failed.
type slowClose struct{ net.Conn }

func (c slowClose) Close() error {
	err := c.Conn.Close()
	time.Sleep(time.Second)
	return err
}

func TestServeConnReturnsWhyItHungUp(t *testing.T) {
	inBubble(t, mcpipe.Options{}, func(t *testing.T, s *site) {
		near, far := net.Pipe()
		go func() { _, _ = io.WriteString(near, ping+"\n") }() // The reply is never read.
		err := s.ServeConn(t.Context(), transport.Lines("slow", slowClose{far}))
		if !errors.Is(err, wiring.ErrSlowConsumer) {
			t.Errorf("ServeConn returned %v, which is not why it hung up", err)
		}
		pass(time.Second)
	})
}
