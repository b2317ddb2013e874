// Package transport frames the messages of a server: over stdio, Streamable HTTP,
// legacy HTTP+SSE, WebSocket and memory.
//
// A transport only frames bytes. Sessions, cancellation, queues and limits work
// alike on all of them. To add a transport, implement [Conn] or wrap a byte stream
// with [Lines], and give that to mcpipe's Server.ServeConn.
package transport

// A Conn carries whole messages in both directions. It is all that a transport
// has to provide. One Read and one Write may run at a time, and Close beside them.
type Conn interface {
	// Transport names the transport, for middleware and logs. The name has no
	// effect on how the connection is served.
	Transport() string
	// Read returns the next message, in memory that is then the caller's. For a
	// message of more than limit bytes, it may return the start of it with
	// protocol.ErrTooLarge and go on. io.EOF means that the peer will send no
	// more but may still read; any other error, that it is gone.
	Read(limit int) ([]byte, error)
	// Write sends messages, and does not keep them. None holds a newline.
	Write(messages ...[]byte) error
	// Close ends the connection, and any Read or Write. reason may be nil.
	Close(reason error) error
}
