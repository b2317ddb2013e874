package client

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/protocol"
)

// ErrNotRun is wrapped by the error of [Client.Send] if the server has surely not
// run the request, because its session had ended.
var ErrNotRun = errors.New("the session had ended")

// A Request is sent as it is, for a program that passes on the requests of others.
type Request struct {
	Method string
	// Name is the name, URI or task id that the method acts on, and Arguments are
	// those of a tool or a prompt. Each is left out if it is empty.
	Name      string
	Arguments jsontext.Value
	// Params are the other members of the params. All values must be valid JSON.
	Params map[string]jsontext.Value
	// Meta are the members of _meta. They take the place of those that the client would add.
	Meta map[string]jsontext.Value
	// Capabilities and LogLevel, if set, go to a server of the stateless era in place of the client's own.
	Capabilities jsontext.Value
	LogLevel     protocol.LogLevel
	// Headers are the arguments of a tool that HTTP headers must repeat.
	Headers []protocol.ParamHeader

	// OnProgress, if set, asks for progress and gets it.
	OnProgress func(protocol.ProgressParams)
	// OnNotification gets the notifications that come in the request's own HTTP
	// response, in place of [Options.OnNotification].
	OnNotification func(Notification)
	// Answer gets the questions that come in that response, in place of
	// [Options.Answer], and those of the request's task.
	Answer AnswerFunc
}

// An AnswerFunc returns the raw result for each question, under the question's key.
type AnswerFunc func(ctx context.Context, questions map[string]protocol.Question) (map[string]jsontext.Value, error)

func (r *Request) request() request {
	own := request{
		method: r.Method, arguments: r.Arguments, params: r.Params, meta: r.Meta, capabilities: r.Capabilities, logLevel: r.LogLevel,
		paramHeaders: r.Headers, purpose: decode.ForRelay, progress: r.OnProgress, notified: r.OnNotification, answer: r.Answer,
	}
	if r.Name != "" && jsonrpc.NameField(r.Method) != "" {
		own.name = encode.AppendString(nil, r.Name)
	}
	return own
}

// A Response is the result of a [Request].
type Response struct {
	// Raw is the result as it came.
	Raw jsontext.Value

	method  string
	decoded *decode.Result // set if that was done in the pass that checked the message
}

// Parse returns what [protocol.ParseResult] does, mostly without reading Raw again.
func (r Response) Parse() (protocol.Result, error) {
	decoded := r.decode(decode.ForRelay)
	result, _ := decoded.Value.(protocol.Result)
	return result, decoded.Err
}

// decode must be given the purpose of the request.
func (r *Response) decode(purpose decode.Purpose) *decode.Result {
	if r.decoded == nil {
		var result decode.Result
		err := decode.Read(r.Raw, func(reader *decode.Reader) { result = decode.ReadResult(reader, r.method, purpose) })
		if err != nil {
			result = decode.Result{Err: err}
		}
		r.decoded = &result
	}
	return r.decoded
}

// Send sends r once, and returns the result as it came, which may ask for input
// or be a task. It never opens another session.
func (c *Client) Send(ctx context.Context, r *Request) (Response, error) {
	s := c.current.Load()
	if s.lifetime.Err() != nil {
		return Response{}, errors.Join(ErrNotRun, context.Cause(s.lifetime))
	}
	if r.Method == protocol.MethodCallTool {
		return c.sendToolCall(ctx, s, r.request())
	}
	return s.roundTrip(ctx, r.request())
}

// Follow waits for the task that [Client.Send] has returned for r, and returns its
// result as it came. If ctx ends first, it cancels the task.
func (c *Client) Follow(ctx context.Context, r *Request, task Response) (Response, error) {
	return c.followCreated(ctx, task.Raw, r.request())
}

// Done returns a channel that is closed when the session in use has ended.
func (c *Client) Done() <-chan struct{} { return c.current.Load().lifetime.Done() }

// notRun marks the refusal of a message whose session the server does not know.
type notRun struct{ error }

func (n notRun) Unwrap() []error { return []error{n.error, ErrNotRun} }
