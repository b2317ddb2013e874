package pipeline

import (
	"context"

	"github.com/rs/zerolog"
)

// Logger returns the server's logger, with the fields of ctx's request on
// every line. Nothing written to it reaches the client.
func Logger(ctx context.Context) *zerolog.Logger {
	r := FromContext(ctx)
	return new(r.Server.Logger.Hook(zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) { r.Describe(e) })))
}

// LogMetadata makes the metadata under key part of the request's log lines.
func (r *Request) LogMetadata(key string) { r.more().logged.Set(key, "") }

// Describe adds the fields that identify the request to e, and returns e.
func (r *Request) Describe(e *zerolog.Event) *zerolog.Event {
	if !e.Enabled() {
		return e
	}
	field(e, "method", r.Method)
	field(e, "name", r.params.Name)
	field(e, "id", r.ID.String())
	field(e, "transport", r.Transport)
	// The whole id would let a reader of the log into an anonymous session.
	field(e, "connection", r.ConnectionID[max(len(r.ConnectionID)-8, 0):])
	if c := r.Caller(); c != nil {
		field(e, "subject", c.Subject)
		field(e, "tenant", c.Tenant)
	}
	if x := r.extra.Load(); x != nil {
		for key := range x.logged.All() {
			field(e, key, x.metadata.Get(key))
		}
	}
	return e
}

func field(e *zerolog.Event, key, value string) {
	const longest = 256
	if value != "" {
		e.Str(key, value[:min(len(value), longest)])
	}
}
