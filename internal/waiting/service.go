// Package waiting lets a tool's function wait for answers from a client of the
// stateless era, so that the code before a question runs once.
//
// Such a client answers by repeating its request, and each of those requests is a
// round. The function runs on a goroutine of its own. When it asks, the open round
// ends with the questions, and with sealed state that names the waiting call. The
// next round passes through the middleware of any replica. In place of calling the
// function, it gives the answers to the call, and ends with what that does next.
package waiting

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe/internal/replica"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/internal/workers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

// Config is what a [Service] needs.
type Config struct {
	Bus    state.Bus
	Logger *zerolog.Logger
	// AnswerTimeout is how long a function waits for the answers to its questions.
	AnswerTimeout time.Duration
}

// A Service holds the waiting calls of one process, and reaches those of every replica.
type Service struct {
	cfg      Config
	exchange *replica.Exchange[message]
	workers  workers.Pool

	// mu also guards the state of each call that has asked.
	mu       sync.Mutex
	calls    map[string]*call  // those that have asked, by id
	waiting  share.Pool[*call] // of the calls that wait for a round
	finished share.Pool[*call] // of the calls whose outcome is kept for a repeated round
	rounds   map[string]relay  // the rounds that are open here for calls on other replicas
	draining bool
}

// New returns a service. It starts no goroutine.
func New(cfg Config) *Service {
	s := &Service{cfg: cfg, calls: map[string]*call{}, rounds: map[string]relay{}}
	s.waiting = share.Pool[*call]{Limit: maxWaitingBytes, Recycle: true}
	s.finished = share.Pool[*call]{Limit: maxFinishedBytes, Recycle: true}
	s.exchange = replica.NewExchange(replica.Config[message]{Bus: cfg.Bus, Topic: "calls/", Logger: cfg.Logger, Serve: s.serve})
	return s
}

// Join subscribes to the messages of other replicas, until [Service.Drain].
func (s *Service) Join() { s.exchange.Join() }

// Resume implements catalog.Functions.
func (s *Service) Resume(ctx context.Context, req *pipeline.Request, repeatable bool) (pipeline.Result, bool, error) {
	w := wiring.Of(req)
	if w.Waiter() != nil { // A function has rewritten its own request, and waits for both.
		return nil, false, nil
	}
	place, answers, err := w.Continued(ctx, req)
	if err != nil {
		return nil, !repeatable, err
	}
	if place.Call == "" {
		return nil, false, nil
	}
	o := s.resume(ctx, place, answers)
	result, err := o.conclude(ctx, req, place.Call)
	return result, true, err
}

// Call implements catalog.Functions.
func (s *Service) Call(ctx context.Context, req *pipeline.Request, function pipeline.Handler) (pipeline.Result, error) {
	w := wiring.Of(req)
	if w.Waiter() != nil {
		return function.ServeMCP(ctx, req)
	}
	if !w.Params.MayBeAsked {
		w.SetWaiter(&noQuestions)
		defer w.SetWaiter(nil)
		return function.ServeMCP(ctx, req)
	}
	c := &call{service: s, req: req, function: function}
	c.Request, c.self = ctx, c
	c.firstRound.Add(1)
	w.SetWaiter(&c.self)
	s.workers.Go(c)
	c.firstRound.Wait()
	if !c.asked.Load() {
		w.SetWaiter(nil)
		return c.first.result, c.first.err
	}
	result, err := c.first.conclude(ctx, req, c.id)
	if err != nil { // The client will never learn of the call.
		s.mu.Lock()
		defer s.mu.Unlock()
		c.dismissLocked(err)
	}
	return result, err
}

// noQuestions is the waiter of a function whose client cannot be asked.
var noQuestions wiring.Waiter = refusal{}

type refusal struct{}

func (refusal) Ask(context.Context, map[string]protocol.Question) (wiring.Answers, error) {
	return nil, protocol.ErrMissingCapability.Withf("this request needs a client that supports elicitation, sampling or roots")
}
func (refusal) Detached() bool                              { return false }
func (refusal) Relay(context.Context, *wiring.Notice) error { return pipeline.ErrNoListener }

// Drain fails the questions that are open, and all later ones, and waits for
// their functions to return. If ctx ends first, it cancels them.
func (s *Service) Drain(ctx context.Context) error {
	s.mu.Lock()
	s.draining = true
	calls := maps.Clone(s.calls)
	for _, c := range calls {
		if !c.hasReturned() && !c.roundOpenLocked() {
			c.dismissLocked(protocol.ErrShuttingDown)
		}
	}
	s.mu.Unlock()

	var err error
	for _, c := range calls {
		select {
		case <-c.returned:
		case <-ctx.Done():
			if !c.hasReturned() {
				err = ctx.Err()
				c.Cancel(protocol.ErrShuttingDown)
			}
		}
	}
	// Rounds on other replicas get a moment to collect their outcomes.
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closingTimeout)
	defer cancel()
	s.exchange.Close(closing)
	s.workers.Close()

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.calls {
		c.forgetLocked()
	}
	return err
}
