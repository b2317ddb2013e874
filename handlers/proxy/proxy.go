// Package proxy serves the tools, resources and prompts of other MCP servers,
// behind the middleware of this one.
//
//	srv.Mount("github_", proxy.New(proxy.Upstream{URL: "https://example.com/mcp"}))
//
// What no middleware changes crosses as it was sent, between clients and upstreams
// of any revision. An upstream that keeps state gets a session for each client
// session, or for each caller where there is none. The client's token and headers
// are never sent to it.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/pipeline"
)

// A Proxy is a [pipeline.Source] of the items of its upstreams. Mount it once, in
// one server, with which it shuts down. Its methods may be called while it serves.
//
// For filters, each tool and prompt has the metadata "upstream", which is the Name
// of its upstream, and "name", which is what that calls it.
type Proxy struct {
	mount     atomic.Pointer[mount]
	upstreams atomic.Pointer[[]*upstream]

	lifetime context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup // of the goroutines that own connections

	mu sync.Mutex // orders changes to upstreams, and the start of goroutines, before Close
}

// A mount is where a proxy has been mounted.
type mount struct {
	server *mcpipe.Server
	prefix string
}

var _ mcpipe.MountedSource = (*Proxy)(nil)

var errClosed = errors.New("the proxy is closed")

// New returns a proxy for those upstreams. It connects to each when a request
// first needs it. It panics on a mistake in an upstream's settings, for which
// [Proxy.Set] returns an error.
func New(upstreams ...Upstream) *Proxy {
	p := new(Proxy)
	p.lifetime, p.stop = context.WithCancel(context.Background())
	p.upstreams.Store(new([]*upstream))
	for i, settings := range upstreams {
		if err := p.Set(settings); err != nil {
			panic("proxy: " + err.Error())
		}
		if len(p.all()) == i {
			panic(fmt.Sprintf("proxy: two upstreams have the Name %q", settings.Name))
		}
	}
	return p
}

// Set adds an upstream, or replaces the one of the same Name, and tells clients
// that the lists have changed. Calls that are running finish on the old one.
func (p *Proxy) Set(settings Upstream) error {
	u, err := newUpstream(p, settings)
	if err != nil {
		return err
	}
	p.mu.Lock()
	upstreams := slices.Clone(p.all())
	if i := indexOf(upstreams, u.Name); i >= 0 {
		upstreams[i].successor.Store(u)
		upstreams[i].stop()
		upstreams[i] = u
	} else {
		upstreams = append(upstreams, u)
	}
	p.upstreams.Store(&upstreams)
	p.mu.Unlock()
	p.announce(nil, listedKinds...)
	if p.lifetime.Err() != nil {
		return errClosed
	}
	return nil
}

// Remove removes the upstream of that Name, and reports whether there was one. Its
// sessions and processes end once their calls have.
func (p *Proxy) Remove(name string) bool {
	p.mu.Lock()
	upstreams := slices.Clone(p.all())
	i := indexOf(upstreams, name)
	if i >= 0 {
		upstreams[i].stop()
		p.upstreams.Store(new(slices.Delete(upstreams, i, i+1)))
	}
	p.mu.Unlock()
	if i >= 0 {
		p.announce(nil, listedKinds...)
	}
	return i >= 0
}

// Close cancels running calls, and returns when all sessions and processes have
// ended. The server calls it when it shuts down.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.stop()
	p.mu.Unlock()
	p.running.Wait()
}

func (p *Proxy) all() []*upstream { return *p.upstreams.Load() }

func indexOf(upstreams []*upstream, name string) int {
	return slices.IndexFunc(upstreams, func(u *upstream) bool { return u.Name == name })
}

// start runs work that Close waits for, and reports false if the proxy is closed.
func (p *Proxy) start(work func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lifetime.Err() != nil {
		return false
	}
	p.running.Go(work)
	return true
}

// Mounted implements [mcpipe.MountedSource].
func (p *Proxy) Mounted(srv *mcpipe.Server, prefix string) {
	if !p.mount.CompareAndSwap(nil, &mount{srv, prefix}) {
		panic("proxy: a Proxy can be mounted only once")
	}
	srv.OnShutdown(func(context.Context) error {
		p.Close()
		return nil
	})
}

// SessionClosed implements [mcpipe.MountedSource]. It ends the upstream sessions of that client.
func (p *Proxy) SessionClosed(session pipeline.Session) {
	for _, u := range p.all() {
		u.endSession(session.ID())
	}
}

// Instructions implements [mcpipe.MountedSource]. It returns those of all upstreams that answer in time.
func (p *Proxy) Instructions(ctx context.Context) string {
	texts := gather(p.all(), func(u *upstream) string {
		text := u.instructions(ctx)
		if text == "" || u.fullPrefix() == "" {
			return text
		}
		return fmt.Sprintf("For the tools and prompts whose names start with %s:\n%s", u.fullPrefix(), text)
	})
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

// gather asks all upstreams at once, so that slow ones do not add up.
func gather[T any](upstreams []*upstream, ask func(*upstream) T) []T {
	answers := make([]T, len(upstreams))
	var asking sync.WaitGroup
	for i, u := range upstreams {
		if i == len(upstreams)-1 {
			answers[i] = ask(u)
		} else {
			asking.Go(func() { answers[i] = ask(u) })
		}
	}
	asking.Wait()
	return answers
}

// announce tells audience, or with nil everyone, that lists have changed. It does not wait.
func (p *Proxy) announce(audience *pipeline.Audience, kinds ...pipeline.Kind) {
	m := p.mount.Load()
	if m == nil {
		return
	}
	go func() {
		for _, kind := range kinds { // after an error, the server has other replicas read again
			if audience == nil {
				_ = m.server.AnnounceList(p.lifetime, kind)
			} else {
				_ = m.server.AnnounceListTo(p.lifetime, *audience, kind)
			}
		}
	}()
}
