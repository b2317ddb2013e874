package wiring

import "context"

// Memory is a request's part of its server's budget. The session layer provides it.
type Memory interface {
	// Reserve gets room for bytes that are about to be allocated, and may wait for
	// it. The room is kept until Free, or until the request and its work have ended.
	Reserve(ctx context.Context, bytes int) error
	// Keep is Reserve for bytes that have been allocated already. It never waits.
	Keep(bytes int) error
	Free(bytes int)
	// IsSpare reports whether the budget would be nearly idle even with that many bytes more.
	IsSpare(bytes int) bool
	// Idle says that the handler has begun to wait for its client, so it no longer slows the start of others.
	Idle()
	// OnGiveWay has cancel called if the request's memory is needed for others. It
	// is for work that does not end with the request's own context.
	OnGiveWay(cancel context.CancelCauseFunc)
}
