package session

import (
	"context"
	"time"

	"github.com/mcpipe/mcpipe/internal/replica"
	"github.com/mcpipe/mcpipe/protocol"
)

// This file concerns a session whose replies all go to one stream, while its calls
// may run on any replica. Its client has nothing but that stream to learn from. So
// the stream's replica keeps track of who owes it replies. It stays open for them
// when it drains, and closes the stream if one of them cannot come.

// firstCheck is how long a reply may be owed before its replica is asked about it.
const firstCheck = time.Second

var errReplyLost = protocol.ErrTransport.Withf("a reply from another replica was lost")

// A debtor is a replica that has taken messages of a session whose stream is here.
type debtor struct {
	replica string
	session *Session
}

// A debt is what a debtor owes. The lock of [replicas] guards it.
type debt struct {
	taken   int // messages in all
	replies int // at most this many are still to come
	settle  context.CancelFunc
}

// expectReply notes that a debtor has taken a message, which may need a reply.
func (r *replicas) expectReply(from debtor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.debts[from]
	if d == nil {
		ctx, settle := context.WithCancel(r.layer.closing)
		d = &debt{settle: settle}
		r.debts[from] = d
		from.session.debts.add()
		go r.watch(ctx, from, d)
	}
	d.taken++
	d.replies++
}

// noteReply notes that one message of a debtor has had its reply, or needs none.
func (r *replicas) noteReply(from debtor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d := r.debts[from]; d != nil {
		r.reduceLocked(from, d, d.replies-1)
	}
}

// withdrawExpectation undoes expectReply.
func (r *replicas) withdrawExpectation(from debtor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d := r.debts[from]; d != nil {
		d.taken--
		r.reduceLocked(from, d, d.replies-1)
	}
}

// noteLeaving settles the debts of a replica that has stopped with every reply delivered.
func (r *replicas) noteLeaving(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for from, d := range r.debts {
		if from.replica == name {
			r.reduceLocked(from, d, 0)
		}
	}
	for from, stop := range r.listens {
		if from.replica == name {
			stop()
			delete(r.listens, from)
		}
	}
}

func (r *replicas) reduceLocked(from debtor, d *debt, replies int) {
	d.replies = max(min(d.replies, replies), 0)
	if d.replies == 0 && r.debts[from] == d {
		delete(r.debts, from)
		d.settle()
	}
}

// watch runs until a debt is settled. If its replica is gone, or has lost a reply, it closes the session.
func (r *replicas) watch(ctx context.Context, from debtor, d *debt) {
	s := from.session
	defer s.debts.done()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.reduceLocked(from, d, 0)
	}()
	for {
		r.mu.Lock()
		begun := d.taken // These have become calls by the time that the replica is asked.
		r.mu.Unlock()
		if closesWithin(ctx.Done(), firstCheck) {
			return
		}
		outcome, err := r.exchange.Ask(ctx, from.replica, opAwaitCalls, &command{Session: s.id}, replica.Patient)
		if ctx.Err() != nil {
			return
		}
		if err != nil || outcome.On {
			r.layer.Logger().Warn().Err(err).Msg("closed a stream, because a reply from another replica cannot reach it")
			s.Close(errReplyLost)
			return
		}
		if outcome.Listens {
			r.watchListens(from)
		}
		r.mu.Lock()
		r.reduceLocked(from, d, d.taken-begun)
		r.mu.Unlock()
	}
}

// awaitCalls returns once no call of the session that ends by itself runs here, or ctx is done.
func (s *Session) awaitCalls(ctx context.Context) {
	const interval = 100 * time.Millisecond
	for len(s.calls.matching(func(c *Call) bool { return !c.IsListen() })) > 0 {
		if closesWithin(ctx.Done(), interval) {
			return
		}
	}
}

// largeMessage is the size from which messages to another replica take turns.
const largeMessage = 64 << 10

// forward queues a message on the session's stream, which is on another replica. It
// waits while the client is slow, and through a short outage of the backend.
func (s *Session) forward(ctx context.Context, message *Buffer, isReply bool) error {
	if len(message.Data) > largeMessage {
		// The stream's replica holds a message until there is room for it, so it gets one at a time.
		s.forwardMu.Lock()
		defer s.forwardMu.Unlock()
	}
	return s.askStream(ctx, &command{Op: opPush, Session: s.id, Message: message.Data, On: isReply})
}

// reportNoReply tells a stream on another replica that it need not wait for the call c.
func (s *Session) reportNoReply(c *Call) {
	// A stream that is ending has expected nothing of the latest messages.
	if s.stored() && !s.layer.replicas.isLocal(s.id) && !s.streamIsEnding.Load() {
		s.layer.replicas.tell(context.WithoutCancel(c), s.id, &command{Op: opNoReply, Session: s.id})
	}
}

// noteLostReply sees to it that the client does not wait for a reply that could not be forwarded.
func (s *Session) noteLostReply(ctx context.Context) {
	s.replyLost.Store(true)
	if err := s.End(ctx); err != nil { // The stream's replica then finds out when it asks.
		s.layer.replicas.lostReply.Store(true)
	}
}
