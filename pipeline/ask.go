package pipeline

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"

	"github.com/go-json-experiment/json/jsontext"
	v1 "github.com/go-json-experiment/json/v1"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/rounds"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/protocol"
)

// Ask puts questions to the client under the given keys, and returns its
// answers, unchecked. The typed form of this is handlers.Ask.
//
// Return any error that it gives. In a tool's function it waits for the answers.
// In middleware, a resource, a prompt, or a tool that is marked read-only or
// idempotent, the error carries the questions to a client of the stateless era,
// and the request is served again from the top once they are answered: see
// [Once]. A question whose text has changed by then is asked again.
func (r *Request) Ask(ctx context.Context, questions []protocol.Question, keys []string) ([]jsontext.Value, error) {
	if r.Method == protocol.MethodSubscribe || r.Method == protocol.MethodListResources {
		return nil, protocol.ErrFailed.Withf("this resource needs an answer from the client, so it can only be read")
	}
	if !r.mayAsk() {
		return nil, fmt.Errorf("only a tool call, a prompt or a resource read can ask the client, not %q", r.Method)
	}
	memory, err := r.memory(ctx)
	if err != nil {
		return nil, err
	}
	answers, unique := make([]jsontext.Value, len(questions)), make([]string, len(questions))
	open := map[string]protocol.Question{}
	for i, q := range questions {
		unique[i], answers[i] = memory.Recall(keys[i], q)
		if answers[i] == nil {
			open[unique[i]] = q
		}
	}
	if len(open) == 0 {
		return answers, nil
	}
	fresh, err := r.askClient(ctx, open)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, r.suspend(ctx, memory, open)
	}
	for i, key := range unique {
		if answers[i] == nil {
			answers[i] = fresh[key]
		}
	}
	return answers, err
}

// askClient passes the questions through the interceptors, in place, and sends them.
func (r *Request) askClient(ctx context.Context, questions map[string]protocol.Question) (wiring.Answers, error) {
	w := wiring.Of(r).outermost()
	if w.Peer == nil {
		return nil, ErrNoListener
	}
	for key, q := range questions {
		out := Outgoing{Method: q.Method, Body: q.Params}
		if out.Body == nil {
			out.Body = jsontext.Value("{}")
		}
		if err := w.Intercept(&out); err != nil {
			return nil, err
		}
		questions[key] = protocol.Question{Method: q.Method, Params: out.Body}
	}
	if waiter := w.Waiter(); waiter != nil {
		return waiter.Ask(ctx, questions)
	}
	return w.Peer.Ask(ctx, questions)
}

// Continued returns the waiting call that r's state names, if any, and r's answers.
func (*requestWires) Continued(ctx context.Context, r *Request) (rounds.Place, wiring.Answers, error) {
	memory, err := r.memory(ctx)
	if err != nil {
		return rounds.Place{}, nil, err
	}
	place, answers := memory.Continued()
	return place, answers, nil
}

// Suspend returns the result that ends r with the questions of a waiting call.
func (*requestWires) Suspend(ctx context.Context, r *Request, place rounds.Place, questions map[string]protocol.Question) (Result, error) {
	memory, err := r.memory(ctx)
	if err != nil {
		return nil, err
	}
	memory.SetPlace(place)
	err = r.suspend(ctx, memory, maps.Clone(questions))
	if result, ok := errors.AsType[*protocol.InputRequired](err); ok {
		return result, nil
	}
	return nil, err
}

func (r *Request) mayAsk() bool {
	return r.Method == protocol.MethodCallTool || r.Method == protocol.MethodGetPrompt || r.Method == protocol.MethodReadResource
}

// Once runs step the first time that a request gets here, and returns the
// recorded value when the request is repeated with answers. It is for code that
// runs again after a question: middleware, resources, prompts, and tools that are
// marked read-only or idempotent. Put it around work that must not happen twice,
// or whose result varies. Any other tool waits for its answers, and does not need it.
//
// T must survive encoding as JSON, and step must not itself ask. Errors are not recorded.
func Once[T any](ctx context.Context, key string, step func() (T, error)) (T, error) {
	var value T
	memory, err := FromContext(ctx).memory(ctx)
	if err != nil {
		return value, err
	}
	key, recorded, err := memory.Step(key)
	if err != nil {
		return value, err
	}
	if recorded == nil {
		result, err := step()
		if err != nil {
			return result, err
		}
		recorded, err = v1.Marshal(result)
		if err != nil {
			return value, fmt.Errorf("recording step %q: %w", key, err)
		}
		memory.Record(key, recorded)
	}
	// Decoding the first time too makes every round, and both eras, see the same value.
	err = v1.Unmarshal(recorded, &value)
	return value, err
}

func (r *Request) memory(ctx context.Context) (*rounds.Memory, error) {
	if wiring.Of(r).Params.HasState {
		r.route().Identify(ctx) // for the state's binding
	}
	memory := &wiring.Of(r).needExtra().rounds
	return memory, memory.Load(ctx, r.origin())
}

// suspend returns the error that ends this round with the open questions.
func (r *Request) suspend(ctx context.Context, memory *rounds.Memory, open map[string]protocol.Question) error {
	r.route().Identify(ctx) // for the state's binding
	return memory.Suspend(ctx, r.origin(), open)
}

// Asked reports whether the request's outcome may depend on answers or recorded steps.
func (w *requestWires) Asked() bool {
	x := w.extraIfAny()
	return x != nil && x.rounds.Used()
}

// openQuestion returns the question that a failed request is waiting on, or nil.
// The handler may have put Ask's error into words of its own.
func (r *Request) openQuestion(err error) *protocol.InputRequired {
	if !r.Version.Stateless() || !r.mayAsk() {
		return nil
	}
	if question, _ := errors.AsType[*protocol.InputRequired](err); question != nil {
		return question
	}
	if x := wiring.Of(r).extraIfAny(); x != nil {
		return x.rounds.Pending()
	}
	return nil
}

// An origin is the request that the client sent, as a [rounds.Origin].
type origin struct{ req *Request }

func (r *Request) origin() origin {
	for wiring.Of(r).Outer != nil {
		r = wiring.Of(r).Outer
	}
	return origin{r}
}

func (o origin) Input() (given jsonrpc.InputParams, err error) {
	if o.req.Version.Stateless() {
		err = wiring.Of(o.req).Params.Decode(&given)
	}
	return given, err
}

// Sealer ties sealed state to one server, caller and request.
func (o origin) Sealer() (rounds.Sealer, []byte) {
	r := o.req
	arguments, path := []byte("{}"), ""
	if given := r.Params().Arguments; given != nil {
		arguments, _ = jsontext.AppendFormat(nil, given, jsontext.ReorderRawObjects(true)) // they were parsed
	}
	if r.HTTP != nil {
		path = r.HTTP.URL.Path
	}
	binding := fmt.Appendf(nil, "%q%q%q%q%q%x", r.Server.Info.Name, path, r.route().Owner(), r.Method, r.Name(), sha256.Sum256(arguments))
	return wiring.Of(r.Server).Sealer, binding
}
