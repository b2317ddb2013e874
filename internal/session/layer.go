package session

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe/internal/budget"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/internal/workers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Layer is the session layer of one server. It assembles the parts of this
// package and runs their lifecycle. It is safe for concurrent use.
type Layer struct {
	config     Config
	limits     Limits
	serverInfo jsontext.Value
	workers    workers.Pool

	budget   *budget.Budget
	forecast budget.Forecast
	pacer    budget.Pacer

	table    table
	records  records
	replicas replicas

	sessionlessCalls callList
	unwatched        unwatchedSessions
	replays          share.Pool[*Replay] // by the bytes of their events

	draining atomic.Bool
	running  counter // of calls that end by themselves
	lasting  counter // of sessions and subscriptions/listen calls, which last until they are ended

	closing      context.Context
	beginClosing context.CancelFunc
}

// New returns a session layer. It starts no goroutine.
func New(config Config) *Layer {
	l := &Layer{config: config, limits: config.Limits}
	l.budget = budget.New(l.limits.MemoryBytes)
	l.serverInfo, _ = json.Marshal(config.Server.Public.Info, jsontext.AllowInvalidUTF8(true))
	l.closing, l.beginClosing = context.WithCancel(context.Background())
	l.table = table{layer: l, sessions: map[string]*Session{}}
	l.table.bytes = share.Pool[*Session]{Limit: l.limits.StoredBytes / 2, Recycle: true}
	l.replays = share.Pool[*Replay]{Limit: maxReplayBytes, Recycle: true}
	store := config.Quota.Section("sessions", l.limits.SessionIdle, l.endDropped)
	l.records = records{store: store, ttl: l.limits.SessionIdle, maxSubscriptions: l.limits.Subscriptions}
	l.replicas.init(l)
	return l
}

// Limits returns the layer's limits, which are read-only.
func (l *Layer) Limits() *Limits { return &l.limits }

// Logger returns the server's own log.
func (l *Layer) Logger() *zerolog.Logger { return l.config.Server.Public.Logger }

// Workers returns the goroutines that run calls and writes.
func (l *Layer) Workers() *workers.Pool { return &l.workers }

// Closing returns a context that is done once streams and sockets should end.
func (l *Layer) Closing() context.Context { return l.closing }

// Draining reports whether the layer refuses new work.
func (l *Layer) Draining() bool { return l.draining.Load() }

// Start starts the server if need be. If that fails, it returns the error for the client.
func (l *Layer) Start() *protocol.Error {
	err := l.config.Start()
	if err == nil {
		return nil
	}
	if errors.Is(err, protocol.ErrShuttingDown) {
		return protocol.ErrShuttingDown
	}
	return protocol.ErrUnavailable.Withf("the server failed to start").WithCause(err)
}

// Join subscribes to the messages of other replicas, until [Layer.Close].
func (l *Layer) Join() { l.replicas.exchange.Join(topicAll) }

// Sessions returns the sessions that this process holds, ordered by id.
func (l *Layer) Sessions() []pipeline.Session {
	var sessions []pipeline.Session
	for _, s := range l.table.all() {
		sessions = append(sessions, s)
	}
	slices.SortFunc(sessions, func(a, b pipeline.Session) int { return strings.Compare(a.ID(), b.ID()) })
	return sessions
}

// Notify queues a notification for one connection, on whichever replica has its
// stream. It returns [protocol.ErrSessionNotFound] for an unknown id, and
// [pipeline.ErrNoListener] if the client has no stream open.
func (l *Layer) Notify(ctx context.Context, connectionID, method string, params any) error {
	message, err := jsonrpc.AppendRequest(nil, protocol.ID{}, method, params)
	if err != nil {
		return err
	}
	return l.replicas.askConnection(ctx, &command{Op: opPush, Session: connectionID, Message: message, Unsolicited: true})
}

// Disconnect ends one connection, on whichever replica it is, and cancels its calls.
func (l *Layer) Disconnect(ctx context.Context, connectionID string) error {
	if s := l.table.get(connectionID); s != nil && !s.stored() {
		s.Close(ErrDisconnected)
		return nil
	}
	found, err := l.endStored(ctx, connectionID)
	if found || err != nil {
		return err
	}
	return l.replicas.askConnection(ctx, &command{Op: opClose, Session: connectionID})
}

// ErrDisconnected is why a session closes when either side has ended it on purpose.
var ErrDisconnected = protocol.ErrTransport.Withf("the session was closed")

// endStored deletes the record of a session, and closes the session on every replica.
func (l *Layer) endStored(ctx context.Context, id string) (found bool, err error) {
	found, err = l.records.delete(ctx, id)
	if found {
		// A replica that misses this finds the record gone when it next reads it.
		_ = l.replicas.broadcast(ctx, &command{Op: opClose, Session: id})
	}
	return found, err
}

// Drain refuses new work from now on, and waits for the running calls to
// answer, also those on other replicas whose reply must pass through this one.
// If ctx ends first, it cancels the calls that run here.
func (l *Layer) Drain(ctx context.Context) error {
	l.draining.Store(true)
	err := l.running.wait(ctx)
	if err != nil {
		l.sessionlessCalls.cancel(everyCall, protocol.ErrShuttingDown)
		for _, s := range l.table.all() {
			s.calls.cancel(everyCall, protocol.ErrShuttingDown)
		}
	}
	for _, s := range l.table.all() {
		_ = s.debts.wait(ctx)
	}
	return err
}

// Close follows [Layer.Drain]. It ends every stream and socket cleanly, within a
// few seconds. Stored sessions stay in the backend, for other replicas.
func (l *Layer) Close() error {
	// Calls that Drain has cancelled get a moment to send their error.
	stuckCalls := l.running.waitFor(ClosingTimeout)
	l.beginClosing()
	for _, s := range l.table.all() {
		s.drain(protocol.ErrShuttingDown)
		if stuckCalls != nil {
			go s.Close(protocol.ErrShuttingDown)
		}
	}
	stuckStreams := l.lasting.waitFor(TimeToWrite(2*ClosingTimeout, l.limits.OutboundBytes))
	l.table.stopSweeping()
	l.replicas.leave(stuckCalls == nil)
	l.workers.Close()
	return errors.Join(stuckCalls, stuckStreams)
}

// callHook calls OnOpen or OnClose, and logs a panic in it.
func (l *Layer) callHook(hook func(pipeline.Session), s *Session) {
	if hook == nil {
		return
	}
	err := catchPanic(func() error {
		hook(s)
		return nil
	})
	if err != nil {
		l.Logger().Error().Err(err).Msg("a connection callback failed")
	}
}

// catchPanic runs an application's code where no middleware can recover for it.
func catchPanic(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = wiring.PanicError(cause)
		}
	}()
	return f()
}
