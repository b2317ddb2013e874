package handlers

import (
	"context"
	"slices"
	"sync"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// noticeBytes is about what a notification takes, beside its URI.
const noticeBytes = 100

// A listener delivers announcements to one stream, as the request that opened
// the stream may see them now. Its filters and its client may be slow, so it
// has its own queue, and a goroutine while that is not empty.
type listener struct {
	hub   *Hub
	ctx   context.Context
	req   *pipeline.Request
	out   pipeline.Outlet
	meta  protocol.Subscription // zero in the handshake era
	lists offer

	topics map[topic]struct{} // as spelt; guarded by hub.mu

	mu     sync.Mutex
	queue  []notice
	bytes  int
	busy   bool
	closed bool
	idle   chan struct{}
}

// A notice is one thing that has changed: a topic, some items, or whole lists.
type notice struct {
	topic topic
	items []*pipeline.Item
	lists offer
}

// Listen starts announcements for the session whose stream req opened.
func (h *Hub) Listen(ctx context.Context, req *pipeline.Request, out pipeline.Outlet) pipeline.Listener {
	l := &listener{hub: h, ctx: ctx, req: req, out: out, lists: offerAll}
	l.register()
	return l
}

func (l *listener) register() {
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	l.hub.listeners[l] = struct{}{}
}

// SetSubscribed implements [pipeline.Listener].
func (l *listener) SetSubscribed(uri string, subscribed bool) {
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	if _, open := l.hub.listeners[l]; open {
		l.follow(topic{name: uri}, subscribed)
	}
}

func (l *listener) follow(spelt topic, on bool) {
	t, s, topics := spelt, subscription{l, spelt.name}, l.hub.topics
	if !t.task {
		t.name = plainURI(t.name)
	}
	if !on {
		delete(l.topics, spelt)
		if delete(topics[t], s); len(topics[t]) == 0 {
			delete(topics, t)
		}
		return
	}
	if l.topics == nil {
		l.topics = map[topic]struct{}{}
	}
	if topics[t] == nil {
		topics[t] = map[subscription]struct{}{}
	}
	l.topics[spelt], topics[t][s] = struct{}{}, struct{}{}
}

// Resync implements [pipeline.Listener].
func (l *listener) Resync() {
	l.enqueue(notice{lists: offeredTo(l.req)})
	l.hub.mu.RLock()
	defer l.hub.mu.RUnlock()
	for t := range l.topics {
		l.enqueue(notice{topic: t})
	}
}

// Close implements [pipeline.Listener].
func (l *listener) Close() (complete bool) {
	l.hub.mu.Lock()
	delete(l.hub.listeners, l)
	for t := range l.topics {
		l.follow(t, false)
	}
	l.hub.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	complete = !l.busy && !l.closed
	l.closed, l.queue = true, nil
	return complete
}

func (n notice) size() int { return noticeBytes + len(n.topic.name) }

func (l *listener) enqueue(n notice) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	if l.bytes += n.size(); l.bytes > l.hub.cfg.QueueBytes {
		l.drop(pipeline.ErrSlowConsumer)
		return
	}
	if l.queue = append(l.queue, n); !l.busy {
		l.busy = true
		l.hub.workers.Go(l)
	}
}

// drop is called with l.mu held.
func (l *listener) drop(reason error) {
	l.closed, l.queue = true, nil
	go l.out.Drop(reason)
}

// Run delivers until the queue is empty.
func (l *listener) Run() {
	for batch := l.next(nil); batch != nil; batch = l.next(batch) {
		view, err := l.req.Review(l.ctx)
		if err != nil {
			l.req.LogFields(l.hub.cfg.Logger.Warn()).Err(err).Msg("closed a stream that has lost access")
			l.mu.Lock()
			l.drop(err)
			l.mu.Unlock()
			continue
		}
		var lists offer
		for _, n := range batch {
			if n.topic.name != "" {
				l.deliver(n.topic, view)
			}
			lists |= n.lists
			for _, item := range n.items {
				if kind := offerOfKind(item.Kind); lists&kind == 0 && view(listedTarget(item)) {
					lists |= kind
				}
			}
		}
		l.deliverLists(lists & l.lists)
	}
}

// next accounts for a delivered batch, and returns the next, or nil.
func (l *listener) next(done []notice) []notice {
	const most = 256 // so that room comes free, and the view is renewed, as delivery goes on
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range done {
		l.bytes -= n.size()
	}
	if len(l.queue) == 0 {
		if l.busy, l.queue = false, nil; l.idle != nil {
			close(l.idle)
			l.idle = nil
		}
		return nil
	}
	batch := slices.Clip(l.queue[:min(len(l.queue), most)])
	l.queue = l.queue[len(batch):]
	return batch
}

// await returns when the queue is empty, or ctx is done.
func (l *listener) await(ctx context.Context) {
	l.mu.Lock()
	if l.busy && l.idle == nil {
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

func (l *listener) deliver(t topic, view pipeline.View) {
	if t.task {
		if task, err := l.hub.tasks.load(l.ctx, l.req.Caller(), t.name); err == nil {
			l.notify(protocol.NotifyTask, &protocol.ChangeParams{Task: task})
		}
		return
	}
	if l.req.Narrowed() {
		if target, ok := locate(l.req, t.name); !ok || !view(target) {
			return
		}
	}
	l.notify(protocol.NotifyResourceUpdated, &protocol.ChangeParams{URI: t.name})
}

var listNotifications = [...]struct {
	list   offer
	method string
}{{offerTools, protocol.NotifyToolsChanged}, {offerResources, protocol.NotifyResourcesChanged}, {offerPrompts, protocol.NotifyPromptsChanged}}

func (l *listener) deliverLists(lists offer) {
	for _, n := range listNotifications {
		if lists&n.list != 0 {
			l.notify(n.method, &protocol.ChangeParams{})
		}
	}
}

func (l *listener) notify(method string, params *protocol.ChangeParams) {
	params.Meta = l.meta
	_ = l.out.Notify(l.ctx, method, params) // a stream that fails closes its listener
}

// locate returns the item that serves uri where req is headed, whoever asks.
func locate(req *pipeline.Request, uri string) (pipeline.Target, bool) {
	router := req.Router()
	if router == nil {
		return pipeline.Target{}, false
	}
	target := router.Route(pipeline.KindResource, uri).Target
	return target, target.Item != nil
}
