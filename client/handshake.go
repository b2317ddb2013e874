package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// probeTimeout is how long a server gets to answer server/discover, where an old
// one may ignore it.
const probeTimeout = 5 * time.Second

var errSilent = errors.New("the server did not answer server/discover")

// negotiate settles the session's revision, which is pin unless that is empty.
func (s *session) negotiate(ctx context.Context, pin protocol.Version) error {
	newest := protocol.Versions()[0]
	if pin != "" && !pin.Stateless() || pin == "" && (s.options.Handshake || s.transport == pipeline.TransportSSE) {
		return s.initialize(ctx, pin.Negotiate(), pin != "")
	}
	probe := ctx
	if pin == "" && s.transport != pipeline.TransportHTTP {
		var cancel context.CancelFunc
		probe, cancel = context.WithTimeoutCause(ctx, probeTimeout, errSilent)
		defer cancel()
	}
	offered, err := s.discover(probe, cmp.Or(pin, newest))
	if err != nil && slices.Contains(offered, s.version) { // it refused what it offers, as it may while being upgraded
		offered, err = s.discover(ctx, s.version)
	}
	switch {
	case err == nil && slices.Contains(offered, s.version):
		return nil
	case len(offered) > 0:
		for _, v := range protocol.Versions() {
			if pin == "" && !v.Stateless() && slices.Contains(offered, v) {
				return s.initialize(ctx, v, false)
			}
		}
		return cmp.Or(err, fmt.Errorf("the server speaks only the revisions %.40q", offered))
	case pin != "":
		return cmp.Or(err, fmt.Errorf("the server does not speak revision %s", pin))
	case err != nil && !suggestsHandshake(err):
		return err
	}
	failure := s.initialize(ctx, newest.Negotiate(), false)
	if _, refused := errors.AsType[*protocol.Error](failure); refused && errors.Is(err, errSilent) { // the server may only have been slow to start
		offered, err = s.discover(ctx, newest)
		if err == nil && slices.Contains(offered, newest) {
			return nil
		}
	}
	return failure
}

// suggestsHandshake reports whether a server of the handshake era may have
// caused that failure of server/discover.
func suggestsHandshake(err error) bool {
	e, ok := errors.AsType[*protocol.Error](err)
	if !ok {
		return errors.Is(err, errSilent) || errors.Is(err, errNoReply)
	}
	aboutAccess := []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests, http.StatusServiceUnavailable}
	return !slices.Contains(aboutAccess, e.Status) && !e.Is(protocol.ErrHeaderMismatch) && !e.Is(protocol.ErrMissingCapability)
}

// discover returns the revisions that the server offers, which it also does when it refuses v.
func (s *session) discover(ctx context.Context, v protocol.Version) ([]protocol.Version, error) {
	var result struct {
		protocol.DiscoverResult
		Offered []protocol.Version `json:"supportedVersions"`
		Meta    struct {
			Info *protocol.Implementation `json:"io.modelcontextprotocol/serverInfo"`
		} `json:"_meta"`
	}
	s.version = v
	err := s.call(ctx, protocol.MethodDiscover, nil, &result)
	if e, ok := errors.AsType[*protocol.Error](err); ok && e.Is(protocol.ErrUnsupportedVersion) {
		data, _ := e.Data.(map[string]any)
		names, _ := data["supported"].([]any)
		for _, name := range names {
			result.Offered = append(result.Offered, protocol.Version(fmt.Sprint(name)))
		}
	}
	s.server = result.DiscoverResult
	if result.Meta.Info != nil {
		s.server.Info = *result.Meta.Info
	}
	return result.Offered, err
}

func (s *session) initialize(ctx context.Context, v protocol.Version, pinned bool) error {
	var result struct {
		protocol.DiscoverResult
		Version protocol.Version `json:"protocolVersion"`
	}
	s.version = ""
	params := map[string]any{"protocolVersion": v, "clientInfo": s.options.Info, "capabilities": s.options.capabilities(v)}
	if err := s.call(ctx, protocol.MethodInitialize, params, &result); err != nil {
		return err
	}
	if result.Version.Negotiate() != result.Version || pinned && result.Version != v {
		return fmt.Errorf("asked for revision %s, the server offers %.40q", v, result.Version)
	}
	s.mu.Lock()
	s.version, s.agreed, s.server = result.Version, result.Version, result.DiscoverResult
	s.mu.Unlock()
	if l, ok := s.link.(*streamable); ok { // this comes first, since a server may speak as soon as it gets the next message
		l.listen(ctx, s.version)
	}
	if err := s.notify(ctx, protocol.NotifyInitialized, nil); err != nil {
		return err
	}
	if s.options.LogLevel == "" || s.server.Capabilities.Logging == nil {
		return nil
	}
	err := s.call(ctx, protocol.MethodSetLevel, map[string]any{"level": s.options.LogLevel}, nil)
	if errors.Is(err, protocol.ErrMethodNotFound) { // some declare logging and have no levels
		return nil
	}
	return err
}

// open greets the server, or closes the session.
func (s *session) open(ctx context.Context, pin protocol.Version) (*session, error) {
	if err := s.negotiate(ctx, pin); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}
