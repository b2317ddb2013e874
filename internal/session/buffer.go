package session

import (
	"math/bits"
	"sync"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Buffer holds encoded bytes, in memory that is reused. Its last owner frees it.
type Buffer struct {
	Data []byte
	// admitted says that the budget has accepted the message, so a queue does not refuse it.
	admitted bool
}

// Large buffers have a pool for each power of two, so that a small message never
// holds one. The largest are not reused, because a pool would keep them in memory.
const (
	smallBuffer      = 16 << 10
	largestPoolShift = 23
)

var (
	smallBuffers = sync.Pool{New: func() any { return &Buffer{Data: make([]byte, 0, 256)} }}
	largeBuffers [largestPoolShift + 1]sync.Pool
)

// NewBuffer returns an empty buffer.
func NewBuffer() *Buffer { return smallBuffers.Get().(*Buffer) }

// NewBufferFor returns an empty buffer for about size bytes.
func NewBufferFor(size int) *Buffer {
	if size <= smallBuffer {
		return NewBuffer()
	}
	return newLargeBuffer(size + size/16 + 1024) // for escapes and the envelope
}

// newLargeBuffer returns an empty buffer for at least size bytes.
func newLargeBuffer(size int) *Buffer {
	shift := bits.Len(uint(size - 1))
	if shift > largestPoolShift {
		return &Buffer{Data: make([]byte, 0, size)}
	}
	if b, ok := largeBuffers[shift].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{Data: make([]byte, 0, 1<<shift)}
}

// Free gives b up for reuse.
func (b *Buffer) Free() {
	b.Data, b.admitted = b.Data[:0], false
	if cap(b.Data) <= smallBuffer {
		smallBuffers.Put(b)
	} else if shift := bits.Len(uint(cap(b.Data))) - 1; shift <= largestPoolShift {
		largeBuffers[shift].Put(b)
	}
}

func bufferOf(data []byte) *Buffer {
	b := NewBufferFor(len(data))
	b.Data = append(b.Data, data...)
	return b
}

// encodeRequest returns a request from the server, or with a zero id a notification.
func encodeRequest(id protocol.ID, method string, params any) (b *Buffer, err error) {
	b = NewBuffer()
	b.Data, err = jsonrpc.AppendRequest(b.Data, id, method, params)
	return b, err
}

// encodeResponse replaces the content of b. It may call an application's marshalers.
func (b *Buffer) encodeResponse(r *jsonrpc.Response) error {
	return catchPanic(func() (err error) {
		b.Data, err = r.Append(b.Data[:0])
		return err
	})
}
