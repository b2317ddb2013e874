// Package lru is a bounded cache whose entries can expire.
package lru

import (
	"container/list"
	"sync"
	"time"
)

// A Cache drops its least recently used entries to keep their total cost
// within a limit. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	mu      sync.Mutex
	limit   int
	room    int
	order   list.List // most recent first
	entries map[K]*list.Element
}

type entry[K comparable, V any] struct {
	key    K
	value  V
	cost   int
	expiry time.Time
}

// New returns a cache whose entries cost at most limit together.
func New[K comparable, V any](limit int) *Cache[K, V] {
	return &Cache[K, V]{limit: limit, room: limit, entries: map[K]*list.Element{}}
}

// Get returns the value for key, unless it is absent or has expired.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.entries[key]
	if element == nil {
		return value, false
	}
	e := element.Value.(*entry[K, V])
	if !e.expiry.IsZero() && !time.Now().Before(e.expiry) {
		c.remove(element)
		return value, false
	}
	c.order.MoveToFront(element)
	return e.value, true
}

// Put sets the value for key. The zero expiry is never. A value that costs more
// than the whole limit is not kept, and displaces no other key.
func (c *Cache[K, V]) Put(key K, value V, cost int, expiry time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(c.entries[key])
	if cost > c.limit {
		return
	}
	c.entries[key] = c.order.PushFront(&entry[K, V]{key, value, cost, expiry})
	for c.room -= cost; c.room < 0; {
		c.remove(c.order.Back())
	}
}

// Delete removes key.
func (c *Cache[K, V]) Delete(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(c.entries[key])
}

// Clear removes everything.
func (c *Cache[K, V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.order.Len() > 0 {
		c.remove(c.order.Back())
	}
}

func (c *Cache[K, V]) remove(element *list.Element) {
	if element != nil {
		e := c.order.Remove(element).(*entry[K, V])
		c.room += e.cost
		delete(c.entries, e.key)
	}
}
