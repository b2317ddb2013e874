package mcpipe

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
)

// Add adds all the definitions, or on an error none. A duplicate name, a
// conflicting template or a faulty struct tag is an error that names the cause.
func (s *Server) Add(definitions ...handlers.Definition) error { return s.mux.Add(definitions...) }

// MustAdd is [Server.Add] for start-up code: it panics on an error.
func (s *Server) MustAdd(definitions ...handlers.Definition) {
	if err := s.Add(definitions...); err != nil {
		panic("mcpipe: " + err.Error())
	}
}

// Replace is [Server.Add], except that each definition takes the place of any
// item of the same kind and name. No request finds that name missing meanwhile.
func (s *Server) Replace(definitions ...handlers.Definition) error {
	return s.mux.Replace(definitions...)
}

// Remove removes an item, and reports whether there was one. A resource's name
// is its URI, and a template's its URI template.
func (s *Server) Remove(kind pipeline.Kind, name string) bool { return s.mux.Remove(kind, name) }

// Item returns the item of that kind and name that was added to the server, or nil.
func (s *Server) Item(kind pipeline.Kind, name string) *pipeline.Item { return s.mux.Item(kind, name) }

// Items returns the items of a kind that were added to the server, ordered by name.
func (s *Server) Items(kind pipeline.Kind) []*pipeline.Item { return s.mux.Items(kind) }

// Mount adds the items of a source, with prefix before the names of its tools,
// prompts and methods. URIs stay as they are. Where two have an item of one name,
// the server's own answers, or else that of the source that was mounted first.
//
// The source may be another Server. Requests for its items then pass through its
// middleware too, and its handlers get its own state. It starts and shuts down
// with s, and its announcements reach the clients of s.
//
// Like [http.ServeMux.Handle], Mount panics on a conflict: a prefix that another
// source has, or a Mux or a Server with an item that s has already.
func (s *Server) Mount(prefix string, source pipeline.Source) {
	if err := s.mount(prefix, source); err != nil {
		panic(fmt.Sprintf("mcpipe: mounting at %q: %v", prefix, err))
	}
	s.hub.ListsChanged()
}

var validPrefix = regexp.MustCompile(`^[A-Za-z0-9_./-]*$`)

func (s *Server) mount(prefix string, source pipeline.Source) error {
	if source == nil {
		return errors.New("the source is nil")
	}
	if len(prefix) > 64 || !validPrefix.MatchString(prefix) {
		return errors.New("a prefix has up to 64 letters, digits and _ - . /")
	}
	inner, isServer := source.(*Server)
	if !isServer {
		return s.mountSource(prefix, source)
	}
	if err := s.core.Catalog.Mount(prefix, &inner.core); err != nil {
		return err
	}
	inner.isMounted.Store(true)
	inner.hub.RelayTo(s.hub)
	s.OnStart(inner.Start)
	s.OnShutdown(inner.Shutdown)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mounted = append(s.mounted, inner)
	return nil
}

// A MountedSource is a source that has work of its own beside requests, such as
// connections to keep. [Server.Mount] looks for these methods.
type MountedSource interface {
	pipeline.Source
	// Mounted is called once, before any request gets to the source. There the source
	// can add hooks with [Server.OnStart] and [Server.OnShutdown], and keep srv to announce changes.
	Mounted(srv *Server, prefix string)
	// SessionClosed is called when [Options.OnClose] is.
	SessionClosed(pipeline.Session)
	// Instructions returns text to follow [Options.Instructions] for the client of ctx, or "".
	Instructions(ctx context.Context) string
}

func (s *Server) mountSource(prefix string, source pipeline.Source) error {
	mounted, ok := source.(MountedSource)
	if ok {
		mounted.Mounted(s, prefix)
	}
	err := s.core.Catalog.Mount(prefix, source)
	if ok && err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sources = append(s.sources, mounted)
	}
	return err
}

func (s *Server) mountedSources() []MountedSource {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sources
}

// instructions asks the sources at once, so that slow ones do not add up.
func (s *Server) instructions(ctx context.Context) string {
	sources := s.mountedSources()
	texts := make([]string, len(sources)+1)
	texts[0] = s.options.Instructions
	var asking sync.WaitGroup
	for i, source := range sources {
		asking.Go(func() {
			var panicked error // costs the source its instructions
			defer wiring.Recover(&panicked)
			texts[i+1] = source.Instructions(ctx)
		})
	}
	asking.Wait()
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

// Find makes the server a [pipeline.Source]. A request that is served with the
// entry passes through the server's middleware.
func (s *Server) Find(ctx context.Context, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	return s.core.Find(ctx, kind, name)
}

// List makes the server a [pipeline.Source]. It yields what the server's
// middleware lets the request of ctx see.
func (s *Server) List(ctx context.Context, kind pipeline.Kind, after string) iter.Seq2[*pipeline.Entry, error] {
	return s.core.List(ctx, kind, after)
}
