package proxy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// declaredCapabilities returns the client's capabilities as it sent them.
func declaredCapabilities(req *pipeline.Request) jsontext.Value {
	var declared jsontext.Value
	if req.Version.Stateless() {
		var meta struct {
			Capabilities jsontext.Value `json:"io.modelcontextprotocol/clientCapabilities"`
		}
		_ = json.Unmarshal(req.Params().Meta, &meta) // what is malformed is not declared
		declared = meta.Capabilities
	} else if req.Method == protocol.MethodInitialize {
		declared = req.Params().Rest()["capabilities"]
	} else if session := req.Session(); session != nil {
		declared = session.Handshake().Capabilities
	} else { // its handshake is not known, and it is given the tools that only apps call
		return encode(protocol.ClientCapabilities{Extensions: map[string]jsontext.Value{protocol.ExtensionApps: protocol.AppSettings()}})
	}
	if declared.Kind() != jsontext.KindBeginObject {
		return jsontext.Value("{}")
	}
	return declared
}

// handshakeCapabilities returns what an upstream session declares for the client.
// Tasks are left out, since they are settled for each call.
func handshakeCapabilities(req *pipeline.Request) jsontext.Value {
	return withTasks(declaredCapabilities(req), nil)
}

// withTasks returns capabilities with those settings of the tasks extension, or with nil without it.
func withTasks(capabilities, settings jsontext.Value) jsontext.Value {
	members, extensions := map[string]jsontext.Value{}, map[string]jsontext.Value{}
	_ = json.Unmarshal(capabilities, &members)
	if given := members["extensions"]; given.Kind() == jsontext.KindBeginObject {
		_ = json.Unmarshal(given, &extensions)
	}
	delete(members, "tasks")
	delete(members, "extensions")
	delete(extensions, protocol.ExtensionTasks)
	if settings != nil {
		extensions[protocol.ExtensionTasks] = settings
	}
	if len(extensions) > 0 {
		members["extensions"] = encode(extensions)
	}
	return encode(members)
}

// An askError is an outcome of asking the client. It ends the call as it is.
type askError struct{ error }

func (e askError) Unwrap() error { return e.error }

// ask puts an upstream's questions to the call's client. The upstream may withdraw them through ctx.
func (c *call) ask(ctx context.Context, questions map[string]protocol.Question) (map[string]jsontext.Value, error) {
	c.asking.Add(1)
	defer c.asking.Add(-1)
	asking, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()

	keys := slices.Sorted(maps.Keys(questions))
	posed := make([]protocol.Question, len(keys))
	for i, key := range keys {
		var err error
		posed[i], err = c.pose(questions[key])
		if err != nil {
			return nil, askError{err}
		}
	}
	given, err := c.req.Ask(asking, posed, keys)
	if errors.As(err, new(*protocol.InputRequired)) && !c.conn.version.Stateless() {
		// A read or a prompt cannot wait for a client of the stateless era. It is asked for again once there are answers.
		c.cancel(askError{err})
	}
	if e, ok := errors.AsType[*protocol.Error](err); ok && e.Remote() {
		err = e.Forward()
	}
	if err != nil {
		return nil, askError{err}
	}
	answers := make(map[string]jsontext.Value, len(keys))
	for i, key := range keys {
		answers[key] = given[i]
	}
	return answers, nil
}

// pose returns a question as the client's revision has it, or an error if the client cannot answer it.
func (c *call) pose(q protocol.Question) (protocol.Question, error) {
	can := c.req.ClientCapabilities()
	switch q.Method {
	case protocol.MethodListRoots:
		_, err := protocol.RootsQuestion(can)
		return q, err
	case protocol.MethodSample:
		_, err := protocol.SampleParams{MaxTokens: 1}.Question(c.req.Version, can)
		return q, err
	case protocol.MethodElicit:
	default:
		return q, protocol.ErrMethodNotFound.Withf("the client does not answer %.100q", q.Method)
	}
	var params protocol.ElicitParams
	if err := json.Unmarshal(q.Params, &params); err != nil {
		return q, protocol.ErrInvalidParams.Withf("the params of %s are not valid", q.Method)
	}
	// A revision that has less than the upstream's, or wants an id for a visit, needs the question rebuilt.
	v := c.req.Version
	if v < min(c.conn.version, protocol.V20251125) || params.URL != "" && params.ID == "" && !v.Stateless() {
		return params.Question(v, can)
	}
	params.Schema = jsontext.Value("{}")
	_, err := params.Question(v, can)
	return q, err
}

// A callList holds the running calls of a connection, for questions and logs that
// do not say which call they belong to.
type callList struct {
	mu    sync.Mutex
	calls []*call
	added chan struct{} // made by whoever waits for a call
}

// add returns the function that ends the call, and with it its questions.
func (l *callList) add(c *call) (remove func()) {
	c.cancel = func(error) {} // a server of the stateless era asks between rounds, not while one runs
	if !c.conn.version.Stateless() {
		c.ctx, c.cancel = context.WithCancelCause(c.ctx)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, c)
	if l.added != nil {
		close(l.added)
		l.added = nil
	}
	return func() {
		l.mu.Lock()
		l.calls = slices.DeleteFunc(l.calls, func(other *call) bool { return other == c })
		l.mu.Unlock()
		c.cancel(nil)
	}
}

// choose returns the latest call, and if possible one without an open question.
// Unless anyWillDo is set, it returns nil if there are several.
func (l *callList) choose(anyWillDo bool) *call {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.calls) == 0 || len(l.calls) > 1 && !anyWillDo {
		return nil
	}
	for _, c := range slices.Backward(l.calls) {
		if c.asking.Load() == 0 {
			return c
		}
	}
	return l.calls[len(l.calls)-1]
}

// whenAny returns a channel that is closed once there is a call.
func (l *callList) whenAny() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.calls) > 0 {
		now := make(chan struct{})
		close(now)
		return now
	}
	if l.added == nil {
		l.added = make(chan struct{})
	}
	return l.added
}

var errNobodyToAsk = protocol.ErrInvalidRequest.Withf("the gateway cannot tell which client this question is for")

// answer takes a question that came outside the response to any call. A client can
// be asked only within a request, so it goes with a running call of the same owner.
// Servers ask for roots as they start, so that question waits for the next call.
func (c *connection) answer(ctx context.Context, questions map[string]protocol.Question) (map[string]jsontext.Value, error) {
	o := c.session.currentOwner()
	onlyRoots := true
	for _, q := range questions {
		onlyRoots = onlyRoots && q.Method == protocol.MethodListRoots
	}
	// The anonymous calls of one session come from one program, and so have the same roots.
	anyWillDo := o.audience() != nil || o.request != nil || onlyRoots && !o.stateless
	waits := anyWillDo && onlyRoots
	for {
		if waits {
			select {
			case <-c.calls.whenAny():
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		running := c.calls.choose(anyWillDo)
		if running == nil && waits {
			continue
		}
		if running == nil || !anyWillDo && c.hasOwnResponses() {
			return nil, errNobodyToAsk
		}
		answers, err := running.ask(ctx, questions)
		// If that call has ended first, the question was another's.
		if err == nil || ctx.Err() != nil || !anyWillDo || !c.calls.hasEnded(running) {
			return answers, err
		}
	}
}

func (l *callList) hasEnded(c *call) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !slices.Contains(l.calls, c)
}
