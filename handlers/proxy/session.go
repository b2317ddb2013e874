package proxy

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe/pipeline"
)

const (
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 5 * time.Second
	// steadyTime is how long a connection must last for its loss to start the back-off afresh.
	steadyTime = 10 * time.Second
	// connectTimeout bounds an attempt that no request waits for any more, such as of a command that installs itself.
	connectTimeout = 2 * time.Minute
)

var (
	errSlow = errors.New("it has not answered in time")
	errFull = errors.New("all of its sessions are in use")
)

// A session is one owner's use of an upstream. Its goroutine keeps it connected
// until it is idle or ended.
type session struct {
	upstream     *upstream
	caller       atomic.Pointer[pipeline.Caller] // of its latest request
	capabilities []byte
	ifStateless  owner // its owner, should the upstream turn out to keep no state
	from         *pipeline.Server
	lifetime     context.Context
	end          context.CancelFunc

	// The upstream's lock guards the rest.
	owner    owner
	attempt  *attempt
	users    int
	lastUsed time.Time
	answered bool // the request that it was started for has ended
}

// An attempt is the opening of a connection. conn and err are set before done is closed.
type attempt struct {
	done     chan struct{}
	deadline time.Time // until which requests wait for it
	conn     *connection
	err      error
}

func (u *upstream) newAttempt() *attempt {
	return &attempt{done: make(chan struct{}), deadline: time.Now().Add(u.Timeout)}
}

// acquire returns the connection that serves req. Release it afterwards.
func (u *upstream) acquire(ctx context.Context, req *pipeline.Request) (*connection, error) {
	const attempts = 4 // a session may end, or its connection be lost, just as it is taken
	err := errSlow
	for range attempts {
		var s *session
		var a *attempt
		s, a, err = u.enter(req, u.ownerOf(req))
		if err != nil {
			return nil, err
		}
		err = await(ctx, a.done, a.deadline)
		if err == nil {
			err = a.err
		}
		if err == nil && a.conn.use() {
			return a.conn, nil
		}
		s.leave()
		if err == nil {
			err = errLost
			_ = await(ctx, a.conn.replaced, time.Now().Add(u.Timeout)) // the next attempt reports what matters
		} else if s.lifetime.Err() == nil || ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

// await waits for done, and returns errSlow at the deadline.
func await(ctx context.Context, done <-chan struct{}, deadline time.Time) error {
	if isClosed(done) {
		return nil
	}
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-done:
		return nil
	case <-timer.C:
		return errSlow
	case <-ctx.Done():
		return ctx.Err()
	}
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// enter counts a user of the owner's session, which it starts if need be.
func (u *upstream) enter(req *pipeline.Request, o owner) (*session, *attempt, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.lifetime.Err() != nil {
		return nil, nil, errClosed
	}
	s := u.sessions[o]
	if s == nil {
		if len(u.sessions) >= u.Sessions && !u.evictLocked() {
			return nil, nil, errFull
		}
		s = &session{upstream: u, owner: o, capabilities: handshakeCapabilities(req), from: req.Server, attempt: u.newAttempt()}
		s.lifetime, s.end = context.WithCancel(u.lifetime)
		s.ifStateless = u.statelessOwner(req)
		s.caller.Store(req.Caller())
		if !u.proxy.start(s.run) {
			return nil, nil, errClosed
		}
		u.sessions[o] = s
		if o.request != nil {
			context.AfterFunc(o.request.Context(), s.noteAnswered)
		}
	}
	s.caller.Store(req.Caller())
	s.users++
	return s, s.attempt, nil
}

func (s *session) leave() {
	s.upstream.mu.Lock()
	defer s.upstream.mu.Unlock()
	s.users--
	s.lastUsed = time.Now()
	s.endIfUnwantedLocked()
}

func (s *session) noteAnswered() {
	s.upstream.mu.Lock()
	defer s.upstream.mu.Unlock()
	s.answered = true
	s.endIfUnwantedLocked()
}

// endIfUnwantedLocked ends a session that nobody uses, if no later request can come to it.
func (s *session) endIfUnwantedLocked() {
	spent := s.answered && s.owner.request != nil
	if s.users == 0 && (spent || s.upstream.sessions[s.owner] != s) {
		s.removeLocked()
	}
}

// evictLocked ends the session that has been unused the longest, among those of
// the callers that have the most. It reports false if all are in use.
func (u *upstream) evictLocked() bool {
	held := map[owner]int{}
	for o := range u.sessions {
		held[o.holder()]++
	}
	var chosen *session
	for o, s := range u.sessions {
		if s.users > 0 {
			continue
		}
		if chosen == nil || held[o.holder()] > held[chosen.owner.holder()] ||
			held[o.holder()] == held[chosen.owner.holder()] && s.lastUsed.Before(chosen.lastUsed) {
			chosen = s
		}
	}
	if chosen != nil {
		chosen.removeLocked()
	}
	return chosen != nil
}

func (s *session) removeLocked() {
	if s.upstream.sessions[s.owner] == s {
		delete(s.upstream.sessions, s.owner)
	}
	s.end()
}

func (u *upstream) endSession(id string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for o, s := range u.sessions {
		if o.session == id {
			s.removeLocked()
		}
	}
}

func (s *session) currentOwner() owner {
	s.upstream.mu.Lock()
	defer s.upstream.mu.Unlock()
	return s.owner
}

func (s *session) announce(kinds ...pipeline.Kind) {
	if o := s.currentOwner(); o.request == nil { // or else no other request sees those lists
		s.upstream.proxy.announce(o.audience(), kinds...)
	}
}

func (s *session) warn(err error) *zerolog.Event {
	return s.from.Logger.Warn().Str("upstream", s.upstream.label()).Err(err)
}

// run connects, and connects again with back-off, until the session ends. Requests
// wait for the first attempt and for the one after a loss, and fail at once during the others.
func (s *session) run() {
	s.upstream.mu.Lock()
	a := s.attempt
	s.upstream.mu.Unlock()
	var backoff time.Duration
	for first := true; ; first = false {
		conn, err := s.open()
		missed := !first || time.Now().After(a.deadline)
		if isClosed(a.done) {
			a = s.upstream.newAttempt()
		}
		a.conn, a.err = conn, err
		s.publish(a)
		close(a.done)

		if err == nil {
			if missed {
				s.announce(listedKinds...)
			}
			opened := time.Now()
			s.wait(conn.lifetime.Done())
			if time.Since(opened) > steadyTime {
				backoff = 0
			}
			a = s.retire(conn, backoff)
		} else if s.lifetime.Err() == nil && backoff < longestBackoff {
			s.warn(err).Msg("could not connect to an upstream server")
		}
		pause, cancel := context.WithTimeout(context.Background(), backoff)
		s.wait(pause.Done())
		cancel()
		backoff = min(max(2*backoff, firstBackoff), longestBackoff)
		if s.lifetime.Err() != nil {
			if !isClosed(a.done) {
				a.err = errClosed
				close(a.done)
			}
			return
		}
	}
}

func (s *session) publish(a *attempt) {
	s.upstream.mu.Lock()
	defer s.upstream.mu.Unlock()
	s.attempt = a
}

// retire closes a connection in the background, and returns the attempt that takes its place.
func (s *session) retire(conn *connection, backoff time.Duration) *attempt {
	if s.lifetime.Err() == nil {
		s.warn(context.Cause(conn.lifetime)).Msg("lost the connection to an upstream server")
	}
	next := s.upstream.newAttempt()
	if backoff > time.Second { // the server keeps failing, so requests do not wait for it
		next.err = errLost
		close(next.done)
	}
	s.publish(next)
	close(conn.replaced)
	s.upstream.proxy.running.Go(conn.close) // Close cannot have returned, since it waits for this goroutine
	return next
}

// wait returns when done is closed or the session has ended. It ends a session that is idle.
func (s *session) wait(done <-chan struct{}) {
	for {
		timer := time.NewTimer(s.endIfIdle())
		select {
		case <-timer.C:
			continue
		case <-done:
		case <-s.lifetime.Done():
		}
		timer.Stop()
		return
	}
}

// endIfIdle returns when to check again.
func (s *session) endIfIdle() time.Duration {
	u := s.upstream
	u.mu.Lock()
	defer u.mu.Unlock()
	// The one session that serves everybody stays, to learn of changes to lists.
	if s.users > 0 || u.URL != "" && s.owner == (owner{stateless: true}) {
		return u.Idle
	}
	if left := u.Idle - time.Since(s.lastUsed); left > 0 {
		return left
	}
	s.removeLocked()
	return u.Idle
}

// noteEra files the session under the owner that the server's era calls for. It
// reports false if the session has many clients, and the server now keeps state.
func (s *session) noteEra(stateless bool) bool {
	u := s.upstream
	u.mu.Lock()
	defer u.mu.Unlock()
	u.stateless.Store(stateless)
	switch {
	case s.owner.stateless == stateless || u.sessions[s.owner] != s:
	case stateless:
		delete(u.sessions, s.owner)
		s.owner = s.ifStateless
		if u.sessions[s.owner] == nil {
			u.sessions[s.owner] = s
		} else if s.users == 0 { // otherwise it ends with its last user
			s.end()
		}
	default:
		s.removeLocked()
		u.proxy.announce(nil, listedKinds...)
	}
	return s.owner.stateless == stateless
}
