package session

import (
	"cmp"
	"context"
	"errors"

	"github.com/mcpipe/mcpipe/protocol"
)

// checkOpen returns the error for a new call if the session is draining or closed.
func (s *Session) checkOpen() error {
	reason := s.endReason()
	if reason == nil && !s.streamIsEnding.Load() {
		return nil
	}
	if errors.Is(reason, protocol.ErrUnauthorized) {
		return reason
	}
	return protocol.ErrUnavailable.Withf("the connection is closing; try again")
}

// endReason returns why the session is draining or closed, or nil if it is open.
func (s *Session) endReason() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ending
}

func (s *Session) refuseNewCalls(reason error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ending = cmp.Or(s.ending, reason)
}

// drain closes the session once its calls have answered and their replies are written.
func (s *Session) drain(reason error) {
	s.refuseNewCalls(reason)
	if stream := s.currentStream(); stream != nil {
		stream.outbox.shortenTimeout()
	}
	s.calls.cancel((*Call).IsListen, protocol.ErrShuttingDown)
	s.closeIfDrained()
}

// drainUnauthorized drains a session whose token has expired or been revoked.
// The calls that it admitted before that are still answered.
func (s *Session) drainUnauthorized(reason error) {
	s.setAwaitsOthers(s.stored())
	s.refuseNewCalls(reason)
	s.calls.cancel((*Call).IsListen, reason)
	if s.stored() {
		_ = s.debts.wait(s.layer.closing)
		s.setAwaitsOthers(false)
	} else {
		// An answer on this connection would have the same token, and be refused.
		s.questions.close()
	}
	s.closeIfDrained()
}

func (s *Session) setAwaitsOthers(awaits bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaitsOthers = awaits
}

// closeIfDrained completes a drain if no call is left.
func (s *Session) closeIfDrained() {
	s.mu.Lock()
	reason, stream := s.ending, s.stream
	drained := reason != nil && !s.closed && !s.awaitsOthers && s.calls.len() == 0
	s.mu.Unlock()
	if !drained {
		return
	}
	go func() {
		if stream != nil {
			stream.outbox.wait()
		}
		s.Close(reason)
	}()
}

// abort refuses new calls, and cancels those that run, because the session's one stream has closed.
func (s *Session) abort(reason error) {
	s.mu.Lock()
	s.streamErr = reason
	s.mu.Unlock()
	s.refuseNewCalls(reason)
	s.calls.cancel(everyCall, reason)
}

// Close lets go of the session at once. It leaves the record of a stored session.
func (s *Session) Close(reason error) {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return
	}
	reason = cmp.Or(s.streamErr, reason)
	stream, replays := s.stream, s.replays
	s.closed, s.ending, s.replays = true, reason, nil
	s.mu.Unlock()

	l := s.layer
	wasOpen := l.table.remove(s)
	s.calls.cancel(everyCall, reason)
	if stream != nil {
		stream.close(reason)
	}
	for _, r := range replays {
		r.discard()
	}
	if wasOpen {
		l.callHook(l.config.OnClose, s)
		l.lasting.done()
	}
	if s.done != nil {
		close(s.done)
	}
}

// End deletes the record of a stored session, and closes the session on every replica.
func (s *Session) End(ctx context.Context) error {
	_, err := s.layer.endStored(ctx, s.id)
	return err
}
