// Package announce tells subscribers that a resource, a list or a task has changed.
//
// An announcement is an event. The [Hub] sends it to the other replicas, and
// queues it for each local listener that it may concern. A listener then delivers
// it on its stream, if the request that opened the stream may see it now.
package announce

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/lru"
	"github.com/mcpipe/mcpipe/internal/replica"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/internal/workers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

const (
	eventTopic = "announcements"
	// Changes to items within changeDelay are announced together.
	changeDelay = 20 * time.Millisecond
	// resyncDelay passes before subscribers are told to read again, so that the
	// replicas' requests for that after an outage count as one.
	resyncDelay = time.Second
	// idsKept is how many events may overtake the repeat of an earlier one.
	idsKept = 4096
)

// Config is what a [Hub] needs.
type Config struct {
	Server        *catalog.Server
	Bus           state.Bus
	Streams       *share.Streams
	Subscriptions int // per connection
	QueueBytes    int // of announcements waiting for one listener
}

// Tasks is what a [Hub] needs from package tasks.
type Tasks interface {
	// Load returns a task as its owner sees it. To anyone else it is [protocol.ErrTaskNotFound].
	// It is paid for by req until free is called, which must be done even after an error.
	Load(ctx context.Context, req *pipeline.Request, id string) (task *protocol.Task, free func(), err error)
	// Check returns the error that Load would, and does not decode a result.
	Check(ctx context.Context, req *pipeline.Request, id string) error
	// Watch reads tasks now and then until ctx is done, so that one whose runner has died is found out.
	Watch(ctx context.Context, req *pipeline.Request, ids []string)
	// Changed says that the record of a task has been written, on any replica.
	Changed(id string)
	// Reconnected says that the backend may have been unreachable until now.
	Reconnected()
}

// A Hub carries the announcements of one server to its listeners and its replicas.
type Hub struct {
	// Tasks must be set before the hub is used.
	Tasks Tasks

	cfg         Config
	link        *replica.Link[Event]
	subscribers subscribers
	workers     workers.Pool
	resyncDue   atomic.Bool
	published   atomic.Uint64 // numbers the events that start here
	// seen has the ids of recent events, once a server is mounted in this one. An
	// event can then arrive both from that server's hub and from the other replicas.
	seen   atomic.Pointer[lru.Cache[string, struct{}]]
	seenMu sync.Mutex // makes one step of reading and adding an id

	mu          sync.Mutex
	outer       []*Hub           // of the servers that this one is mounted in
	changes     []catalog.Change // since they were last announced
	retry       *time.Timer      // set while other replicas may have missed something
	unsubscribe func()           // nil unless the hub has joined the replicas
}

// An Event is one announcement, as it travels between replicas. It has one of
// URI, List, Items, Task and Resync.
type Event struct {
	// ID is the same in each copy of an announcement of URI or List. It may be empty.
	ID string `json:"id,omitzero"`
	// Mounted is the name of the server whose Items these are, if that is mounted.
	// A server around it may share its backend, and has the changes from its catalog.
	Mounted string `json:"mounted,omitzero"`

	URI  string        `json:"uri,omitzero"`
	List pipeline.Kind `json:"list,omitzero"`
	// Audience, if set, limits who is told of URI or List.
	Audience *pipeline.Audience `json:"audience,omitzero"`

	Items  []catalog.Change `json:"items,omitzero"`
	Task   string           `json:"task,omitzero"`
	Resync bool             `json:"resync,omitzero"` // some event was lost
}

// NewHub returns a hub. It starts no goroutine.
func NewHub(cfg Config) *Hub {
	h := &Hub{cfg: cfg, link: replica.NewLink[Event](cfg.Bus)}
	cfg.Server.Catalog.Watch(h.noteChanges)
	return h
}

// Join starts to exchange announcements with other replicas, until [Hub.Close].
func (h *Hub) Join() {
	h.Tasks.Reconnected()
	unsubscribe := h.link.Subscribe(eventTopic, replica.Subscriber[Event]{
		Receive: func(_ string, e *Event) { h.receive(e) },
		Unreadable: func(err error) {
			h.cfg.Server.Public.Logger.Warn().Err(err).Msg("this release cannot read a replica's announcement, so subscribers read again")
			h.receive(&Event{Resync: true})
		},
		Missed: func() {
			h.Tasks.Reconnected()
			h.receive(&Event{Resync: true})
		},
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unsubscribe = unsubscribe
}

// RelayTo passes the hub's announcements on to that of a server which its own is mounted in.
func (h *Hub) RelayTo(outer *Hub) {
	outer.seen.CompareAndSwap(nil, lru.New[string, struct{}](idsKept))
	h.mu.Lock()
	defer h.mu.Unlock()
	h.outer = append(h.outer, outer)
}

// relaysOf returns the hubs that must have e too. Changes to items reach them
// through their catalogs, and tasks belong to the outermost server.
func (h *Hub) relaysOf(e *Event) []*Hub {
	if e.Items != nil || e.Task != "" {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.outer
}

// Drain waits briefly for the announcements that are queued.
func (h *Hub) Drain(ctx context.Context) {
	h.announceChanges()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, l := range h.subscribers.all() {
		l.waitUntilIdle(ctx)
	}
}

// Close stops the exchange with other replicas, and ends idle goroutines.
func (h *Hub) Close() {
	h.mu.Lock()
	unsubscribe := h.unsubscribe
	h.unsubscribe = nil
	if h.retry != nil {
		h.retry.Stop()
	}
	h.mu.Unlock()
	if unsubscribe != nil {
		unsubscribe()
	}
	h.workers.Close()
}

// Publish announces e on every replica. It never waits for a client. An error means
// that the other replicas could not be told yet; their subscribers will be told to read again.
func (h *Hub) Publish(ctx context.Context, e *Event) error {
	if e.ID == "" && e.Items == nil && e.Task == "" {
		e.ID = h.link.Name() + strconv.FormatUint(h.published.Add(1), 36)
	}
	h.enqueue(e)
	err := h.broadcast(context.WithoutCancel(ctx), e) // the change stands even if its request is cancelled
	for _, outer := range h.relaysOf(e) {
		if outerErr := outer.Publish(ctx, e); err == nil {
			err = outerErr
		}
	}
	return err
}

func (h *Hub) broadcast(ctx context.Context, e *Event) error {
	err := h.link.Publish(ctx, eventTopic, e)
	if errors.Is(err, replica.ErrTooLarge) {
		err = h.link.Publish(ctx, eventTopic, &Event{Resync: true})
	}
	if err == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.retry == nil && h.unsubscribe != nil {
		h.retry = time.AfterFunc(resyncDelay, h.askForResync)
	}
	return protocol.ErrUnavailable.Withf("the change could not be announced to all replicas").WithCause(err)
}

func (h *Hub) askForResync() {
	h.mu.Lock()
	h.retry = nil
	h.mu.Unlock()
	_ = h.broadcast(context.Background(), &Event{Resync: true}) // a failure sets the timer again
}

// receive takes an event that did not start on this replica.
func (h *Hub) receive(e *Event) {
	if e.Mounted != "" && e.Mounted != h.cfg.Server.Public.Info.Name {
		return
	}
	h.enqueue(e)
	for _, outer := range h.relaysOf(e) {
		outer.receive(e)
	}
}

// isRepeat reports whether the hub has had e before, and remembers it.
func (h *Hub) isRepeat(e *Event) bool {
	seen := h.seen.Load()
	if seen == nil || e.ID == "" {
		return false
	}
	h.seenMu.Lock()
	defer h.seenMu.Unlock()
	_, repeat := seen.Get(e.ID)
	seen.Put(e.ID, struct{}{}, 1, time.Time{})
	return repeat
}

// ListsChanged tells the listeners of this replica that every list may have changed.
func (h *Hub) ListsChanged() { h.enqueueForAll(nil, notice{lists: catalog.OfferAll}) }

// enqueue queues e for the local listeners that it may concern.
func (h *Hub) enqueue(e *Event) {
	if h.isRepeat(e) {
		return
	}
	server := h.cfg.Server
	switch {
	case e.Resync:
		server.Generations.NoteAll()
		if !h.resyncDue.Swap(true) {
			time.AfterFunc(resyncDelay, h.resync)
		}
	case e.Items != nil:
		h.enqueueForAll(nil, notice{changes: e.Items})
	case e.List != "":
		server.Generations.NoteLists()
		h.enqueueForAll(e.Audience, notice{lists: catalog.OfferOfKind(e.List)})
	case e.Task != "":
		h.Tasks.Changed(e.Task)
		h.subscribers.notifyTask(e.Task)
	default:
		keys := server.Catalog.KeysOf(e.URI)
		server.Generations.NoteResource(keys)
		h.subscribers.notifyResource(e.URI, keys, e.Audience)
	}
}

func (h *Hub) enqueueForAll(audience *pipeline.Audience, n notice) {
	for _, l := range h.subscribers.all() {
		l.enqueueFor(audience, n)
	}
}

// Log queues a log message for the local listeners of the handshake era that want it.
func (h *Hub) Log(audience pipeline.Audience, message protocol.LogParams) {
	params, err := encode.Marshal(message)
	if err == nil {
		h.enqueueLog(audience, message.Level, notice{log: params, from: h.cfg.Server})
	}
}

func (h *Hub) enqueueLog(audience pipeline.Audience, level protocol.LogLevel, n notice) {
	for _, l := range h.subscribers.all() {
		if !l.meta.ID.IsZero() {
			continue
		}
		if session := l.req.Session(); session != nil && session.LogLevel().Admits(level) {
			l.enqueueFor(&audience, n)
		}
	}
	for _, outer := range h.relaysOf(&Event{}) {
		outer.enqueueLog(audience, level, n)
	}
}

func (h *Hub) resync() {
	h.resyncDue.Store(false)
	for _, l := range h.subscribers.all() {
		l.Resync()
	}
}

// noteChanges gathers the changes of a moment into one announcement.
func (h *Hub) noteChanges(changes []catalog.Change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unsubscribe == nil { // the server has not started, so nobody has listed anything
		return
	}
	if h.changes == nil {
		time.AfterFunc(changeDelay, h.announceChanges)
	}
	h.changes = append(h.changes, changes...)
}

func (h *Hub) announceChanges() {
	h.mu.Lock()
	e := &Event{Items: h.changes}
	if len(h.outer) > 0 {
		e.Mounted = h.cfg.Server.Public.Info.Name
	}
	h.changes = nil
	h.mu.Unlock()
	if e.Items != nil {
		_ = h.Publish(context.Background(), e) // a failure is made up for by a resync
	}
}
