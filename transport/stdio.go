package transport

import (
	"fmt"
	"io"

	"github.com/mcpipe/mcpipe/pipeline"
)

// Stdio takes over standard input and output for the protocol. From then on,
// whatever else the process prints to standard output goes to standard error, and
// whatever else reads standard input, such as a child process, finds it empty.
// Call it at most once.
func Stdio() (Conn, error) {
	stream, err := takeStdio()
	if err != nil {
		return nil, fmt.Errorf("taking over standard input and output: %w", err)
	}
	return stdioConn{newLineConn(pipeline.TransportStdio, stream)}, nil
}

type stdioConn struct{ *lineConn }

// OwnsProcess tells the session layer that the process exists for this one client.
func (stdioConn) OwnsProcess() {}

type stdio struct {
	io.Reader
	io.Writer
	close func() error
}

func (s stdio) Close() error { return s.close() }
