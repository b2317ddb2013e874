package waiting

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/internal/detach"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

var (
	errNoRoom = protocol.ErrUnavailable.Withf("too many calls are waiting for answers; this one may have done part of its work")
	errExited = errors.New("the function ended its goroutine without returning")
)

// A call is one run of a function. It is the function's context, and its request's [wiring.Waiter].
type call struct {
	detach.Context
	service  *Service
	req      *pipeline.Request // of the first round
	function pipeline.Handler
	self     wiring.Waiter

	firstRound sync.WaitGroup
	first      *outcome // how the first round ends; set before firstRound is done
	final      outcome  // what the function has returned

	mu         sync.Mutex  // orders the first question and the function's return
	ended      bool        // the function has returned
	asked      atomic.Bool // the call has outlived its first round
	*waitState             // nil until then
}

// waitState is what only a call that has asked needs. The service's lock guards it.
type waitState struct {
	id       string
	holder   share.Holder
	cost     int           // without that of its questions
	returned chan struct{} // closed when final is set

	questions map[string]*question // those that have no answer yet, by key
	shown     int                  // how many rounds have ended with questions
	round     *round               // the latest round; nil while that is the first
	refusal   error                // fails further questions
	dismissed bool                 // no further round can be opened

	pool   *share.Pool[*call]
	place  *share.Entry[*call]
	expiry *time.Timer
}

// Deadline implements [context.Context]. The deadline of the first round ends with that round.
func (c *call) Deadline() (time.Time, bool) {
	if c.asked.Load() {
		return time.Time{}, false
	}
	return c.Request.Deadline()
}

// Detached implements [wiring.Waiter].
func (c *call) Detached() bool { return c.asked.Load() }

// Run calls the function.
func (c *call) Run() {
	defer c.finish()
	defer wiring.Recover(&c.final.err)
	c.final.err = errExited
	c.final.result, c.final.err = c.function.ServeMCP(c, c.req)
}

func (c *call) finish() {
	c.mu.Lock()
	c.ended = true
	c.mu.Unlock()
	if !c.asked.Load() {
		c.Close()
		c.first = &c.final
		c.firstRound.Done()
		return
	}
	w := wiring.Of(c.req)
	c.final.settle(c, w.ResultMeta())
	c.Close()
	w.OutermostPeer().Release()

	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	close(c.returned)
	c.failQuestionsLocked(pipeline.ErrNoListener)
	c.advanceLocked()
	if c.dismissed || !c.enterPoolLocked(&c.service.finished, c.cost+c.final.size) {
		c.forgetLocked()
	} else if c.roundsEndedLocked() {
		c.expireLocked(keepOutcome, c.forgetLocked)
	}
}

// roundsEndedLocked reports whether a round has had the function's outcome. If
// not, the client still has questions, and the outcome is kept until those expire.
func (c *call) roundsEndedLocked() bool { return c.round != nil && c.round.outcome == &c.final }

func (c *call) hasReturned() bool {
	select {
	case <-c.returned:
		return true
	default:
		return false
	}
}

// detachLocked lets the call outlive its first round, which it ends with the
// questions. Its caller holds both locks.
func (c *call) detachLocked(questions map[string]*question) error {
	s, w := c.service, wiring.Of(c.req)
	c.waitState = &waitState{
		id: s.exchange.Name() + pipeline.NewID(), holder: share.Of(c.req), cost: callBytes + argumentCopies*len(w.Params.Raw),
		returned: make(chan struct{}), questions: questions,
	}
	if !c.enterPoolLocked(&s.waiting, c.costLocked()) {
		return errNoRoom
	}
	if !c.Detach() {
		c.leavePoolLocked()
		return c.Request.Err()
	}
	w.OutermostPeer().Retain() // This succeeds, since the first round has retained the context already.
	if memory := w.OutermostMemory(); memory != nil {
		memory.Idle()
		memory.OnGiveWay(func(cause error) { go c.giveWay(cause) })
	}
	s.calls[c.id] = c
	c.first = c.showLocked()
	c.asked.Store(true)
	c.firstRound.Done()
	return nil
}

// giveWay ends the call at once, because the server needs the memory of its arguments.
func (c *call) giveWay(cause error) {
	c.Cancel(cause)
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	if !c.hasReturned() && !c.roundOpenLocked() {
		c.dismissLocked(cause)
	}
}

// dismissLocked ends a call that no round can resume any more.
func (c *call) dismissLocked(reason error) {
	c.dismissed = true
	c.leavePoolLocked()
	if c.hasReturned() {
		c.forgetLocked()
	} else {
		c.failQuestionsLocked(reason)
		c.expireLocked(cleanUpTime, func() { c.Cancel(reason) })
	}
}

func (c *call) forgetLocked() {
	c.leavePoolLocked()
	c.stopExpiryLocked()
	delete(c.service.calls, c.id)
}

// expireLocked calls f after d with the service's lock held, in place of any earlier such function.
func (c *call) expireLocked(d time.Duration, f func()) {
	c.stopExpiryLocked()
	var timer *time.Timer
	timer = time.AfterFunc(d, func() {
		c.service.mu.Lock()
		defer c.service.mu.Unlock()
		if c.expiry == timer {
			f()
		}
	})
	c.expiry = timer
}

func (c *call) stopExpiryLocked() {
	if c.expiry != nil {
		c.expiry.Stop()
		c.expiry = nil
	}
}
