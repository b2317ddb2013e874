package mcpipe

import (
	"context"
	"fmt"

	"github.com/mcpipe/mcpipe/internal/announce"
	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Announce tells the subscribers of uri, on every transport and replica, that it
// has changed. It never waits for a client, and a subscriber that still has an
// update of uri queued gets one for both. An error means that other replicas
// could not be reached; their subscribers are told to read again once they can.
func (s *Server) Announce(ctx context.Context, uri string) error {
	return s.hub.Publish(ctx, &announce.Event{URI: uri})
}

// AnnounceTo is [Server.Announce] for one tenant or caller, where the same URI
// means different data to different callers.
func (s *Server) AnnounceTo(ctx context.Context, audience pipeline.Audience, uri string) error {
	return s.hub.Publish(ctx, &announce.Event{URI: uri, Audience: &audience})
}

// AnnounceList tells every client, on every replica, that the list of a kind has
// changed, as when a source or a template has other items than before.
// [Server.Add], [Server.Replace] and [Server.Remove] do that by themselves. Its
// error is that of [Server.Announce].
func (s *Server) AnnounceList(ctx context.Context, kind pipeline.Kind) error {
	return s.announceList(ctx, kind, nil)
}

// AnnounceListTo is [Server.AnnounceList] for one tenant or caller.
func (s *Server) AnnounceListTo(ctx context.Context, audience pipeline.Audience, kind pipeline.Kind) error {
	return s.announceList(ctx, kind, &audience)
}

func (s *Server) announceList(ctx context.Context, kind pipeline.Kind, audience *pipeline.Audience) error {
	if catalog.OfferOfKind(kind) == 0 {
		return fmt.Errorf("there is no list of the kind %q", kind)
	}
	return s.hub.Publish(ctx, &announce.Event{List: kind, Audience: audience})
}

// Log sends a log message that belongs to no request to the clients in audience
// that want its level. Only the handshake era has such messages. It reaches the
// streams that this process holds, and never waits for a client.
func (s *Server) Log(audience pipeline.Audience, message protocol.LogParams) {
	s.hub.Log(audience, message)
}
