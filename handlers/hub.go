package handlers

import (
	"context"
	"hash/crc32"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe/internal/workers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

const (
	eventFormat = 1
	eventTopic  = "announcements"
	coalesce    = 20 * time.Millisecond
	retryEvery  = time.Second
)

// HubConfig is what a [Hub] needs. mcpipe.New fills it in.
type HubConfig struct {
	Mux           *Mux // whose changes to announce
	Backend       state.Backend
	Logger        *zerolog.Logger
	Subscriptions int // per connection
	QueueBytes    int // of announcements waiting for one listener
	Tasks         TaskOptions
}

// A Hub serves what outlasts a request: subscriptions, announcements and tasks.
type Hub struct {
	cfg     HubConfig
	id      string
	workers workers.Pool
	tasks   tasks

	resyncDue atomic.Bool
	changes   [256]atomic.Uint64 // announcements, by a hash of their URI

	mu         sync.RWMutex
	listeners  map[*listener]struct{}
	topics     map[topic]map[subscription]struct{}
	perSession map[string]int // subscriptions by subscriptions/listen

	changeMu    sync.Mutex
	changed     []*pipeline.Item // since the last announcement
	retry       *time.Timer      // set while other replicas may have missed something
	unsubscribe func()           // nil unless joined
}

// A topic is a resource or a task that can be followed.
type topic struct {
	task bool
	name string
}

type subscription struct {
	listener *listener
	name     string // as the client spelt it
}

// An event is an announcement, as it travels between replicas.
type event struct {
	Format int    `json:"v"`
	From   string `json:"from"`

	URI      string             `json:"uri,omitzero"`
	Audience *pipeline.Audience `json:"audience,omitzero"`
	Items    []*pipeline.Item   `json:"items,omitzero"` // added or removed
	Task     string             `json:"task,omitzero"`
	Resync   bool               `json:"resync,omitzero"` // some event was lost
}

// NewHub returns a hub. It starts no goroutine.
func NewHub(cfg HubConfig) *Hub {
	h := &Hub{cfg: cfg, id: pipeline.NewID(), listeners: map[*listener]struct{}{},
		topics: map[topic]map[subscription]struct{}{}, perSession: map[string]int{}}
	h.tasks = tasks{hub: h, options: cfg.Tasks.withDefaults(), running: map[string]*taskRun{}}
	cfg.Mux.mu.Lock()
	defer cfg.Mux.mu.Unlock()
	cfg.Mux.changed = h.noteChange
	return h
}

// Join starts to exchange announcements with other replicas, until [Hub.Close].
func (h *Hub) Join() {
	h.tasks.excuse() // the backend may have been down until just now
	unsubscribe := h.cfg.Backend.Subscribe(eventTopic, h.hear, func() {
		h.tasks.excuse()
		h.deliver(&event{Resync: true})
	})
	h.changeMu.Lock()
	defer h.changeMu.Unlock()
	h.unsubscribe = unsubscribe
}

// Drain waits for running tasks, and briefly for queued announcements. If ctx
// ends first, the tasks are cancelled and recorded as failed.
func (h *Hub) Drain(ctx context.Context) error {
	err := h.tasks.drain(ctx)
	h.announceChanges()
	patience, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, l := range h.all() {
		l.await(patience)
	}
	return err
}

// Close stops the exchange with other replicas, and ends idle goroutines.
func (h *Hub) Close() {
	h.changeMu.Lock()
	unsubscribe := h.unsubscribe
	if h.unsubscribe = nil; h.retry != nil {
		h.retry.Stop()
	}
	h.changeMu.Unlock()
	if unsubscribe != nil {
		unsubscribe()
	}
	h.workers.Close()
}

// Announce tells the subscribers of a URI that it has changed: those in audience,
// or with nil all. It never waits for a client. An error means that the other
// replicas could not be told yet; their subscribers will be told to read again.
func (h *Hub) Announce(ctx context.Context, uri string, audience *pipeline.Audience) error {
	return h.publish(ctx, &event{URI: uri, Audience: audience})
}

func (h *Hub) publish(ctx context.Context, e *event) error {
	h.deliver(e)
	return h.broadcast(context.WithoutCancel(ctx), *e) // the change stands even if its request is cancelled
}

func (h *Hub) broadcast(ctx context.Context, e event) error {
	e.Format, e.From = eventFormat, h.id
	data, err := json.Marshal(e, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		err = h.cfg.Backend.Publish(ctx, eventTopic, data)
	}
	if err == nil {
		return nil
	}
	h.changeMu.Lock()
	defer h.changeMu.Unlock()
	if h.retry == nil && h.unsubscribe != nil {
		h.retry = time.AfterFunc(retryEvery, func() {
			h.changeMu.Lock()
			h.retry = nil
			h.changeMu.Unlock()
			_ = h.broadcast(context.Background(), event{Resync: true}) // a failure comes back here
		})
	}
	return protocol.ErrUnavailable.Withf("the change could not be announced to all replicas").WithCause(err)
}

func (h *Hub) hear(data []byte) {
	e := new(event)
	if err := json.Unmarshal(data, e); err != nil || e.Format != eventFormat {
		h.cfg.Logger.Warn().Err(err).Int("format", e.Format).Msg("this release cannot read a replica's announcement, so subscribers read again")
		e = &event{Resync: true}
	}
	if e.From != h.id {
		h.deliver(e)
	}
}

// deliver queues e for the local listeners that it may concern.
func (h *Hub) deliver(e *event) {
	switch {
	case e.Resync:
		for i := range h.changes {
			h.changes[i].Add(1)
		}
		if !h.resyncDue.Swap(true) { // after an outage every replica asks for one
			time.AfterFunc(retryEvery, func() {
				h.resyncDue.Store(false)
				for _, l := range h.all() {
					l.Resync()
				}
			})
		}
	case e.Items != nil:
		for _, l := range h.all() {
			l.enqueue(notice{items: e.Items})
		}
	case e.Task != "":
		h.tasks.nudge(e.Task)
		h.deliverTopic(topic{true, e.Task}, nil)
	default:
		h.changesOf(e.URI).Add(1)
		h.deliverTopic(topic{name: plainURI(e.URI)}, e.Audience)
	}
}

// Changes serves as [pipeline.Server.Changes].
func (h *Hub) Changes(uri string) uint64 { return h.changesOf(uri).Load() }

func (h *Hub) changesOf(uri string) *atomic.Uint64 {
	return &h.changes[uint8(crc32.ChecksumIEEE([]byte(plainURI(uri))))]
}

func (h *Hub) deliverTopic(t topic, audience *pipeline.Audience) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for s := range h.topics[t] {
		if audience == nil || audience.Includes(s.listener.req.Caller()) {
			s.listener.enqueue(notice{topic: topic{t.task, s.name}})
		}
	}
}

func (h *Hub) all() []*listener {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.Collect(maps.Keys(h.listeners))
}

// noteChange gathers the changes of a moment into one announcement.
func (h *Hub) noteChange(entries []*entry) {
	h.changeMu.Lock()
	defer h.changeMu.Unlock()
	if h.unsubscribe == nil { // nobody has listed anything yet
		return
	}
	if h.changed == nil {
		time.AfterFunc(coalesce, h.announceChanges)
	}
	for _, e := range entries {
		h.changed = append(h.changed, &e.item)
	}
}

func (h *Hub) announceChanges() {
	h.changeMu.Lock()
	items := h.changed
	h.changed = nil
	h.changeMu.Unlock()
	if items != nil {
		_ = h.publish(context.Background(), &event{Items: items}) // it is retried as a resync
	}
}
