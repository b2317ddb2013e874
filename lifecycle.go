package mcpipe

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/state"
)

// hookTimeout is what shutdown hooks get if draining has used up the deadline.
const hookTimeout = 5 * time.Second

// A Hook is work to do at start-up or at shutdown. Its context carries the
// server's shared values, for [state.Get].
type Hook = func(ctx context.Context) error

type lifecycle struct {
	ready atomic.Bool // started, with no hook pending

	running sync.Mutex // held while start-up hooks run
	joined  bool
	stopped bool
	failure error

	mu       sync.Mutex
	starting []Hook
	stopping []Hook

	shutdown sync.Once
	outcome  error
}

// OnStart adds a hook. Hooks run once, in order, before the next request is served.
func (s *Server) OnStart(hook Hook) {
	s.life.mu.Lock()
	defer s.life.mu.Unlock()
	s.life.starting = append(s.life.starting, hook)
	s.life.ready.Store(false)
}

// OnShutdown adds a hook. Hooks run once, in order, when calls have drained.
func (s *Server) OnShutdown(hook Hook) {
	s.life.mu.Lock()
	defer s.life.mu.Unlock()
	s.life.stopping = append(s.life.stopping, hook)
}

// Start runs the start-up hooks that have not run. The first error stops the
// start for good: it is returned from then on, and clients are refused. The
// first request starts a server by itself; call Start to fail early instead.
func (s *Server) Start(ctx context.Context) error {
	l := &s.life
	if l.ready.Load() {
		return nil
	}
	l.running.Lock()
	defer l.running.Unlock()
	for l.failure == nil && !l.stopped {
		hook := l.nextHook()
		if hook == nil && l.joined {
			break
		}
		if hook == nil {
			s.sessions.Join()
			s.hub.Join()
			l.joined = true
		} else if err := s.runHook(ctx, hook); err != nil {
			l.failure = fmt.Errorf("start-up hook: %w", err)
		}
	}
	return l.failure
}

func (l *lifecycle) nextHook() Hook {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.starting) == 0 {
		l.ready.Store(l.joined)
		return nil
	}
	hook := l.starting[0]
	l.starting = l.starting[1:]
	return hook
}

// startForClient keeps the values and the patience of whichever client happens
// to come first away from the hooks.
func (s *Server) startForClient() error { return s.Start(context.Background()) }

func (s *Server) runHook(ctx context.Context, hook Hook) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = pipeline.PanicError(cause)
		}
	}()
	return hook(s.options.Logger.WithContext(state.WithContainer(ctx, &s.values)))
}

// Shutdown refuses new work, lets running calls and tasks finish, ends streams
// and sockets cleanly, and then runs the shutdown hooks. If ctx ends first, what
// still runs is cancelled, and the rest goes ahead. Later calls return the same error.
func (s *Server) Shutdown(ctx context.Context) error {
	l := &s.life
	l.shutdown.Do(func() {
		l.running.Lock()
		l.stopped = true
		l.running.Unlock()
		late := s.sessions.Drain(ctx)
		if err := s.hub.Drain(ctx); late == nil {
			late = err
		}
		faults := []error{late, s.sessions.Close()}
		s.hub.Close()
		if ctx.Err() != nil {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), hookTimeout)
			defer cancel()
		}
		l.mu.Lock()
		hooks := l.stopping
		l.mu.Unlock()
		for _, hook := range hooks {
			faults = append(faults, s.runHook(ctx, hook))
		}
		l.outcome = errors.Join(faults...)
	})
	return l.outcome
}
