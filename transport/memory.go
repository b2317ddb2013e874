package transport

import (
	"bytes"
	"io"
	"sync"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Pipe returns the two ends of a connection in memory. Closing one closes both;
// messages already written can still be read.
func Pipe() (client, server Conn) {
	const depth = 64
	up, down, closed := make(chan []byte, depth), make(chan []byte, depth), make(chan struct{})
	shut := sync.OnceFunc(func() { close(closed) })
	return &pipeEnd{down, up, closed, shut}, &pipeEnd{up, down, closed, shut}
}

type pipeEnd struct {
	in     <-chan []byte
	out    chan<- []byte
	closed chan struct{}
	shut   func()
}

func (p *pipeEnd) Transport() string { return pipeline.TransportMemory }

func (p *pipeEnd) Close(error) error {
	p.shut()
	return nil
}

func (p *pipeEnd) Read(limit int) ([]byte, error) {
	var message []byte
	select {
	case message = <-p.in:
	case <-p.closed:
		if len(p.in) == 0 {
			return nil, io.ErrClosedPipe
		}
		message = <-p.in
	}
	if len(message) > limit {
		return message, protocol.ErrTooLarge
	}
	return message, nil
}

func (p *pipeEnd) Write(messages ...[]byte) error {
	for _, message := range messages {
		select {
		case <-p.closed:
			return io.ErrClosedPipe
		default:
		}
		select {
		case p.out <- bytes.Clone(message):
		case <-p.closed:
			return io.ErrClosedPipe
		}
	}
	return nil
}
