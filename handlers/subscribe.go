package handlers

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

const maxSubscribedURI = 4096

var errLongURI = protocol.ErrInvalidParams.Withf("a subscribed URI has at most %d bytes", maxSubscribedURI)

// subscribe serves resources/subscribe and resources/unsubscribe.
func subscribe(ctx context.Context, req *pipeline.Request, on bool) error {
	session := req.Session()
	switch {
	case req.Version.Stateless(): // subscriptions/listen only asks whether it may
		return nil
	case session == nil:
		return protocol.ErrInvalidRequest.Withf("%s needs a session", req.Method)
	case req.Name() == "":
		return protocol.ErrInvalidParams.Withf(`%s needs a "uri" that is a string`, req.Method)
	case len(req.Name()) > maxSubscribedURI:
		return errLongURI
	}
	return session.SetSubscribed(ctx, req.Name(), on)
}

func (m *Mux) listSubscriptions(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	session := req.Session()
	if session == nil {
		return nil, protocol.ErrInvalidRequest.Withf("%s needs a session", req.Method)
	}
	uris, err := session.Subscriptions(ctx)
	return &protocol.SubscriptionsResult{URIs: slices.DeleteFunc(uris, func(uri string) bool {
		target, ok := locate(req, uri)
		return !ok || !req.Sees(target)
	})}, err
}

// Middleware serves subscriptions/listen and the tasks methods. It belongs
// inside all middleware that establishes the caller and its view.
func (h *Hub) Middleware(next pipeline.Handler) pipeline.Handler {
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		switch req.Method {
		case protocol.MethodListen:
			return nil, h.listen(ctx, req)
		case protocol.MethodGetTask, protocol.MethodUpdateTask, protocol.MethodCancelTask:
			return h.tasks.serve(ctx, req)
		}
		return next.ServeMCP(ctx, req)
	})
}

// A requestOutlet delivers on the stream of a subscriptions/listen request.
type requestOutlet struct {
	pipeline.Peer
	cancel context.CancelCauseFunc
}

func (o requestOutlet) Drop(reason error) { o.cancel(reason) }

func (h *Hub) listen(ctx context.Context, req *pipeline.Request) error {
	want, err := h.interests(ctx, req)
	if err != nil {
		return err
	}
	count := len(want.URIs) + len(want.TaskIDs)
	defer h.count(req.ConnectionID, -count)
	if h.count(req.ConnectionID, count) > h.cfg.Subscriptions {
		return h.tooMany()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if caller := req.Caller(); caller != nil && !caller.Expiry.IsZero() {
		expire := func() { cancel(protocol.ErrUnauthorized.Withf("the token has expired")) }
		defer time.AfterFunc(time.Until(caller.Expiry), expire).Stop()
	}
	// It starts busy, so that nothing is missed and nothing precedes the acknowledgement.
	l := &listener{hub: h, ctx: ctx, req: req, out: requestOutlet{req.Peer, cancel}, meta: protocol.Subscription{ID: req.ID}, busy: true}
	l.adopt(want)
	defer l.Close()
	err = req.Peer.Notify(ctx, protocol.NotifyAcknowledged, protocol.ListenParams{Notifications: want, Meta: l.meta})
	if h.workers.Go(l); err != nil {
		return err
	}
	h.tasks.keepWatch(ctx, req.Caller(), want.TaskIDs)
	if cause := context.Cause(ctx); !errors.Is(cause, protocol.ErrShuttingDown) {
		return cause
	}
	req.SetResultMeta(protocol.MetaSubscriptionID, req.ID)
	return nil
}

func (h *Hub) tooMany() error {
	return protocol.ErrInvalidParams.Withf("a connection has at most %d subscriptions", h.cfg.Subscriptions)
}

// interests returns what a subscriptions/listen request asks for and may have.
// What it may not see or subscribe to is left out, as is what does not exist.
func (h *Hub) interests(ctx context.Context, req *pipeline.Request) (*protocol.Interests, error) {
	var params protocol.ListenParams
	if err := req.Params().Decode(&params); err != nil {
		return nil, err
	}
	want := params.Notifications
	switch {
	case want == nil:
		return nil, protocol.ErrInvalidParams.Withf(`%s needs a "notifications" object`, req.Method)
	case len(want.URIs)+len(want.TaskIDs) > h.cfg.Subscriptions:
		return nil, h.tooMany()
	case slices.ContainsFunc(want.URIs, func(uri string) bool { return len(uri) > maxSubscribedURI }):
		return nil, errLongURI
	}
	allowed := want.URIs[:0]
	for _, uri := range want.URIs {
		if may, err := req.MaySubscribe(ctx, uri); err != nil {
			return nil, err
		} else if may {
			allowed = append(allowed, uri)
		}
	}
	want.URIs = allowed
	if len(want.TaskIDs) == 0 {
		return want, nil
	}
	err := req.ClientCapabilities().CheckTasks(req.Version)
	want.TaskIDs = slices.DeleteFunc(want.TaskIDs, func(id string) bool {
		if err != nil {
			return true
		}
		_, fault := h.tasks.load(ctx, req.Caller(), id)
		if !errors.Is(fault, protocol.ErrTaskNotFound) {
			err = fault
		}
		return fault != nil
	})
	return want, err
}

// count changes how many subscriptions a connection's listen requests hold
// together, and returns that. A stateless HTTP request is its own connection.
func (h *Hub) count(connectionID string, change int) int {
	if connectionID == "" {
		return change
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	total := h.perSession[connectionID] + change
	if h.perSession[connectionID] = total; total == 0 {
		delete(h.perSession, connectionID)
	}
	return total
}

func (l *listener) adopt(want *protocol.Interests) {
	for list, wanted := range map[offer]bool{offerTools: want.Tools, offerResources: want.Resources, offerPrompts: want.Prompts} {
		if wanted {
			l.lists |= list
		}
	}
	l.register()
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	for _, uri := range want.URIs {
		l.follow(topic{name: uri}, true)
	}
	for _, id := range want.TaskIDs {
		l.follow(topic{true, id}, true)
		l.enqueue(notice{topic: topic{true, id}}) // it may have ended already
	}
}
