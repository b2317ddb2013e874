package session

import (
	"bytes"
	"context"
	"errors"
	"sync"

	"github.com/mcpipe/mcpipe/internal/budget"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/protocol"
)

// SmallMessage is how much of a message a transport may read without an [Intake].
// That much counts as part of the connection, so cancellations and small calls
// are read however short memory is.
const SmallMessage = 32 << 10

// mediumMessage is the room that a message of unknown length gets first. If that
// is too little, it gets room for the largest, since messages that each grew a
// little at a time could all be left waiting for the rest.
const mediumMessage = 1 << 20

// An Intake gets room in the budget for large messages before they are read. It
// serves one message at a time, from one goroutine.
type Intake struct {
	Layer   *Layer
	Context context.Context
	Holder  share.Holder
	// NoWait says that a message which is not read holds up other messages.
	NoWait bool
	// Interrupt makes the read fail. It must not block, and is not called after Release.
	Interrupt func()

	mu      sync.Mutex
	message *arrival // nil unless a large message is being read
	buffer  *Buffer  // holds that message while it grows
}

// An arrival is a large message that is being read. It is a [budget.Owner].
type arrival struct {
	intake          *Intake
	hold            budget.Hold
	reserved, heard int
	gaveWay         bool
}

func (a *arrival) Holder() share.Holder { return a.intake.Holder }

func (a *arrival) GiveWay() {
	in := a.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.message == a {
		a.gaveWay = true
		in.Interrupt()
	}
}

// Reserve gets room for a message of that size, and may wait for it.
func (in *Intake) Reserve(size int) *protocol.Error {
	if in.message == nil {
		a := &arrival{intake: in}
		a.hold.Init(in.Layer.budget, a)
		in.mu.Lock()
		in.message = a
		in.mu.Unlock()
	}
	a := in.message
	if size <= a.reserved {
		return nil
	}
	err := a.hold.GrowMessage(in.Context, size-a.reserved, !in.NoWait)
	if fault, refused := errors.AsType[*protocol.Error](err); refused {
		return fault
	}
	if err != nil {
		return budget.ErrSpent
	}
	a.reserved = size
	return nil
}

// Grow returns data with a capacity of at least size, for a message whose length
// is not known. A nil Intake always has room.
func (in *Intake) Grow(data []byte, size, limit int) ([]byte, *protocol.Error) {
	if size <= cap(data) {
		return data, nil
	}
	capacity := max(size, min(2*cap(data), limit))
	if in == nil || capacity <= SmallMessage {
		return append(make([]byte, 0, capacity), data...), nil
	}
	room := max(capacity, limit)
	if size <= mediumMessage {
		capacity, room = min(capacity, mediumMessage), min(room, mediumMessage)
	}
	if fault := in.Reserve(room); fault != nil {
		return data, fault
	}
	larger := newLargeBuffer(capacity)
	data = append(larger.Data[:0:capacity], data...)
	in.freeBuffer()
	in.buffer = larger
	return data, nil
}

// take returns a message that has been read, in memory that is its own and no larger than it needs.
func (in *Intake) take(data []byte) []byte {
	if in == nil || in.buffer == nil || cap(in.buffer.Data) > 1<<largestPoolShift {
		return data
	}
	defer in.freeBuffer()
	return bytes.Clone(data)
}

func (in *Intake) freeBuffer() {
	if in.buffer != nil {
		in.buffer.Free()
		in.buffer = nil
	}
}

// Received says how much of the message has been read so far.
func (in *Intake) Received(size int) {
	if in == nil || in.message == nil {
		return
	}
	if a := in.message; size-a.heard >= SmallMessage {
		a.heard = size
		a.hold.Heard()
	}
}

// paid reports whether the message has room in the budget.
func (in *Intake) paid() bool { return in != nil && in.message != nil }

// Release gives back the room of the message, and reports whether it was interrupted.
func (in *Intake) Release() (interrupted bool) {
	if !in.paid() {
		return false
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	a := in.message
	in.message, in.buffer = nil, nil // The buffer is not freed, since an error may still be made of its start.
	a.hold.Close()
	return a.gaveWay
}
