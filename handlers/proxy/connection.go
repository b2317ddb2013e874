package proxy

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

var errLost = errors.New("the connection was lost")

// A connection is one client of an upstream server. A session has one after another.
type connection struct {
	session *session
	client  *client.Client
	cleanUp func()
	version protocol.Version
	server  protocol.DiscoverResult

	lifetime context.Context // ends when the connection takes no more requests
	fail     context.CancelCauseFunc
	replaced chan struct{} // closed once the session has another attempt
	// inUse is locked for reading by each user, and for writing by close.
	inUse sync.RWMutex

	lists map[pipeline.Kind]*atomic.Pointer[fetch]
	calls callList
}

// open connects, and starts to follow the server's lists.
func (s *session) open() (*connection, error) {
	u := s.upstream
	c := &connection{session: s, replaced: make(chan struct{}), lists: map[pipeline.Kind]*atomic.Pointer[fetch]{}}
	for kind := range listMethods {
		c.lists[kind] = new(atomic.Pointer[fetch])
	}
	c.lifetime, c.fail = context.WithCancelCause(s.lifetime)
	ctx, cancel := context.WithTimeout(s.lifetime, connectTimeout)
	defer cancel()
	var err error
	c.client, c.cleanUp, err = u.connect(ctx, s, client.Options{
		Info: s.from.Info, Capabilities: s.capabilities, Answer: c.answer, OnNotification: c.notified,
		Apps: true, // clients share the lists of a stateless server, so those must have the tools that only apps call
	})
	if err != nil {
		c.fail(err)
		return nil, err
	}
	c.version, c.server = c.client.Version(), c.client.Server()
	if !s.noteEra(c.version.Stateless() && (u.URL == "" || c.hasOwnResponses())) {
		c.close()
		return nil, errors.New("the server has changed to a revision that keeps state")
	}
	if u.URL != "" && u.Credentials == nil {
		u.described.Store(&c.server.Instructions)
	}
	done := c.client.Done()
	go func() {
		select {
		case <-done:
			c.fail(errLost)
		case <-c.lifetime.Done():
		}
	}()
	c.askForNotifications(ctx)
	return c, nil
}

// askForNotifications is not needed for calls, so a server that refuses or ignores it is served all the same.
func (c *connection) askForNotifications(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, c.session.upstream.Timeout/2)
	defer cancel()
	offers := c.server.Capabilities
	if !c.version.Stateless() {
		if offers.Logging != nil { // each client's own level is applied here
			c.askForAllLogs(ctx)
		}
		return
	}
	announces := func(list *protocol.ListCapability) bool { return list != nil && list.ListChanged }
	want := protocol.Interests{Tools: announces(offers.Tools), Resources: announces(offers.Resources), Prompts: announces(offers.Prompts)}
	if !want.Tools && !want.Resources && !want.Prompts {
		return
	}
	subscription, err := c.client.Subscribe(ctx, want)
	if err != nil {
		return
	}
	go func() {
		defer subscription.Close()
		for { // notified gets the same changes, in order with the results
			if _, err := subscription.Next(c.lifetime); err != nil {
				c.fail(err)
				return
			}
		}
	}()
}

// askForAllLogs waits only briefly for the answer, since some servers never give one.
func (c *connection) askForAllLogs(ctx context.Context) {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		_ = c.client.Do(c.lifetime, protocol.MethodSetLevel, map[string]any{"level": protocol.LevelDebug}, nil)
	}()
	_ = await(ctx, answered, time.Now().Add(time.Second))
}

// use reports whether the connection can serve a request, which then has to release it.
func (c *connection) use() bool {
	return c.lifetime.Err() == nil && c.inUse.TryRLock()
}

func (c *connection) release() {
	c.inUse.RUnlock()
	c.session.leave()
}

// close waits for running calls, unless the proxy is closed.
func (c *connection) close() {
	c.fail(errClosed)
	closeClient := sync.OnceFunc(func() {
		if err := c.client.Close(); err != nil {
			c.session.warn(err).Msg("an upstream server has failed")
		}
		if c.cleanUp != nil {
			c.cleanUp()
		}
	})
	stop := context.AfterFunc(c.session.upstream.proxy.lifetime, closeClient)
	defer stop()
	c.inUse.Lock()
	closeClient()
}

// notified takes a notification that came outside the response to any call.
func (c *connection) notified(n client.Notification) {
	if c.noteChange(n.Method) {
		return
	}
	o := c.session.currentOwner()
	if running := c.calls.choose(o.audience() != nil); running != nil && !c.hasOwnResponses() {
		running.notified(n)
		return
	}
	m := c.session.upstream.proxy.mount.Load()
	if message, ok := logMessage(n); ok && o.session != "" && m != nil {
		m.server.Log(*o.audience(), message)
	}
}

// hasOwnResponses reports whether what belongs to a call comes in a response of its own.
func (c *connection) hasOwnResponses() bool {
	return c.session.upstream.URL != "" && c.client.Transport() == pipeline.TransportHTTP
}

// noteChange reports whether method says that a list has changed, and if so passes that on.
func (c *connection) noteChange(method string) bool {
	var kind pipeline.Kind
	switch method {
	case protocol.NotifyToolsChanged:
		kind = pipeline.KindTool
	case protocol.NotifyPromptsChanged:
		kind = pipeline.KindPrompt
	case protocol.NotifyResourcesChanged:
		kind = pipeline.KindResource
		c.lists[pipeline.KindTemplate].Store(nil)
	default:
		return false
	}
	c.lists[kind].Store(nil)
	c.session.announce(kind)
	return true
}
