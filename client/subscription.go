package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Change says that a resource or a list is no longer as it was.
type Change struct {
	// Method is [protocol.NotifyResourceUpdated], or the notification for a list,
	// such as [protocol.NotifyToolsChanged].
	Method string `json:"method"`
	URI    string `json:"uri,omitzero"` // of an updated resource
}

// A Subscription delivers changes. Equal changes that wait to be taken count as
// one, so a slow reader holds nothing up.
type Subscription struct {
	// Accepted is the part of the interests that the server first agreed to.
	Accepted protocol.Interests

	lifetime context.Context // its cause says why the subscription ended
	stop     context.CancelCauseFunc
	ended    chan struct{}
	wake     chan struct{}

	mu          sync.Mutex
	queue       []Change
	queued      map[Change]bool
	queuedBytes int
}

// ErrUnsubscribed is the error of a subscription that the server has ended in
// good order, as it does when it shuts down.
var ErrUnsubscribed = errors.New("the server ended the subscription")

// Subscribe returns once the server will announce the changes that want names.
// ctx bounds that wait only. With [Options.Reconnect] the subscription survives a
// lost connection, after which it reports everything in it as changed.
func (c *Client) Subscribe(ctx context.Context, want protocol.Interests) (*Subscription, error) {
	if len(want.TaskIDs) > 0 {
		return nil, errors.New("a subscription takes no TaskIDs: each call follows its own task")
	}
	want.URIs = slices.Compact(slices.Sorted(slices.Values(want.URIs)))
	sub := &Subscription{ended: make(chan struct{}), wake: make(chan struct{}, 1), queued: map[Change]bool{}}
	sub.lifetime, sub.stop = context.WithCancelCause(c.lifetime)
	started := make(chan struct{})
	go func() {
		defer close(sub.ended)
		sub.stop(sub.run(c, want, started))
	}()
	select {
	case <-started:
		return sub, nil
	case <-ctx.Done():
		sub.stop(context.Cause(ctx))
	case <-sub.lifetime.Done():
	}
	<-sub.ended
	select {
	case <-started: // the server accepted it and then ended it, which Next reports
		if ctx.Err() == nil {
			return sub, nil
		}
	default:
	}
	return nil, context.Cause(sub.lifetime)
}

// Next waits for a change. Once the subscription has ended and its changes have
// been taken, it returns the reason.
func (sub *Subscription) Next(ctx context.Context) (Change, error) {
	for {
		over := context.Cause(sub.lifetime)
		if change, ok := sub.take(); ok {
			return change, nil
		}
		if over != nil {
			return Change{}, over
		}
		select {
		case <-sub.wake:
		case <-sub.lifetime.Done():
		case <-ctx.Done():
			return Change{}, context.Cause(ctx)
		}
	}
}

// Close ends the subscription, and tells the server.
func (sub *Subscription) Close() {
	sub.stop(ErrClosed)
	<-sub.ended
}

func (sub *Subscription) take() (Change, bool) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	if len(sub.queue) == 0 {
		return Change{}, false
	}
	change := sub.queue[0]
	delete(sub.queued, change)
	sub.queuedBytes -= len(change.URI)
	sub.queue = sub.queue[1:]
	if len(sub.queue) > 0 {
		sub.signal() // there may be another reader
	}
	return change, true
}

func (sub *Subscription) put(change Change) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	switch limit := 2 * limits.Subscriptions; {
	case sub.queued[change]:
	case len(sub.queue) == limit || sub.queuedBytes+len(change.URI) > limits.MessageBytes:
		sub.stop(fmt.Errorf("%d different changes, of %d bytes, are waiting to be taken", len(sub.queue), sub.queuedBytes))
	default:
		sub.queuedBytes += len(change.URI)
		sub.queue, sub.queued[change] = append(sub.queue, change), true
		sub.signal()
	}
}

func (sub *Subscription) signal() {
	select {
	case sub.wake <- struct{}{}:
	default:
	}
}

// changes returns every change that interests cover.
func changes(interests protocol.Interests) (all []Change) {
	for _, uri := range interests.URIs {
		all = append(all, Change{protocol.NotifyResourceUpdated, uri})
	}
	lists := []string{protocol.NotifyToolsChanged, protocol.NotifyResourcesChanged, protocol.NotifyPromptsChanged}
	for i, wanted := range []bool{interests.Tools, interests.Resources, interests.Prompts} {
		if wanted {
			all = append(all, Change{Method: lists[i]})
		}
	}
	return all
}

// run holds the subscription on one session after another, and returns why it ended.
func (sub *Subscription) run(c *Client, want protocol.Interests, started chan struct{}) error {
	var subscribed atomic.Bool
	var refused atomic.Bool // a socket's token has been refused since the subscription was last accepted
	accepted := func(interests protocol.Interests) {
		refused.Store(false)
		if !subscribed.Swap(true) {
			sub.Accepted = interests
			close(started)
			return
		}
		for _, change := range changes(interests) {
			sub.put(change)
		}
	}
	for backoff := minRetry; ; backoff = min(2*backoff, maxBackoff) {
		since := time.Now()
		s, err := c.session(sub.lifetime)
		if err == nil {
			err = s.subscribe(sub, want, accepted)
		}
		if errors.Is(err, errReplaced) {
			backoff = minRetry
			continue
		}
		if !subscribed.Load() {
			return err
		}
		if !c.options.Reconnect || c.redial == nil || !temporary(err) && !errors.Is(err, ErrUnsubscribed) {
			return err
		}
		if s != nil && s.transport == pipeline.TransportWebSocket && errors.Is(err, protocol.ErrUnauthorized) {
			again := refused.Swap(true)
			if again {
				return err
			}
			s.tokenRefused.Store(true) // Only a new socket can present another.
		}
		if time.Since(since) > maxBackoff {
			backoff = minRetry
		}
		if err := sleep(sub.lifetime, jitter(backoff)); err != nil {
			return err
		}
	}
}
