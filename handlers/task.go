package handlers

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
)

// A TaskMode says whether a tool runs as a task: the client gets a handle at
// once, and fetches the result later. The tool's function and its middleware
// need no change. Its progress messages become the task's status message.
type TaskMode = pipeline.TaskMode

// The modes of a tool.
const (
	TaskNever    = wiring.TaskNever
	TaskOptional = wiring.TaskOptional // a task if the client has the extension, else an ordinary call
	TaskRequired = wiring.TaskRequired // a task, or an error if the client lacks the extension
)

// TaskOptions bound tasks. Zero means the default.
type TaskOptions struct {
	// Running is how many tasks one process runs at once, counting those that wait for
	// an answer; 256 by default. At that limit, the caller who runs the most is refused
	// a new task. A caller who runs at least two fewer gets the next place that comes
	// free. If none does within a second, a task of the caller who runs the most is
	// stopped and fails: one that waits for an answer, or else the newest.
	Running int
	// TTL is the time from a task's creation until it is cancelled and forgotten; 1 h by default.
	TTL time.Duration
}

// A decodingInput also refuses arguments that fit the schema but do not decode
// into In, so that no task is created for them.
type decodingInput[In any] struct{ *input }

func (d decodingInput[In]) Check(arguments jsontext.Value) (jsontext.Value, error) {
	return d.CheckWithin(arguments, nil)
}

func (d decodingInput[In]) CheckWithin(arguments jsontext.Value, memory schema.Memory) (jsontext.Value, error) {
	checked, err := d.input.CheckWithin(arguments, memory)
	if err != nil {
		return nil, err
	}
	return checked, unmarshal(checked, new(In))
}
