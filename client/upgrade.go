package client

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const socketBuffer = 16 << 10

// An upgradeConn is the connection that gorilla's Dialer wants, since that takes no
// http.Client. It has a client make the request that the Dialer writes, and from
// then on is the body of the response.
type upgradeConn struct {
	upgrade func(http.Header) (*http.Response, error)
	request bytes.Buffer

	// These are set by the upgrade.
	body io.Closer
	in   io.Reader
	out  *bufio.Writer

	moreFollows                 atomic.Bool // so a Write need not flush
	readDeadline, writeDeadline time.Time
}

func (c *upgradeConn) Read(p []byte) (int, error) {
	if c.in == nil {
		if err := c.connect(); err != nil {
			return 0, err
		}
	}
	defer c.closeAt(c.readDeadline)()
	return c.in.Read(p)
}

func (c *upgradeConn) Write(p []byte) (int, error) {
	if c.out == nil {
		return c.request.Write(p)
	}
	defer c.closeAt(c.writeDeadline)()
	n, err := c.out.Write(p)
	if err != nil || c.moreFollows.Load() && c.writeDeadline.IsZero() { // a control frame has a deadline
		return n, err
	}
	return n, c.out.Flush()
}

func (c *upgradeConn) connect() error {
	request, err := http.ReadRequest(bufio.NewReader(&c.request))
	if err != nil {
		return err
	}
	request.Header.Del("User-Agent")
	resp, err := c.upgrade(request.Header) //nolint:bodyclose // by Close
	if err != nil {
		return err
	}
	c.body = resp.Body
	socket, ok := resp.Body.(io.Writer)
	if resp.StatusCode != http.StatusSwitchingProtocols || !ok {
		return errors.New("the server did not upgrade to a WebSocket, or the HTTP client's RoundTripper hides that")
	}
	head := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = resp.Header.Write(head) // a Buffer takes all
	head.WriteString("\r\n")
	c.in, c.out = io.MultiReader(head, resp.Body), bufio.NewWriterSize(socket, socketBuffer)
	return nil
}

// closeAt enforces a deadline, which a body does not have. A socket that misses one is of no more use anyway.
func (c *upgradeConn) closeAt(deadline time.Time) (stop func() bool) {
	if deadline.IsZero() {
		return func() bool { return false }
	}
	return time.AfterFunc(time.Until(deadline), func() { _ = c.Close() }).Stop
}

func (c *upgradeConn) Close() error {
	if c.body == nil {
		return nil
	}
	return c.body.Close()
}

func (c *upgradeConn) LocalAddr() net.Addr  { return new(net.TCPAddr) }
func (c *upgradeConn) RemoteAddr() net.Addr { return new(net.TCPAddr) }

// A deadline applies to the reads or writes that start after it is set.

func (c *upgradeConn) SetDeadline(t time.Time) error {
	c.readDeadline, c.writeDeadline = t, t
	return nil
}

func (c *upgradeConn) SetReadDeadline(t time.Time) error {
	c.readDeadline = t
	return nil
}

func (c *upgradeConn) SetWriteDeadline(t time.Time) error {
	c.writeDeadline = t
	return nil
}
