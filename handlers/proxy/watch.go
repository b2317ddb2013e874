package proxy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A watch is one subscription at an upstream, for all of one owner's subscribers to a URI.
type watch struct {
	watchKey
	stop    context.CancelFunc
	started chan struct{} // closed when the first attempt has ended, with err
	err     error
	// The upstream's lock guards subscribers.
	subscribers map[*subscriber]bool
}

type watchKey struct {
	owner owner
	uri   string
}

type subscriber struct {
	req     *pipeline.Request
	changed func()
}

// watch serves [pipeline.Entry.Watch].
func (u *upstream) watch(ctx context.Context, uri string, changed func()) (stop func(), err error) {
	sub := &subscriber{pipeline.FromContext(ctx), changed}
	key := watchKey{u.ownerOf(sub.req), uri}
	u.mu.Lock()
	w := u.watches[key]
	if w == nil {
		w = &watch{watchKey: key, started: make(chan struct{}), subscribers: map[*subscriber]bool{}}
		var lifetime context.Context
		lifetime, w.stop = context.WithCancel(u.proxy.lifetime)
		u.watches[key] = w
		go u.runWatch(lifetime, w)
	}
	w.subscribers[sub] = true
	u.mu.Unlock()

	stop = func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		delete(w.subscribers, sub)
		if len(w.subscribers) == 0 && u.watches[key] == w {
			delete(u.watches, key)
			w.stop()
		}
	}
	err = await(ctx, w.started, time.Now().Add(u.Timeout))
	if err != nil {
		err = u.unavailable(ctx, err)
	} else {
		err = w.err
	}
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (u *upstream) subscribersOf(w *watch) []*subscriber {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Collect(maps.Keys(w.subscribers))
}

// runWatch subscribes on one connection after another. Subscribers are told to read again after each gap.
func (u *upstream) runWatch(ctx context.Context, w *watch) {
	tell := func() {
		for _, sub := range u.subscribersOf(w) {
			sub.changed()
		}
	}
	subscribed := func() { close(w.started) }
	for backoff := firstBackoff; ; backoff = min(2*backoff, longestBackoff) {
		subscribers, since := u.subscribersOf(w), time.Now()
		// The upstream may have been replaced by another of its name.
		upstreams := u.proxy.all()
		err := u.unavailable(ctx, errClosed)
		if i := indexOf(upstreams, u.Name); i >= 0 && len(subscribers) > 0 {
			err = upstreams[i].follow(ctx, subscribers[0].req, w.uri, subscribed, tell)
		}
		if !isClosed(w.started) {
			w.err = err
			close(w.started)
			return
		}
		subscribed = tell
		if time.Since(since) > steadyTime {
			backoff = firstBackoff
		}
		select {
		case <-time.After(backoff):
		case <-ctx.Done():
			return
		}
	}
}

// follow subscribes to uri on the connection that serves req, and returns why that has ended.
func (u *upstream) follow(ctx context.Context, req *pipeline.Request, uri string, subscribed, changed func()) error {
	conn, err := u.acquire(ctx, req)
	if err != nil {
		if next := u.successor.Load(); next != nil {
			return next.follow(ctx, req, uri, subscribed, changed)
		}
		return u.unavailable(ctx, err)
	}
	defer conn.release()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(conn.lifetime, cancel)()

	if resources := conn.server.Capabilities.Resources; resources == nil || !resources.Subscribe {
		subscribed() // the server never says that it has changed
		<-ctx.Done()
		return ctx.Err()
	}
	subscription, err := conn.client.Subscribe(ctx, protocol.Interests{URIs: []string{uri}})
	if errors.Is(err, client.ErrDisconnected) || err != nil && ctx.Err() != nil {
		conn.failIfLost(err)
		return u.unavailable(context.WithoutCancel(ctx), err)
	}
	if err != nil {
		return conn.failure(ctx, err)
	}
	defer subscription.Close()
	if len(subscription.Accepted.URIs) == 0 {
		return protocol.ResourceNotFound(uri)
	}
	subscribed()
	for {
		if _, err := subscription.Next(ctx); err != nil {
			return err
		}
		changed()
	}
}
