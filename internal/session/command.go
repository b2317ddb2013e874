package session

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/replica"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A command is what one replica asks of another, or of itself, about one session.
// Its JSON is part of the format of messages between replicas.
type command struct {
	Op   string `json:"-"` // The exchange sends it.
	from string // the replica that sent it, or "" for this one

	Session string `json:"session,omitzero"`

	ID          protocol.ID     `json:"id,omitzero"`
	Message     jsontext.Value  `json:"message,omitzero"`
	Unsolicited bool            `json:"unsolicited,omitzero"` // the Message belongs to no call
	Error       *protocol.Error `json:"error,omitzero"`
	URI         string          `json:"uri,omitzero"`
	On          bool            `json:"on,omitzero"`
	Stream      string          `json:"stream,omitzero"`
	Listens     bool            `json:"listens,omitzero"` // a subscriptions/listen call of the session runs here
	After       int             `json:"after,omitzero"`
	Backlog     *backlog        `json:"backlog,omitzero"`
}

// The operations of commands. One that a replica does not know has no effect, and
// succeeds if the session's stream is there.
const (
	opPing          = "ping"      // Fail unless the session's stream is here. With On, expect a reply. On in the outcome says that the stream is ending.
	opPush          = "push"      // Queue Message on the session's stream. On says that it is a reply.
	opSubscribe     = "subscribe" // Turn updates for URI on or off, as On says.
	opListen        = "listen"    // Start announcements, because the session is now initialized.
	opCloseStream   = "release"   // Close the stream whose id is Stream.
	opFetch         = "fetch"     // Return the events of Stream that follow After. With On, wait for some.
	opAnswer        = "answer"    // Give Message or Error to the question whose id is ID.
	opCancel        = "cancel"    // Cancel the request whose id is ID.
	opClose         = "close"     // Let go of the session.
	opCheckQuestion = "check"     // Set On in the outcome if no question whose id is ID is open.
	opNoReply       = "noreply"   // A message that the sender has taken needs no reply.
	opAwaitCalls    = "await"     // Wait until no call runs here. On in the outcome says that a reply was lost.
	opCheckListens  = "listens"   // Set Listens in the outcome, as opAwaitCalls does too.
	opLeaving       = "leaving"   // The sender has delivered all its replies, and stops. This names no session.
)

// mode says whether the command waits out an outage. The output of a call does,
// since nobody could send it again, and so does a stream that waits for more.
func (cmd *command) mode() replica.Mode {
	if cmd.Op == opPush && !cmd.Unsolicited || cmd.Op == opFetch && cmd.On {
		return replica.Patient
	}
	return replica.Prompt
}

// execute carries out a command on this replica, and returns its outcome.
func (l *Layer) execute(ctx context.Context, cmd *command) (outcome *command) {
	outcome = new(command)
	s := l.table.get(cmd.Session)
	if s == nil {
		outcome.Error = ErrNotFound
		return outcome
	}
	switch cmd.Op {
	case opClose:
		l.records.store.Forget(s.id)
		s.Close(ErrDisconnected)
	case opCancel:
		s.cancelRequest(cmd.ID)
	case opAnswer:
		s.questions.deliver(&jsonrpc.Message{ID: cmd.ID, Result: cmd.Message, Error: cmd.Error})
	case opFetch:
		outcome.Backlog = s.backlog(ctx, cmd.Stream, cmd.After, cmd.On)
	case opCheckQuestion:
		outcome.On = !s.questions.isOpen(cmd.ID)
	case opNoReply:
		l.replicas.noteReply(debtor{cmd.from, s})
	case opAwaitCalls:
		s.awaitCalls(ctx)
		outcome.On, outcome.Listens = s.replyLost.Load(), s.hasListens()
	case opCheckListens:
		outcome.Listens = s.hasListens()
	case opPing:
		outcome.On, outcome.Error = s.answerPing(cmd)
	default:
		if err := s.executeOnStream(ctx, cmd); err != nil {
			outcome.Error = pipeline.ErrNoListener
		}
	}
	return outcome
}

func (s *Session) answerPing(cmd *command) (ending bool, fault *protocol.Error) {
	if s.currentStream() == nil {
		return false, ErrNotFound
	}
	// The reply is expected first, so that a drain either waits for it or is seen here.
	r, from := &s.layer.replicas, debtor{cmd.from, s}
	if cmd.On {
		r.expectReply(from)
	}
	ending = s.layer.draining.Load() || s.endReason() != nil
	if cmd.On && ending { // The sender will refuse a new call.
		r.withdrawExpectation(from)
	}
	return ending, nil
}

func (s *Session) executeOnStream(ctx context.Context, cmd *command) error {
	stream := s.currentStream()
	if stream == nil {
		return pipeline.ErrNoListener
	}
	switch cmd.Op {
	case opPush:
		if cmd.Unsolicited {
			return stream.pushNotification(ctx, cmd.Message)
		}
		if cmd.On {
			defer s.layer.replicas.noteReply(debtor{cmd.from, s})
		}
		return stream.outbox.send(ctx, bufferOf(cmd.Message), false)
	case opSubscribe:
		stream.setSubscribed(cmd.URI, cmd.On)
	case opListen:
		if err := s.refresh(ctx); err != nil {
			return err
		}
		return stream.listen(ctx)
	case opCloseStream:
		if stream.id == cmd.Stream {
			stream.close(errReplaced)
		}
	}
	return nil
}

// err returns the error that an outcome stands for, or nil.
func (outcome *command) err() error {
	switch {
	case outcome.Error == nil:
		return nil
	case errors.Is(outcome.Error, protocol.ErrSessionNotFound):
		return ErrNotFound
	}
	return pipeline.ErrNoListener
}

// catchUp does for a session's stream what commands would have done while the bus was down.
func (s *Session) catchUp(ctx context.Context) {
	stream := s.currentStream()
	if stream == nil || !s.stored() {
		return
	}
	if err := s.refresh(ctx); err != nil {
		return
	}
	if s.field(fieldStream) != stream.id {
		stream.close(errReplaced)
		return
	}
	if err := stream.listen(ctx); err != nil {
		return
	}
	stream.resync()
}
