package pipeline

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "github.com/go-json-experiment/json/v1"

	"github.com/mcpipe/mcpipe/protocol"
)

// Answers are a client's raw results, by the key of their question.
type Answers = map[string]jsontext.Value

// rounds is what a request remembers between the times that it is repeated.
type rounds struct {
	mu     sync.Mutex
	loaded bool
	err    error
	uses   map[string]int
	given  protocol.InputParams
	memory roundMemory
	open   *protocol.InputRequired // what Ask last gave the handler to return
}

// roundMemory is sealed into requestState, whose format version covers it.
type roundMemory struct {
	Asked map[string]askedQuestion  `json:"asked,omitzero"`
	Done  map[string]jsontext.Value `json:"done,omitzero"`
}

type askedQuestion struct {
	Digest []byte         `json:"digest"`
	Answer jsontext.Value `json:"answer,omitzero"`
}

// Ask puts questions to the client and returns its answers, unchecked; the
// typed form of this is handlers.Ask.
//
// Return any error that it gives. For a client of the stateless era that error
// carries the questions, and the request is served again from the top once they
// are answered: see [Once]. A question whose text has changed by then is asked again.
func (r *Request) Ask(ctx context.Context, questions []protocol.Question, keys []string) ([]jsontext.Value, error) {
	if !r.mayAsk() {
		return nil, fmt.Errorf("only a tool call, a prompt or a resource read can ask the client, not %q", r.Method)
	}
	x := &r.more().rounds
	if err := x.load(ctx, r); err != nil {
		return nil, err
	}
	answers, unique := make([]jsontext.Value, len(questions)), make([]string, len(questions))
	open := map[string]protocol.Question{}
	for i, q := range questions {
		if unique[i], answers[i] = x.recall(keys[i], q); answers[i] == nil {
			open[unique[i]] = q
		}
	}
	if len(open) == 0 {
		return answers, nil
	}
	if r.Peer == nil {
		return nil, ErrNoListener
	}
	fresh, err := r.Peer.Ask(ctx, open)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, x.suspend(ctx, r, open)
	}
	for i, key := range unique {
		if answers[i] == nil {
			answers[i] = fresh[key]
		}
	}
	return answers, err
}

func (r *Request) mayAsk() bool {
	return r.Method == protocol.MethodCallTool || r.Method == protocol.MethodGetPrompt || r.Method == protocol.MethodReadResource
}

// Once runs step the first time that a request gets here, and returns the
// recorded value when the request is repeated with answers. Put it around work
// before a question that must not happen twice, or whose result varies. T must
// survive encoding as JSON, and step must not itself ask. Errors are not recorded.
func Once[T any](ctx context.Context, key string, step func() (T, error)) (T, error) {
	var value T
	r := FromContext(ctx)
	x := &r.more().rounds
	if err := x.load(ctx, r); err != nil {
		return value, err
	}
	if x.given.State == "" && len(x.given.Answers) > 0 { // the step may have run already
		return value, protocol.ErrInvalidParams.Withf("inputResponses need the requestState that came with the questions")
	}
	x.mu.Lock()
	key = x.unique("once", key)
	recorded := x.memory.Done[key]
	x.mu.Unlock()
	if recorded == nil {
		result, err := step()
		if err != nil {
			return result, err
		}
		if recorded, err = v1.Marshal(result); err != nil {
			return value, fmt.Errorf("recording step %q: %w", key, err)
		}
		x.mu.Lock()
		x.memory.Done[key] = recorded
		x.mu.Unlock()
	}
	// Decoding the first time too makes every round, and both eras, see the same value.
	err := v1.Unmarshal(recorded, &value)
	return value, err
}

// Asked reports whether the request's outcome may depend on answers or recorded
// steps, and so must not be reused for another.
func (r *Request) Asked() bool {
	x := r.extra.Load()
	if x == nil {
		return false
	}
	x.rounds.mu.Lock()
	defer x.rounds.mu.Unlock()
	return x.rounds.loaded
}

func (x *rounds) load(ctx context.Context, r *Request) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.loaded {
		return x.err
	}
	x.loaded, x.uses = true, map[string]int{}
	x.memory = roundMemory{map[string]askedQuestion{}, map[string]jsontext.Value{}}
	if !r.Version.Stateless() {
		return nil
	}
	if x.err = r.params.Decode(&x.given); x.err != nil || x.given.State == "" {
		return x.err
	}
	var data []byte
	if data, x.err = r.Server.Sealer.Open(ctx, x.given.State, r.binding()); x.err == nil {
		x.err = json.Unmarshal(data, &x.memory)
	}
	return x.err
}

// unique numbers the later uses of a key, so that a loop needs no care.
func (x *rounds) unique(space, key string) string {
	x.uses[space+key]++
	if n := x.uses[space+key]; n > 1 {
		return x.unique(space, key+"#"+strconv.Itoa(n))
	}
	return key
}

// recall returns the key for this use of a question, and its answer if known.
func (x *rounds) recall(key string, q protocol.Question) (string, jsontext.Value) {
	x.mu.Lock()
	defer x.mu.Unlock()
	key = x.unique("ask", key)
	sum := sha256.Sum256(append([]byte(q.Method), q.Params...))
	now, before := askedQuestion{Digest: sum[:16]}, x.memory.Asked[key]
	if x.given.State == "" || bytes.Equal(before.Digest, now.Digest) {
		if now.Answer = before.Answer; now.Answer == nil {
			now.Answer = x.given.Answers[key]
		}
	}
	x.memory.Asked[key] = now
	return key, now.Answer
}

func (x *rounds) suspend(ctx context.Context, r *Request, open map[string]protocol.Question) error {
	x.mu.Lock()
	data, err := json.Marshal(&x.memory)
	x.mu.Unlock()
	if err != nil {
		return err
	}
	state, err := r.Server.Sealer.Seal(ctx, data, r.binding())
	if err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.open = &protocol.InputRequired{Questions: open, State: state}
	return x.open
}

// openQuestion returns the question that a failed request is waiting on, or nil.
// The handler may have put Ask's error into words of its own.
func (r *Request) openQuestion(err error) *protocol.InputRequired {
	question, _ := errors.AsType[*protocol.InputRequired](err)
	if x := r.extra.Load(); question == nil && x != nil {
		x.rounds.mu.Lock()
		defer x.rounds.mu.Unlock()
		question = x.rounds.open
	}
	return question
}

// binding ties sealed state to one server, caller and request.
func (r *Request) binding() []byte {
	arguments, path := []byte("{}"), ""
	if r.params.Arguments != nil {
		arguments, _ = jsontext.AppendFormat(nil, r.params.Arguments, jsontext.ReorderRawObjects(true))
	}
	if r.HTTP != nil {
		path = r.HTTP.URL.Path
	}
	return fmt.Appendf(nil, "%q%q%q%q%q%x", r.Server.Info.Name, path, r.Caller().Key(), r.Method, r.params.Name, sha256.Sum256(arguments))
}
