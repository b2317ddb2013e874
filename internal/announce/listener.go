package announce

import (
	"context"
	"sync"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
)

// A listener delivers announcements to one stream, as the request that opened
// the stream may see them now. Its filters and its client may be slow, so it
// has its own queue, and a goroutine while that is not empty.
type listener struct {
	hub   *Hub
	ctx   context.Context
	req   *pipeline.Request
	out   wiring.Outlet
	meta  jsonrpc.Subscription // zero in the handshake era
	lists catalog.Offer        // those that the client wants to hear of

	// inBatch says that several notices are being delivered. Only the goroutine that delivers uses it.
	inBatch bool

	// The lock of the subscribers guards these two.
	room      *share.Stream
	roomBytes int

	mu         sync.Mutex
	queue      noticeQueue
	bytes      int  // of the queue, and of the notices being delivered
	delivering bool // a goroutine is taking notices from the queue
	closed     bool
	idle       chan struct{}                 // made by whoever waits for delivering to end
	closing    chan struct{}                 // made by whoever waits for closed
	watches    map[string]context.CancelFunc // by URI, for the resources of mounted sources
}

// NewListener starts announcements for the session whose stream req opened.
func (h *Hub) NewListener(ctx context.Context, req *pipeline.Request, out wiring.Outlet) wiring.Listener {
	l := &listener{hub: h, ctx: ctx, req: req, out: out, lists: catalog.OfferAll}
	h.subscribers.add(l)
	return l
}

// enqueueFor queues n if the listener's caller may be in audience. Everyone is in nil.
func (l *listener) enqueueFor(audience *pipeline.Audience, n notice) {
	ownSession := audience != nil && audience.Session != "" && audience.Session == l.req.ConnectionID
	if audience != nil && !ownSession && !audience.Includes(l.req.Caller()) {
		if !catalog.RouteOf(l.req).MayGainCaller() {
			return
		}
		n.audience = audience
	}
	l.enqueue(n)
}

// SetSubscribed implements [wiring.Listener].
func (l *listener) SetSubscribed(uri string, subscribed bool) {
	if subscribed {
		if err := l.followResource(uri); err != nil {
			l.drop(err)
			return
		}
		l.watchInBackground(uri)
	} else {
		l.unwatch(uri)
		l.hub.subscribers.unfollow(l, subject{uri: uri})
	}
}

func (l *listener) followResource(uri string) error {
	return l.hub.subscribers.follow(l, subject{uri: uri}, l.hub.cfg.Server.Catalog.KeysOf(uri))
}

// drop ends the listener's stream, without waiting for that.
func (l *listener) drop(reason error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.stop()
		go l.out.Drop(reason)
	}
}

// Resync implements [wiring.Listener].
func (l *listener) Resync() {
	l.enqueue(notice{lists: catalog.RouteOf(l.req).Offered()})
	for _, followed := range l.hub.subscribers.subjectsOf(l) {
		l.enqueue(notice{subject: followed})
	}
}

// Close implements [wiring.Listener].
func (l *listener) Close() (complete bool) {
	l.hub.subscribers.remove(l)
	l.mu.Lock()
	defer l.mu.Unlock()
	complete = !l.delivering && !l.closed
	l.stop()
	return complete
}

// stop discards the queue and takes no more notices. Its caller holds l.mu.
func (l *listener) stop() {
	if !l.closed && l.closing != nil {
		close(l.closing)
	}
	for _, cancel := range l.watches {
		cancel()
	}
	l.closed, l.queue, l.watches = true, noticeQueue{}, nil
}

// whenClosed returns a channel that is closed once the listener is.
func (l *listener) whenClosed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing == nil {
		l.closing = make(chan struct{})
		if l.closed {
			close(l.closing)
		}
	}
	return l.closing
}

// enqueue never waits. It ends the stream of a listener that is too far behind.
func (l *listener) enqueue(n notice) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	grown := l.queue.push(n)
	if grown {
		l.bytes += n.size()
	}
	if l.bytes > l.hub.cfg.QueueBytes {
		l.stop()
		go l.out.Drop(wiring.ErrSlowConsumer)
		return
	}
	if !l.delivering {
		l.delivering = true
		l.hub.workers.Go(l)
	}
}

// Run delivers until the queue is empty. It is the listener's job in the worker pool.
func (l *listener) Run() {
	for batch := l.nextBatch(nil); batch != nil; batch = l.nextBatch(batch) {
		if err := l.deliverWithRetries(batch); err != nil {
			l.req.LogFields(l.req.Server.Logger.Warn()).Err(err).Msg("closed a stream whose access could not be confirmed")
			l.mu.Lock()
			l.stop()
			l.mu.Unlock()
			go l.out.Drop(err)
			continue
		}
		// While the client is behind, new notices stay in the queue, where they are merged.
		l.out.AwaitWritten(l.ctx)
	}
}

// nextBatch accounts for a batch that is done, and returns the next, or nil.
func (l *listener) nextBatch(done []*notice) []*notice {
	const most = 256 // so that room comes free, and access is checked again, as delivery goes on
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range done {
		l.bytes -= n.size()
	}
	if batch := l.queue.take(most); batch != nil {
		return batch
	}
	l.delivering = false
	if l.idle != nil {
		close(l.idle)
		l.idle = nil
	}
	return nil
}

// waitUntilIdle returns when the queue is empty, or ctx is done.
func (l *listener) waitUntilIdle(ctx context.Context) {
	l.mu.Lock()
	if l.delivering && l.idle == nil {
		l.idle = make(chan struct{})
	}
	idle := l.idle
	l.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-ctx.Done():
		}
	}
}
