package announce

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/pipeline"
)

// A subject is a resource or a task, as a client has spelt it. One of its fields is set.
type subject struct{ uri, task string }

// size is about the memory that following s takes: its text in several forms, the
// maps that it is filed in, and as much again for the garbage collector.
func (s subject) size() int { return 2 * (1024 + 3*len(s.uri) + len(s.task)) }

// A topic is what subjects are filed under. It is a task, or one of the keys of a resource.
type topic struct{ plainURI, boundURI, path, task string }

// subscribers says which listeners follow what. The zero value is ready. Its
// lock is taken before that of a listener.
type subscribers struct {
	mu        sync.RWMutex
	listeners map[*listener]map[subject]catalog.ResourceKeys
	topics    map[topic]*subscriptionSet
	// held counts the subjects of each connection's subscriptions/listen requests.
	held map[string]int
}

func topicsOf(s subject, keys catalog.ResourceKeys) []topic {
	switch {
	case s.task != "":
		return []topic{{task: s.task}}
	case keys.Bound != "":
		return []topic{{plainURI: keys.Plain}, {boundURI: keys.Bound}}
	case keys.Path != "":
		return []topic{{plainURI: keys.Plain}, {path: keys.Path}}
	}
	return []topic{{plainURI: keys.Plain}}
}

func (s *subscribers) add(l *listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listeners == nil {
		s.listeners = map[*listener]map[subject]catalog.ResourceKeys{}
		s.topics = map[topic]*subscriptionSet{}
	}
	s.listeners[l] = nil
}

// countStream counts the stream of a listener that has one of its own.
func (s *subscribers) countStream(l *listener) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return l.resize(share.StreamCost + len(l.req.Params().Raw))
}

// resize changes the room of l by that many bytes. Its caller holds the lock of the subscribers.
func (l *listener) resize(change int) error {
	if l.room == nil { // Most sessions never subscribe.
		l.room = new(l.hub.cfg.Streams.Open(share.Of(l.req), l.drop))
	}
	err := l.room.Resize(l.roomBytes + change)
	if err == nil {
		l.roomBytes += change
	}
	return err
}

func (s *subscribers) remove(l *listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for followed := range s.listeners[l] {
		s.unfile(l, followed)
	}
	delete(s.listeners, l)
	if l.room != nil {
		l.room.Close()
	}
}

func (s *subscribers) all() []*listener {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Keys(s.listeners))
}

func (s *subscribers) subjectsOf(l *listener) []subject {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Keys(s.listeners[l]))
}

// follow subscribes l, unless it has been removed. keys are zero for a task.
// It returns [share.ErrNoStreams] if there is no room.
func (s *subscribers) follow(l *listener, followed subject, keys catalog.ResourceKeys) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	subjects, open := s.listeners[l]
	if !open {
		return nil
	}
	s.unfile(l, followed)
	if err := l.resize(followed.size()); err != nil {
		return err
	}
	if subjects == nil {
		subjects = map[subject]catalog.ResourceKeys{}
		s.listeners[l] = subjects
	}
	subjects[followed] = keys
	for _, t := range topicsOf(followed, keys) {
		if s.topics[t] == nil {
			s.topics[t] = &subscriptionSet{places: map[subscription]int{}}
		}
		s.topics[t].add(subscription{l, followed})
	}
	return nil
}

func (s *subscribers) unfollow(l *listener, followed subject) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unfile(l, followed)
}

// unfile is unfollow for a caller that holds the lock.
func (s *subscribers) unfile(l *listener, followed subject) {
	keys, known := s.listeners[l][followed]
	if !known {
		return
	}
	delete(s.listeners[l], followed)
	_ = l.resize(-followed.size()) // This fails only if l has given way already.
	for _, t := range topicsOf(followed, keys) {
		s.topics[t].remove(subscription{l, followed})
		if len(s.topics[t].all()) == 0 {
			delete(s.topics, t)
		}
	}
}

func (s *subscribers) notifyTask(id string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, sub := range s.topics[topic{task: id}].all() {
		sub.listener.enqueue(notice{subject: sub.subject})
	}
}

// notifyResource queues one notice for each subscription that has one of the keys of uri.
func (s *subscribers) notifyResource(uri string, keys catalog.ResourceKeys, audience *pipeline.Audience) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	byPlain := s.topics[topic{plainURI: keys.Plain}]
	for _, sub := range byPlain.all() {
		sub.listener.enqueueFor(audience, notice{subject: sub.subject})
	}
	for _, sub := range s.topics[topic{boundURI: keys.Bound}].all() {
		if !byPlain.has(sub) {
			sub.listener.enqueueFor(audience, notice{subject: sub.subject})
		}
	}
	for _, sub := range s.topics[topic{path: keys.Path}].all() {
		if !byPlain.has(sub) && queriesAgree(uri, sub.subject.uri) {
			sub.listener.enqueueFor(audience, notice{subject: sub.subject, announced: uri})
		}
	}
}

// queriesAgree reports whether two URIs give the same values to each name that is in the queries of both.
func queriesAgree(a, b string) bool {
	ours, theirs := queryOf(a), queryOf(b)
	for name, values := range ours {
		if theirs.Has(name) && !slices.Equal(values, theirs[name]) {
			return false
		}
	}
	return true
}

func queryOf(uri string) url.Values {
	_, query, _ := strings.Cut(uri, "?")
	values, _ := url.ParseQuery(query) // a malformed member is left out
	return values
}

// addHeld changes how many subjects a connection's subscriptions/listen requests
// hold together, and returns that. A stateless HTTP request is its own connection.
func (s *subscribers) addHeld(connectionID string, change int) int {
	if connectionID == "" {
		return change
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		s.held = map[string]int{}
	}
	s.held[connectionID] += change
	total := s.held[connectionID]
	if total == 0 {
		delete(s.held, connectionID)
	}
	return total
}
