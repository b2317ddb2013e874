package announce

import (
	"errors"
	"time"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// While a filter, a source or the task store is unavailable, a delivery is tried
// again after pauses that double from firstPause to longestPause. After
// retryWindow the stream ends, so that its client knows to read again.
const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
	retryWindow  = time.Minute
)

// deliverWithRetries returns an error if the stream must end.
func (l *listener) deliverWithRetries(batch []*notice) error {
	var waited time.Duration
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		var err error
		batch, err = l.deliver(batch)
		if err == nil || !catalog.IsTemporary(err) || waited >= retryWindow {
			return err
		}
		select {
		case <-time.After(pause):
			waited += pause
		case <-l.whenClosed():
			return nil
		}
	}
}

// deliver sends those notices that the request may see now. If it cannot tell, it
// returns the notices that are left, and why.
func (l *listener) deliver(batch []*notice) ([]*notice, error) {
	// The client may hang up meanwhile, and filters must not lose the request's values halfway.
	if peer := wiring.Of(l.req).Peer; peer != nil {
		retained := peer.Retain()
		if retained {
			defer peer.Release()
		}
	}
	review, err := catalog.RouteOf(l.req).Review(l.ctx)
	if err != nil {
		return batch, err
	}
	l.inBatch = len(batch) > 1
	var lists catalog.Offer
	defer func() { l.notifyLists(lists) }() // once for each list, however many of its items have changed
	for i, n := range batch {
		concerned, err := n.concerns(review)
		if err != nil {
			return batch[i:], err
		}
		if !concerned {
			continue
		}
		switch {
		case n.subject.uri != "":
			err = l.deliverResource(review, n.subject.uri)
		case n.subject.task != "":
			err = l.deliverTask(n.subject.task)
		case n.log != nil:
			err = l.deliverLog(review, n)
		default:
			lists, err = addVisibleLists(lists|n.lists, review, n.changes)
		}
		if err != nil {
			return batch[i:], err
		}
	}
	return nil, nil
}

// concerns settles what was left open when n was queued.
func (n *notice) concerns(review *catalog.Review) (bool, error) {
	if n.audience != nil {
		included, err := review.IsIn(*n.audience)
		if !included {
			return false, err
		}
	}
	if n.announced != "" {
		return review.SameResource(n.subject.uri, n.announced)
	}
	return true, nil
}

func (l *listener) deliverResource(review *catalog.Review, uri string) error {
	req, err := review.RequestForResource(uri)
	if req != nil {
		l.notify(req, protocol.NotifyResourceUpdated, &jsonrpc.ChangeParams{URI: uri})
	}
	return err
}

func (l *listener) deliverLog(review *catalog.Review, n *notice) error {
	req, err := review.RequestIn(n.from)
	if req != nil {
		l.send(req, protocol.NotifyMessage, n.log)
	}
	return err
}

func (l *listener) deliverTask(id string) error {
	catalog.RouteOf(l.req).IdentifyAgain(l.ctx)
	task, free, err := l.hub.Tasks.Load(l.ctx, l.req, id)
	defer free()
	if errors.Is(err, protocol.ErrTaskNotFound) {
		return nil
	}
	if err == nil {
		l.notify(l.req, protocol.NotifyTask, &jsonrpc.ChangeParams{Task: task})
	}
	return err
}

// addVisibleLists adds to lists those in which review sees one of the changes.
func addVisibleLists(lists catalog.Offer, review *catalog.Review, changes []catalog.Change) (catalog.Offer, error) {
	for _, change := range changes {
		if change.Item == nil || catalog.OfferOfKind(change.Kind)&^lists == 0 {
			continue
		}
		visible, err := review.SeesChange(change)
		if err != nil {
			return lists, err
		}
		if visible {
			lists |= catalog.OfferOfKind(change.Kind)
		}
	}
	return lists, nil
}

var listNotifications = [...]struct {
	list   catalog.Offer
	method string
}{
	{catalog.OfferTools, protocol.NotifyToolsChanged},
	{catalog.OfferResources, protocol.NotifyResourcesChanged},
	{catalog.OfferPrompts, protocol.NotifyPromptsChanged},
}

func (l *listener) notifyLists(lists catalog.Offer) {
	for _, n := range listNotifications {
		if lists&l.lists&n.list != 0 {
			l.notify(l.req, n.method, &jsonrpc.ChangeParams{})
		}
	}
}

func (l *listener) notify(req *pipeline.Request, method string, change *jsonrpc.ChangeParams) {
	change.Meta = l.meta
	l.send(req, method, change)
}

// send delivers a notification as the interceptors of req leave it. That is the
// listener's request, as it is in the server that the notification comes from.
func (l *listener) send(req *pipeline.Request, method string, params any) {
	params, err := wiring.Of(req).InterceptParams(method, params)
	if err == nil {
		_ = l.out.Notify(l.ctx, method, params, l.inBatch) // a stream that fails closes its listener
	}
}
