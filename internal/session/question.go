package session

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Ask implements [wiring.Peer].
func (c *Call) Ask(ctx context.Context, questions map[string]protocol.Question) (wiring.Answers, error) {
	if c.req.Version.Stateless() {
		return nil, errors.ErrUnsupported
	}
	if c.finished.Load() || c.session == nil || !c.admitted.Load() && !c.session.allows(c.req) {
		return nil, pipeline.ErrNoListener
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.layer.limits.AnswerTimeout, wiring.ErrNoAnswer)
	defer cancel()
	inbox := make(chan *jsonrpc.Message, len(questions))
	unanswered := map[protocol.ID]string{} // the key of each question, by its id
	defer c.withdraw(context.WithoutCancel(ctx), unanswered)
	for _, key := range slices.Sorted(maps.Keys(questions)) {
		id := protocol.StringID(c.layer.replicas.newID()) // It names this replica, so the answer finds its way here.
		if err := c.session.questions.add(id, inbox); err != nil {
			return nil, err
		}
		unanswered[id] = key
		if err := c.sendRequest(ctx, id, questions[key].Method, questions[key].Params); err != nil {
			return nil, err
		}
	}
	answers := wiring.Answers{}
	for len(unanswered) > 0 {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case answer := <-inbox:
			if answer == nil {
				return nil, wiring.ErrNoAnswer
			}
			key := unanswered[answer.ID]
			delete(unanswered, answer.ID)
			if answer.Error != nil {
				return nil, protocol.ErrFailed.Withf("the client could not answer %s: %.200s", questions[key].Method, answer.Error.Message)
			}
			answers[key] = answer.Result
		}
	}
	return answers, nil
}

// sendRequest sends on the call's own stream, or if it has none on the session's.
func (c *Call) sendRequest(ctx context.Context, id protocol.ID, method string, params any) error {
	for _, send := range []func(context.Context, *Buffer) error{c.send, c.session.Send} {
		message, err := encodeRequest(id, method, params)
		if err == nil {
			err = send(ctx, message)
		}
		if !errors.Is(err, pipeline.ErrNoListener) {
			return err
		}
	}
	return protocol.ErrFailed.Withf("the client must be asked a question, but it has no event stream open")
}

// withdraw tells the client that the questions which are still open need no answer.
func (c *Call) withdraw(ctx context.Context, unanswered map[protocol.ID]string) {
	for id := range unanswered {
		inbox := c.session.questions.remove(id)
		if inbox != nil {
			_ = c.sendRequest(ctx, protocol.ID{}, protocol.NotifyCancelled, jsonrpc.CancelledParams{RequestID: id})
		}
	}
}

// questions are the requests of a session that wait for its client to answer.
// Each has an inbox with room for the answer, which gets nil if none can come.
type questions struct {
	mu      sync.Mutex
	inboxes map[protocol.ID]chan<- *jsonrpc.Message
	closed  bool
}

func (q *questions) add(id protocol.ID, inbox chan<- *jsonrpc.Message) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return wiring.ErrNoAnswer
	}
	if q.inboxes == nil {
		q.inboxes = map[protocol.ID]chan<- *jsonrpc.Message{}
	}
	q.inboxes[id] = inbox
	return nil
}

// remove returns the inbox of the question that it removes, or nil if that is not open.
func (q *questions) remove(id protocol.ID) chan<- *jsonrpc.Message {
	q.mu.Lock()
	defer q.mu.Unlock()
	inbox := q.inboxes[id]
	delete(q.inboxes, id)
	return inbox
}

func (q *questions) isOpen(id protocol.ID) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.inboxes[id] != nil
}

// deliver gives an answer to its question, if that is open.
func (q *questions) deliver(answer *jsonrpc.Message) {
	inbox := q.remove(answer.ID)
	if inbox != nil {
		inbox <- answer
	}
}

// close fails the open questions and all later ones, because the client can no longer answer.
func (q *questions) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, inbox := range q.inboxes {
		inbox <- nil
	}
	q.inboxes, q.closed = nil, true
}
