package session

import (
	"context"
	"net/http"
	"time"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/quota"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

// Config is what a [Layer] needs.
type Config struct {
	// Server has the middleware chain, which must include [Admit].
	Server  *catalog.Server
	Backend state.Backend
	Limits  Limits
	// Quota is the room in the Backend, and Streams that for what stays open.
	Quota   *quota.Quota
	Streams *share.Streams

	// Start is called before each connection or HTTP request. An error refuses it.
	Start func() error
	// Listen starts announcements for the stream that req opened.
	Listen func(ctx context.Context, req *pipeline.Request, out wiring.Outlet) wiring.Listener
	// OnOpen and OnClose, if set, are called when this process takes up a
	// session and when it lets go of it.
	OnOpen, OnClose func(pipeline.Session)
}

// Limits are converted from transport.Limits, which describes them. All are positive.
type Limits struct {
	MessageBytes, MemoryBytes, Nesting, BatchSize, Running, OutboundBytes, ReplayBytes, Sessions, Subscriptions, StoredBytes, StreamBytes int

	SessionIdle, WriteTimeout, KeepAlive, ResumeWindow, AnswerTimeout, Grace time.Duration
}

// ClosingTimeout replaces WriteTimeout on a stream that is being ended, so that
// a subscriber that has stopped reading cannot hold up a shutdown.
const ClosingTimeout = 2 * time.Second

// TimeToWrite returns how long a write of size bytes may take: the timeout, and
// a second more for each 256 KiB.
func TimeToWrite(timeout time.Duration, size int) time.Duration {
	return timeout + time.Duration(size)*time.Second/(256<<10)
}

// Traits are all that the session layer knows about a kind of connection.
type Traits struct {
	// Name is shown to middleware and stored in records. It changes no behaviour,
	// except that a stored session is found only under the name that opened it.
	Name string
	// TwoWay says that one channel, such as a socket, carries messages both ways.
	// Its session lives in this process alone. Any other session is stored in the
	// backend, because its messages may arrive at any replica.
	TwoWay bool
	// Owned says that only the caller who opened a session may use it. That is
	// needed where each message names its session, so that anybody could.
	Owned bool
	// Resumable says that the session outlives its streams. It begins with
	// initialize, each call answers on a stream of its own, and a client can
	// resume a stream that broke. Any other session ends with its one stream.
	Resumable bool
	// Sessionless says that there is never a session, even in the handshake era.
	// Each message then stands alone, and its headers name its revision.
	Sessionless bool
	// OwnsProcess says that the process exists for this one client. A write may then
	// wait for ever, and the environment is the client's.
	OwnsProcess bool
}

// An Origin is where messages come from, and where the answers to them go.
type Origin struct {
	Traits  *Traits
	Context context.Context // the parent of each call's context
	Sink    Sink

	// HTTP is the request that carried the messages or opened their socket, and
	// Values guards the values of its context. Both may be nil.
	HTTP   *http.Request
	Values *RequestValues
	// Header has the headers that mirror the message, or is nil if the transport has none.
	Header http.Header

	// Session is the session of the messages, if they have one. If they should have
	// one and do not, Refusal is the error that answers them.
	Session *Session
	Refusal error

	holder share.Holder // of a two-way connection
}

// A Sink takes the output of calls. It owns the buffers that it is given.
type Sink interface {
	// Send delivers a notification or a question that belongs to a call.
	Send(ctx context.Context, message *Buffer) error
	// Finish is called once for each call. The reply is nil if none is owed, and
	// fault is the error that the call ended with, if any.
	Finish(c *Call, reply *Buffer, fault *protocol.Error)
}
