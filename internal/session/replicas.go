package session

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpipe/mcpipe/internal/replica"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

const (
	idLength    = replica.NameLength + 26
	topicAll    = "sessions"
	topicPrefix = "replica/"
)

// replicas takes commands to the replica that must execute them, which may be
// this one. The id of each session, stream and question starts with the name of
// the replica that issued it, so an id is also an address.
type replicas struct {
	layer    *Layer
	exchange *replica.Exchange[command]

	owedReplies atomic.Bool // this replica has taken a message for a stream on another
	lostReply   atomic.Bool // and has failed to deliver a reply there

	mu      sync.Mutex
	debts   map[debtor]*debt
	listens map[debtor]context.CancelFunc // each ends a watchListens
}

func (r *replicas) init(l *Layer) {
	r.layer, r.debts, r.listens = l, map[debtor]*debt{}, map[debtor]context.CancelFunc{}
	r.exchange = replica.NewExchange(replica.Config[command]{
		Bus: l.config.Backend, Topic: topicPrefix, Logger: l.Logger(), Serve: r.serve, Missed: func() { go r.catchUp() },
	})
}

// newID returns an unguessable id that names this replica.
func (r *replicas) newID() string { return r.exchange.Name() + pipeline.NewID() }

func validID(id string) bool {
	for _, c := range []byte(id) {
		if (c < 'A' || c > 'Z') && (c < '2' || c > '7') {
			return false
		}
	}
	return len(id) == idLength
}

func (r *replicas) isLocal(id string) bool { return strings.HasPrefix(id, r.exchange.Name()) }

// issuerOf returns the name of the replica that issued id.
func issuerOf(id string) string { return id[:replica.NameLength] }

// leave ends the exchange with other replicas. finished says that no call still runs here.
func (r *replicas) leave(finished bool) {
	ctx, cancel := context.WithTimeout(context.Background(), ClosingTimeout)
	defer cancel()
	if finished && r.owedReplies.Load() && !r.lostReply.Load() {
		_ = r.publish(ctx, topicAll, &command{Op: opLeaving})
	}
	r.exchange.Close(ctx)
}

func (r *replicas) catchUp() {
	for _, s := range r.layer.table.all() {
		s.catchUp(r.layer.closing)
	}
}

// serve executes a command from another replica.
func (r *replicas) serve(ctx context.Context, request replica.Request[command]) *command {
	cmd := request.Message
	cmd.Op, cmd.from = request.Op, request.From
	switch cmd.Op {
	case opLeaving:
		r.noteLeaving(cmd.from)
		return nil
	case opFetch: // A wait for events must not hold up a shutdown.
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(r.layer.closing, cancel)()
	}
	return r.layer.execute(ctx, cmd)
}

func (r *replicas) publish(ctx context.Context, topic string, cmd *command) error {
	return r.busError(cmd, r.exchange.Tell(ctx, topic, cmd.Op, cmd))
}

// busError logs a failure to send cmd, and returns it as a client may see it.
func (r *replicas) busError(cmd *command, err error) error {
	if errors.Is(err, replica.ErrTooLarge) {
		return protocol.ErrTooLarge.WithCause(err)
	}
	if err != nil {
		r.layer.Logger().Warn().Err(err).Str("op", cmd.Op).Msg("could not reach the other replicas")
	}
	return storeError(err)
}

// broadcast has every replica execute cmd, this one first.
func (r *replicas) broadcast(ctx context.Context, cmd *command) error {
	r.layer.execute(ctx, cmd)
	return r.publish(context.WithoutCancel(ctx), topicAll, cmd)
}

// tell has the replica that issued id execute cmd, and does not wait for another replica.
func (r *replicas) tell(ctx context.Context, id string, cmd *command) {
	if r.isLocal(id) {
		r.layer.execute(ctx, cmd)
	} else {
		_ = r.publish(ctx, r.exchange.Topic(issuerOf(id)), cmd)
	}
}

// ask has the replica that issued id execute cmd, and returns the outcome.
func (r *replicas) ask(ctx context.Context, id string, cmd *command) (outcome *command, err error) {
	if r.isLocal(id) {
		outcome = r.layer.execute(ctx, cmd)
	} else {
		outcome, err = r.askRemote(ctx, id, cmd)
	}
	if err != nil {
		return nil, err
	}
	return outcome, outcome.err()
}

// askRemote takes a replica that stays silent to be gone, and its sessions with it.
func (r *replicas) askRemote(ctx context.Context, id string, cmd *command) (*command, error) {
	outcome, err := r.exchange.Ask(ctx, issuerOf(id), cmd.Op, cmd, cmd.mode())
	switch {
	case err == nil:
		return outcome, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, replica.ErrGone):
		return nil, ErrNotFound
	}
	return nil, r.busError(cmd, err)
}

// askStream has the replica with the stream of that id execute cmd. The id is "" if there is no stream.
func (r *replicas) askStream(ctx context.Context, streamID string, cmd *command) error {
	if !validID(streamID) {
		return pipeline.ErrNoListener
	}
	_, err := r.ask(ctx, streamID, cmd)
	return err
}

// askConnection finds the stream of any kind of session, and has its replica execute cmd.
func (r *replicas) askConnection(ctx context.Context, cmd *command) error {
	streamID, err := r.findStream(ctx, cmd.Session)
	if err != nil {
		return err
	}
	err = r.askStream(ctx, streamID, cmd)
	if streamID != cmd.Session && errors.Is(err, ErrNotFound) {
		return pipeline.ErrNoListener // The record exists, so only the stream is gone.
	}
	return err
}

func (r *replicas) findStream(ctx context.Context, sessionID string) (streamID string, err error) {
	if !validID(sessionID) {
		return "", ErrNotFound
	}
	if s := r.layer.table.get(sessionID); s != nil && !s.stored() {
		return sessionID, nil
	}
	record, err := r.layer.records.peek(ctx, sessionID)
	if errors.Is(err, ErrNotFound) {
		return sessionID, nil // It may be a two-way session of another replica, which has no record.
	}
	return record.Fields[fieldStream], err
}
