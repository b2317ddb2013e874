package mcpipe

import (
	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
	"github.com/mcpipe/mcpipe/transport"
)

// Options configure a [Server]. The zero value is right and safe.
type Options struct {
	// Title, Description, WebsiteURL and Icons describe the server to people.
	Title, Description, WebsiteURL string
	Icons                          []protocol.Icon
	// Instructions tell a model how to use the server.
	Instructions string
	// Capabilities are declared beside those that follow from the items: for an
	// extension, or for a kind of item that is only added after clients connect.
	Capabilities protocol.ServerCapabilities

	// Logger gets the server's own log. By default that is JSON lines on stderr.
	Logger *zerolog.Logger
	// RevealErrors shows clients the text of unexpected errors and panics. It is
	// for development only.
	RevealErrors bool

	// Backend holds sessions, tasks and rate limits. By default they are in
	// memory; servers that share one, such as Redis, are replicas.
	Backend state.Backend
	// SealKeys seal the state that a client carries while it answers questions,
	// and the cursors of lists with redacted names. The first seals and all open, so
	// rotate by putting a new one first. Each has at least 32 random bytes. By
	// default each process makes up its own, and shares it through the Backend.
	SealKeys [][]byte

	Items  handlers.MuxOptions
	Tasks  handlers.TaskOptions
	HTTP   transport.HTTPOptions
	Limits transport.Limits

	// OnOpen and OnClose are called when this process takes up a connection and
	// when it lets go of it. With replicas, each one that serves it does both.
	OnOpen, OnClose func(pipeline.Session)
}
