package waiting

import (
	"context"
	"slices"

	"github.com/mcpipe/mcpipe/internal/rounds"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

var (
	errGone = protocol.ErrInvalidParams.Withf(
		"the call that asked is no longer waiting: it has ended or expired, or its server has stopped; " +
			"it was not run again, and may have done part of its work")
	errAnswered = protocol.ErrInvalidParams.Withf("those questions have been answered already; send the latest requestState")
)

// A round is a call's part of a request that brings answers. If the client sends
// that request more than once, they all share the round.
type round struct {
	number  int
	relays  []*relay // of the requests that wait for it, the latest last
	ended   chan struct{}
	outcome *outcome // set before ended is closed
}

// A relay sends a notice to the client as part of a request.
type relay func(context.Context, *wiring.Notice) error

// relayTo returns the relay of the request that ctx serves.
func relayTo(request context.Context) relay {
	return func(ctx context.Context, notice *wiring.Notice) error {
		sending, cancel := context.WithCancel(request)
		defer cancel()
		stop := context.AfterFunc(ctx, cancel)
		defer stop()
		return wiring.Of(pipeline.FromContext(request)).Send(sending, notice)
	}
}

// Relay implements [wiring.Waiter].
func (c *call) Relay(ctx context.Context, notice *wiring.Notice) error {
	send := c.openRelay()
	if send == nil {
		return pipeline.ErrNoListener
	}
	return send(ctx, notice)
}

func (c *call) openRelay() relay {
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	if r := c.round; c.roundOpenLocked() && len(r.relays) > 0 {
		return *r.relays[len(r.relays)-1]
	}
	return nil
}

// resumeHere gives answers to a call of this process, and returns how the round ends.
func (s *Service) resumeHere(ctx context.Context, place rounds.Place, answers wiring.Answers, send relay) *outcome {
	c, r, err := s.joinRound(place, answers, &send)
	if err != nil {
		return &outcome{err: err}
	}
	select {
	case <-r.ended:
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r.relays = slices.DeleteFunc(r.relays, func(other *relay) bool { return other == &send })
	if r.outcome != nil {
		return r.outcome
	}
	if len(r.relays) == 0 { // The function ends with its request, as one that never asks does.
		c.Cancel(context.Cause(ctx))
	}
	return &outcome{err: ctx.Err()}
}

// joinRound opens the round that place names, or returns it if it has been opened before.
func (s *Service) joinRound(place rounds.Place, answers wiring.Answers, send *relay) (*call, *round, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.calls[place.Call]
	if c == nil {
		return nil, nil, errGone
	}
	if c.round == nil || c.round.number != place.Round {
		if place.Round != c.shown {
			return nil, nil, errAnswered
		}
		if c.dismissed {
			return nil, nil, errGone
		}
		c.openRoundLocked(answers)
	}
	c.round.relays = append(c.round.relays, send)
	return c, c.round, nil
}

func (c *call) openRoundLocked(answers wiring.Answers) {
	c.round = &round{number: c.shown, ended: make(chan struct{})}
	if !c.hasReturned() {
		c.leavePoolLocked()
		c.stopExpiryLocked()
	}
	c.answerLocked(answers)
	c.advanceLocked()
}

func (c *call) roundOpenLocked() bool { return c.round != nil && c.round.outcome == nil }

// advanceLocked ends the open round, if the function has returned or has questions.
func (c *call) advanceLocked() {
	switch {
	case !c.roundOpenLocked():
		return
	case c.hasReturned():
		c.round.outcome = &c.final
	case len(c.questions) == 0:
		return
	case !c.enterPoolLocked(&c.service.waiting, c.costLocked()):
		c.failQuestionsLocked(errNoRoom)
		return
	default:
		c.round.outcome = c.showLocked()
	}
	close(c.round.ended)
}
