// Package quota bounds what one process keeps in its backend on behalf of clients.
//
// It counts what is written through it, so it works the same on every
// [state.Store]. Past the limit, or when the store itself is full, the records
// that the largest holder has used least recently are deleted.
package quota

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/state"
)

const (
	recordOverhead = 768
	fieldOverhead  = 64
	// A holder with no more than this keeps its records when the store is full,
	// because then something else has filled it.
	modestBytes = 1 << 20
)

var seed = maphash.MakeSeed()

// A Quota is the room that the sections of one store share.
type Quota struct {
	store state.Store
	pool  share.Pool[*group]

	shedMu sync.Mutex // is held while room is made in a full store
	shedAt time.Time
}

// New returns a quota of limit bytes in store.
func New(store state.Store, limit int) *Quota {
	return &Quota{store: store, pool: share.Pool[*group]{Limit: limit, Recycle: true}}
}

// A Section is a [state.Store] whose records count toward a [Quota]. Records with
// the same ID belong to the [share.From] of their first write, and give way together.
// Each section counts as a holder of its own, so a caller's large task results
// displace each other and not its sessions.
type Section struct {
	quota  *Quota
	salt   share.Holder
	ttl    time.Duration
	onDrop func(ctx context.Context, id string)

	mu     sync.Mutex
	groups map[string]*group
}

// A group is what has been written under one ID. The lock of its section guards it.
type group struct {
	section  *Section
	id       string
	entry    *share.Entry[*group]
	records  []record
	deadline time.Time
	timer    *time.Timer // nil until something has been written
	writers  int         // the writes that are under way
	dropped  bool
}

type record struct {
	kind   string
	bytes  int
	fields []field // sorted by name; most records have so few that a map would be twice their size
}

type field struct {
	name uint64 // its hash
	size int
}

// Section returns a new section, whose records live for ttl at most unless they are
// renewed. If onDrop is not nil, it is called on a goroutine of its own when the
// records of an ID have been deleted to make room.
func (q *Quota) Section(name string, ttl time.Duration, onDrop func(ctx context.Context, id string)) *Section {
	return &Section{quota: q, salt: share.Named(name), ttl: ttl, onDrop: onDrop, groups: map[string]*group{}}
}

// Get implements [state.Store].
func (s *Section) Get(ctx context.Context, key state.Key, renew time.Duration, also ...state.Key) (state.Record, error) {
	found, err := s.quota.store.Get(ctx, key, renew, also...)
	if err != nil {
		return found, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.groups[key.ID]; g != nil {
		s.quota.pool.Touch(g.entry)
		g.lastAtLeast(renew)
	}
	return found, nil
}

// Put implements [state.Store]. It returns [wiring.ErrStoreFull]
// if the holder has the most, and nothing else to give up.
func (s *Section) Put(ctx context.Context, key state.Key, change state.Change) error {
	g, evicted, ok := s.reserve(share.From(ctx), key, change)
	drop(ctx, evicted)
	err := wiring.ErrStoreFull
	if ok {
		err = s.quota.Put(ctx, key, change)
	}
	// After any other error, the change may have been made.
	refused := errors.Is(err, state.ErrNotFound) || errors.Is(err, state.ErrConflict) ||
		errors.Is(err, state.ErrFull) || errors.Is(err, wiring.ErrStoreFull)
	drop(ctx, s.settle(g, key.Kind, change, !refused))
	return err
}

// reserve makes room for a change, and reports whether it could.
func (s *Section) reserve(h share.Holder, key state.Key, change state.Change) (g *group, evicted []*group, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g = s.groups[key.ID]
	if g == nil {
		g = &group{section: s, id: key.ID}
		g.entry = s.quota.pool.Add(h^s.salt, g)
		s.groups[key.ID] = g
	}
	g.writers++
	r := g.record(key.Kind)
	bytes := g.bytes()
	for name, value := range change.Set {
		bytes += fieldSize(name, value)
		if i, known := r.find(maphash.String(seed, name)); known {
			bytes -= r.fields[i].size
		}
	}
	evicted, ok = s.quota.pool.Resize(g.entry, bytes)
	return g, evicted, ok
}

// settle replaces what reserve has estimated with what the store now has.
func (s *Section) settle(g *group, kind string, change state.Change, applied bool) (evicted []*group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g.writers--
	if g.dropped && applied && change.TTL > 0 {
		return []*group{g} // It gave way during this write, which may have made its record again.
	}
	if s.groups[g.id] != g {
		return nil
	}
	if applied {
		g.record(kind).apply(change)
		g.lastAtLeast(change.TTL)
		if g.timer == nil { // Another replica has made the record.
			g.lastAtLeast(s.ttl)
		}
	}
	if g.timer == nil && g.writers == 0 {
		g.forget()
		return nil
	}
	evicted, _ = s.quota.pool.Resize(g.entry, g.bytes()) // The room was reserved.
	return evicted
}

// Delete implements [state.Store].
func (s *Section) Delete(ctx context.Context, key state.Key) (bool, error) {
	found, err := s.quota.store.Delete(ctx, key)
	if err != nil {
		return found, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.groups[key.ID]; g != nil {
		g.records = slices.DeleteFunc(g.records, func(r record) bool { return r.kind == key.Kind })
		s.quota.pool.Resize(g.entry, g.bytes())
		if len(g.records) == 0 {
			g.forget()
		}
	}
	return found, nil
}

// Take implements [state.Store].
func (s *Section) Take(ctx context.Context, key state.Key, interval time.Duration, burst int) (time.Duration, error) {
	return s.quota.store.Take(ctx, key, interval, burst)
}

// Forget stops counting the records of an ID, which another replica has deleted.
func (s *Section) Forget(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.groups[id]; g != nil {
		g.forget()
	}
}

func fieldSize(name, value string) int { return fieldOverhead + len(name) + len(value) }

// find returns the place of the field whose name has that hash, or where it belongs.
func (r *record) find(name uint64) (i int, known bool) {
	return slices.BinarySearchFunc(r.fields, name, func(f field, name uint64) int { return cmp.Compare(f.name, name) })
}

func (r *record) apply(change state.Change) {
	r.fields = slices.Grow(r.fields, len(change.Set))
	for name, value := range change.Set {
		set := field{name: maphash.String(seed, name), size: fieldSize(name, value)}
		i, known := r.find(set.name)
		if !known {
			r.fields = slices.Insert(r.fields, i, field{})
		}
		r.bytes += set.size - r.fields[i].size
		r.fields[i] = set
	}
	for _, name := range change.Delete {
		if i, known := r.find(maphash.String(seed, name)); known {
			r.bytes -= r.fields[i].size
			r.fields = slices.Delete(r.fields, i, i+1)
		}
	}
}

// record returns the group's record of that kind, and adds it if need be.
func (g *group) record(kind string) *record {
	i := slices.IndexFunc(g.records, func(r record) bool { return r.kind == kind })
	if i < 0 {
		i = len(g.records)
		g.records = append(g.records, record{kind: kind, bytes: recordOverhead})
	}
	return &g.records[i]
}

func (g *group) bytes() (total int) {
	for _, r := range g.records {
		total += r.bytes
	}
	return total
}

// lastAtLeast keeps the group counted for ttl from now, if ttl is positive.
func (g *group) lastAtLeast(ttl time.Duration) {
	if ttl <= 0 {
		return
	}
	if deadline := time.Now().Add(ttl); deadline.After(g.deadline) {
		g.deadline = deadline
	}
	if g.timer == nil {
		g.timer = time.AfterFunc(ttl, g.expire)
	}
}

func (g *group) expire() {
	g.section.mu.Lock()
	defer g.section.mu.Unlock()
	if left := time.Until(g.deadline); left > 0 && g.section.groups[g.id] == g {
		g.timer.Reset(left)
	} else {
		g.forget()
	}
}

func (g *group) forget() {
	s := g.section
	if s.groups[g.id] == g {
		delete(s.groups, g.id)
	}
	if g.timer != nil {
		g.timer.Stop()
	}
	s.quota.pool.Remove(g.entry)
}

// drop deletes the records of groups that have given way, even if ctx is done.
func drop(ctx context.Context, groups []*group) {
	for _, g := range groups {
		ctx, s := context.WithoutCancel(ctx), g.section
		s.mu.Lock()
		records := slices.Clone(g.records)
		g.dropped = true
		g.forget()
		s.mu.Unlock()
		for _, r := range records {
			_, _ = s.quota.store.Delete(ctx, state.Key{Kind: r.kind, ID: g.id}) // If this fails, the record expires.
		}
		if s.onDrop != nil {
			go s.onDrop(ctx, g.id)
		}
	}
}
