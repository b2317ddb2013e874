package wiring

import (
	"context"

	"github.com/mcpipe/mcpipe/protocol"
)

// An Outlet is the stream on which a [Listener] delivers.
type Outlet interface {
	// Notify sends a notification, waiting while the client is slow. inBatch says
	// that it is one of several, which may share a write.
	Notify(ctx context.Context, method string, params any, inBatch bool) error
	// AwaitWritten returns when what has been sent so far is written, or cannot be, or ctx is done.
	AwaitWritten(ctx context.Context)
	// Drop closes the stream of a client that has fallen too far behind, or lost access.
	Drop(reason error)
}

// ErrSlowConsumer is why a client that does not keep up is closed.
var ErrSlowConsumer = protocol.ErrTransport.Withf("the client does not read fast enough")

// A Listener delivers announcements to one session of the handshake era. The
// session layer holds one while the session has a stream to deliver them on.
type Listener interface {
	// SetSubscribed starts or stops updates for a URI.
	SetSubscribed(uri string, subscribed bool)
	// Resync tells the client to read everything again, after a possible gap.
	Resync()
	// Close ends delivery, and reports whether everything announced so far had
	// been given to the [Outlet].
	Close() (complete bool)
}

// A Subscriber is a session as the holder of the resource subscriptions of the
// handshake era. Every pipeline.Session is one.
type Subscriber interface {
	// SetSubscribed adds or removes a subscription.
	SetSubscribed(ctx context.Context, uri string, subscribed bool) error
	// Subscriptions returns the subscribed URIs, sorted.
	Subscriptions(ctx context.Context) ([]string, error)
	// AwaitWritten is that of [Outlet], for the session's stream if this replica has it.
	AwaitWritten(ctx context.Context)
}
