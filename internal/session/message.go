package session

import (
	"net/http"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/protocol"
)

// An Input is what a client sent in one piece: a message, or a batch of them.
type Input struct {
	data    []byte
	intake  *Intake // may be nil
	batch   bool
	message jsonrpc.Message
	fault   *protocol.Error // why the message could not be parsed
}

// Parse parses data into in, which then owns it. If data was read through an
// intake, [Layer.NewCalls] must follow, which takes over its room in the budget.
func (l *Layer) Parse(in *Input, data []byte, intake *Intake) {
	data = intake.take(data)
	in.data, in.intake = data, intake
	in.batch = jsonrpc.IsBatch(data)
	if !in.batch {
		in.fault = in.message.Parse(data, l.limits.Nesting)
	}
}

// NeedsSession reports whether the input, which came with those headers, continues
// a session. An initialize request and the stateless revision do not.
func (in *Input) NeedsSession(h http.Header) bool {
	if in.batch {
		return true
	}
	return in.fault == nil && in.message.Method != protocol.MethodInitialize && !isStateless(&in.message, h)
}

// NewCalls prepares a call for each message of the input. There is always at
// least one: input that is not valid gets a call that answers with the error.
func (l *Layer) NewCalls(o *Origin, in *Input) []*Call {
	defer in.intake.Release()
	if in.batch {
		return l.newBatch(o, in)
	}
	c := l.newMessageCall(o, in)
	if in.intake.paid() {
		c.memory.hold.Change(cap(in.data))
	} else {
		c.unpaid = len(in.data)
	}
	return []*Call{c}
}

// Size returns the length of the input in bytes.
func (in *Input) Size() int { return len(in.data) }

// newMessageCall prepares the call for one message from a client.
func (l *Layer) newMessageCall(o *Origin, in *Input) *Call {
	c := l.newCall(o, &in.message)
	c.size = len(in.data)
	if in.fault != nil {
		c.invalid = in.fault
	} else {
		c.checkMessage(&in.message, o.Header)
	}
	return c
}

// newInvalidCall prepares a call that answers msg with fault.
func (l *Layer) newInvalidCall(o *Origin, msg *jsonrpc.Message, fault *protocol.Error) *Call {
	c := l.newCall(o, msg)
	c.invalid = fault
	return c
}

// TooLarge returns the error for a message of more than MessageBytes.
func (l *Limits) TooLarge() *protocol.Error {
	return protocol.ErrTooLarge.Withf("the message is larger than the limit of %d bytes", l.MessageBytes)
}
