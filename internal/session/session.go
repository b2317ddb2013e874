package session

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Session is this process's part of one connection. The package's
// documentation describes its states. It implements [pipeline.Session], and it is
// the [Sink] of calls that answer on the session's stream.
type Session struct {
	layer  *Layer
	id     string
	traits *Traits
	holder share.Holder  // whose share it counts toward
	done   chan struct{} // closed when the session has closed; nil except under ServeConn

	calls     callList
	slots     slots
	questions questions

	bytesEntry *share.Entry[*Session] // set before the session is in the table

	// The table's lock guards these three.
	heldEntry *share.Entry[*Session]
	idleEntry *list.Element
	lastUsed  time.Time

	// recordMu keeps a slow read of the record from undoing a write.
	recordMu sync.RWMutex

	// These concern a session whose replies all go to one stream, while its calls may run on any replica.
	debts          counter     // the stream is here, and this many other replicas may owe it a reply
	replyLost      atomic.Bool // the stream is on another replica, and a reply has not reached it
	forwardMu      sync.Mutex  // held while a large message is on its way there
	watchesStream  atomic.Bool // watchStream has started its goroutine
	streamIsEnding atomic.Bool // the stream is on another replica, which is about to close it

	mu           sync.Mutex
	fields       map[string]string // replaced, never changed
	readsStarted int               // numbers the reads of the record
	readAdopted  int               // the number of the read that fields came from
	uris         map[string]bool   // the subscriptions of a session that is not stored
	stream       *stream
	replays      []*Replay
	ending       error // why the session is draining or closed
	streamErr    error // why its one stream has closed; that comes before any error that hanging up causes
	awaitsOthers bool  // it is draining, and other replicas may still run its calls
	closed       bool
}

func (l *Layer) newSession(id string, traits *Traits, holder share.Holder, fields map[string]string) *Session {
	return &Session{layer: l, id: id, traits: traits, holder: holder, fields: fields}
}

// stored reports whether the session has a record in the backend.
func (s *Session) stored() bool { return !s.traits.TwoWay }

// allows reports whether the caller of req may use the session.
func (s *Session) allows(req *pipeline.Request) bool {
	return !s.traits.Owned || catalog.RouteOf(req).Owns(s.Owner())
}

// ID implements [pipeline.Session].
func (s *Session) ID() string { return s.id }

// Transport implements [pipeline.Session].
func (s *Session) Transport() string { return s.traits.Name }

// Send implements [Sink]. The stream may be on another replica.
func (s *Session) Send(ctx context.Context, message *Buffer) error {
	return s.send(ctx, message, false)
}

func (s *Session) send(ctx context.Context, message *Buffer, isReply bool) error {
	if stream := s.currentStream(); stream != nil {
		moreMayFollow := s.calls.len() > 1
		return stream.outbox.send(ctx, message, moreMayFollow)
	}
	defer message.Free()
	if !s.stored() {
		return pipeline.ErrNoListener
	}
	return s.forward(ctx, message, isReply)
}

// Finish implements [Sink].
func (s *Session) Finish(c *Call, reply *Buffer, _ *protocol.Error) {
	if reply == nil {
		s.reportNoReply(c)
		return
	}
	ctx := context.WithoutCancel(c)
	if err := s.send(ctx, reply, true); err != nil {
		if s.stored() && s.currentStream() == nil {
			c.req.LogFields(s.layer.Logger().Warn()).Err(err).Msg("a reply did not reach its stream")
			s.noteLostReply(ctx)
		}
		return
	}
	if c.IsListen() && c.hasSent {
		// On a shared channel, this is how MCP says that the server ended a subscription.
		message, err := encodeRequest(protocol.ID{}, protocol.NotifyCancelled, jsonrpc.CancelledParams{RequestID: c.req.ID})
		if err == nil {
			_ = s.Send(ctx, message)
		}
	}
}

// currentStream returns the session's stream if this replica has it, or else nil.
func (s *Session) currentStream() *stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stream
}

// askStream has the replica with the session's stream execute cmd.
func (s *Session) askStream(ctx context.Context, cmd *command) error {
	return s.layer.replicas.askStream(ctx, s.field(fieldStream), cmd)
}

// closeStream closes the stream of that id, on whichever replica it is, without waiting.
func (s *Session) closeStream(ctx context.Context, id string) {
	if id != "" {
		s.layer.replicas.tell(ctx, id, &command{Op: opCloseStream, Session: s.id, Stream: id})
	}
}

// busy reports whether the session has a call running here, or a client on its stream.
func (s *Session) busy() bool {
	stream := s.currentStream()
	return s.calls.len() > 0 || stream != nil && !stream.disconnected.Load()
}
