package session

import (
	"context"
	"errors"
	"time"

	"github.com/mcpipe/mcpipe/internal/replica"
	"github.com/mcpipe/mcpipe/protocol"
)

// This file concerns a subscriptions/listen call that runs on another replica than
// its session's one stream. Such a call never ends by itself, and may be silent for
// hours. So the two replicas ask after each other, and each lets go if the other is gone.

const listenCheck = 2 * time.Second

var errListenLost = protocol.ErrTransport.Withf("the replica that served a subscription is gone")

func (s *Session) hasListens() bool { return len(s.calls.matching((*Call).IsListen)) > 0 }

// watchListens has the session's stream closed if the debtor dies while a listen runs there.
func (r *replicas) watchListens(from debtor) {
	ctx, stop := context.WithCancel(r.layer.closing)
	r.mu.Lock()
	defer r.mu.Unlock()
	if earlier := r.listens[from]; earlier != nil { // It may be about to end on an older answer.
		earlier()
	}
	r.listens[from] = stop
	go func() {
		r.awaitListens(ctx, from)
		r.mu.Lock()
		defer r.mu.Unlock()
		if ctx.Err() == nil { // Nothing has taken its place.
			delete(r.listens, from)
		}
		stop()
	}()
}

func (r *replicas) awaitListens(ctx context.Context, from debtor) {
	s := from.session
	for !closesWithin(ctx.Done(), listenCheck) && s.endReason() == nil {
		outcome, err := r.exchange.Ask(ctx, from.replica, opCheckListens, &command{Session: s.id}, replica.Prompt)
		if errors.Is(err, replica.ErrGone) {
			r.layer.Logger().Warn().Msg("closed a stream, because the replica that served its subscription is gone")
			s.Close(errListenLost)
		}
		if err == nil && !outcome.Listens {
			return
		}
	}
}

// watchStream has the session closed here if its one stream is on another replica, and ends while a listen runs.
func (s *Session) watchStream() {
	r := &s.layer.replicas
	if !s.stored() || s.traits.Resumable || r.isLocal(s.id) || s.watchesStream.Swap(true) {
		return
	}
	go func() {
		ctx := s.layer.closing
		for !closesWithin(ctx.Done(), listenCheck) && s.endReason() == nil {
			if !s.hasListens() {
				continue
			}
			_, err := r.ask(ctx, s.id, &command{Op: opPing, Session: s.id})
			if errors.Is(err, ErrNotFound) {
				s.Close(ErrDisconnected)
			}
		}
	}()
}
