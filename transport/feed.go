package transport

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

var (
	errExpired  = protocol.ErrUnauthorized.Withf("the token has expired")
	errReplaced = protocol.ErrTransport.Withf("a newer stream has taken over")
)

// A feed is the stream on which a session gets what it did not ask for: the
// whole connection on most transports, the GET stream on Streamable HTTP. It
// delivers announcements as the request that opened it may see them.
type feed struct {
	id       string
	session  *session
	opening  opening
	out      outbox
	onClose  func(reason error)
	detached atomic.Bool // its client is gone, but may resume
	complete bool        // for onClose: every announcement has been written

	mu       sync.Mutex
	listener pipeline.Listener
	expiry   *time.Timer
	unwatch  func() bool
	closed   bool
}

// newFeed returns a feed of s that writes to w.
func (s *session) newFeed(id string, by opening, w writer, onClose func(error)) *feed {
	f := &feed{id: id, session: s, opening: by, onClose: onClose}
	f.out = outbox{m: s.m, w: w, failed: f.close}
	if s.transport != pipeline.TransportStdio { // there, nobody else waits
		f.out.timeout = s.m.limits.WriteTimeout
	}
	return f
}

// start makes f the feed of its session, in place of any other, and enters the
// session in the table if it is new. On failure f is closed.
func (f *feed) start(ctx context.Context) error {
	s := f.session
	s.mu.Lock()
	old, err := s.feed, s.ending
	s.feed = f
	s.mu.Unlock()
	if err == nil && s.transport != pipeline.TransportHTTP {
		_, err = s.m.hold(s)
	}
	if err == nil {
		err = f.listen(ctx)
	}
	if old != nil {
		old.close(errReplaced)
	}
	if err != nil {
		f.close(err)
	}
	f.watchExpiry()
	return err
}

// watchExpiry closes the feed when the token that opened it expires.
func (f *feed) watchExpiry() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if caller := f.opening.call.req.Caller(); caller != nil && !caller.Expiry.IsZero() && !f.closed {
		f.expiry = time.AfterFunc(time.Until(caller.Expiry), func() { f.close(errExpired) })
	}
}

// drainOn drains the session when closing is done, unless the feed has closed by then.
func (f *feed) drainOn(closing context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed {
		f.unwatch = context.AfterFunc(closing, func() { f.session.drain(protocol.ErrShuttingDown) })
	}
}

func (s *session) currentFeed() *feed {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.feed
}

// releaseFeed closes the feed of that id, on whichever replica it is.
func (s *session) releaseFeed(ctx context.Context, id string) {
	if id != "" {
		s.m.tell(ctx, id, &order{Op: opRelease, Session: s.id, Stream: id})
	}
}

// listen starts announcements for the session's subscriptions, once it is
// initialized, in place of any earlier ones.
func (f *feed) listen(ctx context.Context) error {
	// The lock spans the read, so a change that arrives meanwhile is applied after it.
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed || f.session.version() == "" {
		return nil
	}
	uris, err := f.session.Subscriptions(ctx)
	if err != nil {
		return err
	}
	if f.listener != nil {
		defer f.listener.Close()
	}
	f.listener = f.session.m.cfg.Listen(f.opening.ctx, f.opening.call.req, f)
	for _, uri := range uris {
		f.listener.SetSubscribed(uri, true)
	}
	return nil
}

// with calls do with the listener, if there is one.
func (f *feed) with(do func(pipeline.Listener)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listener != nil {
		do(f.listener)
	}
}

// Notify implements [pipeline.Outlet].
func (f *feed) Notify(ctx context.Context, method string, params any) error {
	b, err := encode(protocol.ID{}, method, params)
	if err != nil {
		return err
	}
	return f.out.send(ctx, b, false)
}

// Drop implements [pipeline.Outlet].
func (f *feed) Drop(reason error) { f.out.close(reason) }

func (f *feed) close(reason error) {
	f.mu.Lock()
	was, listener := f.closed, f.listener
	f.closed, f.listener = true, nil
	if f.expiry != nil {
		f.expiry.Stop()
	}
	if f.unwatch != nil {
		f.unwatch()
	}
	f.mu.Unlock()
	if was {
		return
	}
	handedOver := listener == nil || listener.Close()
	f.out.close(reason)
	f.complete = handedOver && f.out.empty()
	s := f.session
	s.mu.Lock()
	if s.feed == f {
		s.feed = nil
	}
	s.mu.Unlock()
	f.onClose(reason)
}
