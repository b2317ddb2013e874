package announce

import (
	"context"
	"errors"
	"slices"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Listen answers subscriptions/listen. It returns when the subscription ends.
func (h *Hub) Listen(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	accepted, err := h.accept(ctx, req)
	if err != nil {
		return nil, err
	}
	count := len(accepted.URIs) + len(accepted.TaskIDs)
	total := h.subscribers.addHeld(req.ConnectionID, count)
	defer h.subscribers.addHeld(req.ConnectionID, -count)
	if total > h.cfg.Subscriptions {
		return nil, h.tooMany()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l := &listener{hub: h, ctx: ctx, req: req, out: requestOutlet{req, cancel}, meta: jsonrpc.Subscription{ID: req.ID}}
	defer l.Close()
	if err := l.start(accepted); err != nil {
		return nil, err
	}
	h.Tasks.Watch(ctx, req, accepted.TaskIDs) // this waits until ctx is done, also with no tasks
	if cause := context.Cause(ctx); !errors.Is(cause, protocol.ErrShuttingDown) {
		return nil, cause
	}
	req.SetResultMeta(protocol.MetaSubscriptionID, req.ID)
	return nil, nil
}

// A requestOutlet delivers on the stream of a subscriptions/listen request.
type requestOutlet struct {
	req    *pipeline.Request
	cancel context.CancelCauseFunc
}

func (o requestOutlet) Notify(ctx context.Context, method string, params any, _ bool) error {
	return wiring.Of(o.req).Peer.Notify(ctx, method, params)
}

// AwaitWritten has nothing to wait for without a session, because a response has no queue.
func (o requestOutlet) AwaitWritten(ctx context.Context) {
	if session, ok := o.req.Session().(wiring.Subscriber); ok {
		session.AwaitWritten(ctx)
	}
}

func (o requestOutlet) Drop(reason error) { o.cancel(reason) }

// start follows what was accepted, and acknowledges that. Notices are queued from
// before the acknowledgement and delivered after it, so none is missed and none comes first.
func (l *listener) start(accepted *protocol.Interests) error {
	for list, wanted := range map[catalog.Offer]bool{catalog.OfferTools: accepted.Tools, catalog.OfferResources: accepted.Resources, catalog.OfferPrompts: accepted.Prompts} {
		if wanted {
			l.lists |= list
		}
	}
	l.delivering = true // so that enqueue starts no delivery before the acknowledgement
	defer l.hub.workers.Go(l)
	l.hub.subscribers.add(l)
	if err := l.hub.subscribers.countStream(l); err != nil {
		return err
	}
	for _, uri := range accepted.URIs {
		if err := l.followResource(uri); err != nil {
			return err
		}
		l.watchInBackground(uri)
	}
	for _, id := range accepted.TaskIDs {
		if err := l.hub.subscribers.follow(l, subject{task: id}, catalog.ResourceKeys{}); err != nil {
			return err
		}
		l.enqueue(notice{subject: subject{task: id}}) // the task may have ended already
	}
	params, err := wiring.Of(l.req).InterceptParams(protocol.NotifyAcknowledged, jsonrpc.ListenParams{Notifications: accepted, Meta: l.meta})
	if err != nil {
		return err
	}
	return l.out.Notify(l.ctx, protocol.NotifyAcknowledged, params, false)
}

func (h *Hub) tooMany() error {
	return protocol.ErrInvalidParams.Withf("a connection has at most %d subscriptions", h.cfg.Subscriptions)
}

// accept returns what a subscriptions/listen request asks for and may have.
// What it may not see or subscribe to is left out, as is what does not exist.
func (h *Hub) accept(ctx context.Context, req *pipeline.Request) (*protocol.Interests, error) {
	var params jsonrpc.ListenParams
	err := wiring.Of(req).Params.Decode(&params)
	want := params.Notifications
	switch {
	case err != nil:
		return nil, err
	case want == nil:
		return nil, protocol.ErrInvalidParams.Withf(`%s needs a "notifications" object`, req.Method)
	case len(want.URIs)+len(want.TaskIDs) > h.cfg.Subscriptions:
		return nil, h.tooMany()
	case slices.ContainsFunc(want.URIs, func(uri string) bool { return len(uri) > maxSubscribedURI }):
		return nil, errLongURI
	}
	want.URIs, err = keep(want.URIs, func(uri string) (bool, error) { return catalog.RouteOf(req).MaySubscribe(ctx, uri) })
	if err != nil || len(want.TaskIDs) == 0 {
		return want, err
	}
	if err := req.ClientCapabilities().CheckTasks(req.Version); err != nil {
		return nil, err
	}
	want.TaskIDs, err = keep(want.TaskIDs, func(id string) (bool, error) {
		err := h.Tasks.Check(ctx, req, id)
		if errors.Is(err, protocol.ErrTaskNotFound) {
			return false, nil
		}
		return true, err
	})
	return want, err
}

// keep returns the names that allowed accepts, each once.
func keep(names []string, allowed func(string) (bool, error)) ([]string, error) {
	kept, seen := names[:0], map[string]bool{}
	for _, name := range names {
		if seen[name] {
			continue
		}
		seen[name] = true
		ok, err := allowed(name)
		if err != nil {
			return nil, err
		}
		if ok {
			kept = append(kept, name)
		}
	}
	return kept, nil
}
