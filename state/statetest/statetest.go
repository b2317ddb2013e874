// Package statetest checks that a [state.Backend] keeps its contract.
//
//	func TestBackend(t *testing.T) {
//		statetest.Run(t, func(t *testing.T) state.Backend { return connect(t) })
//	}
//
// It cannot make a backend fail, so test what yours does in an outage yourself.
package statetest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpipe/mcpipe/state"
)

const (
	long     = time.Minute
	brief    = 50 * time.Millisecond
	patience = 10 * time.Second
)

// Run runs the contract as subtests of t. Each calls connect twice, as two
// replicas would: the backends must share their state, and may be one value.
// They need not be empty, and what the tests leave expires within an hour.
func Run(t *testing.T, connect func(t *testing.T) state.Backend) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(*pair)
	}{
		{"Fields", fields}, {"Absent", absent}, {"Expiry", expiry}, {"Renewal", renewal},
		{"Unless", unless}, {"MaxFields", maxFields}, {"Delete", deletion}, {"AnyText", anyText},
		{"Large", large}, {"Atomic", atomicity}, {"Take", take}, {"Refill", refill},
		{"Order", order}, {"Topics", topics}, {"Cancel", cancellation},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(&pair{t, connect(t), connect(t), rand.Text()}) })
	}
}

// A pair is two replicas in one test, which writes through a and reads through b.
type pair struct {
	*testing.T
	a, b state.Backend
	id   string // that no other test uses
}

type set = map[string]string

func (p *pair) key(kind string) state.Key { return state.Key{Kind: kind, ID: p.id} }

func (p *pair) put(key state.Key, change state.Change, want error) {
	p.Helper()
	if err := p.a.Put(p.Context(), key, change); !errors.Is(err, want) {
		p.Fatalf("Put(%q) = %v, want %v", key, err, want)
	}
}

// holds checks a record's fields, or with nil that there is no record.
func (p *pair) holds(key state.Key, want set) state.Record {
	p.Helper()
	record, err := p.b.Get(p.Context(), key, 0)
	if want == nil && !errors.Is(err, state.ErrNotFound) || want != nil && (err != nil || !maps.Equal(record.Fields, want)) {
		p.Fatalf("Get(%q) = %.300s, %v; want %.300s", key, fmt.Sprintf("%q", record.Fields), err, fmt.Sprintf("%q", want))
	}
	return record
}

func (p *pair) lasts(key state.Key, ttl time.Duration) {
	p.Helper()
	if record, err := p.b.Get(p.Context(), key, 0); err != nil || record.TTL > ttl || record.TTL < ttl-patience {
		p.Fatalf("Get(%q) has TTL %v, %v; want nearly %v", key, record.TTL, err, ttl)
	}
}

// eventually polls, since a store does not say when time has passed for it.
func (p *pair) eventually(what string, done func() bool) {
	p.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(brief / 5) {
		if time.Now().After(deadline) {
			p.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// race makes 40 concurrent attempts through both replicas, and counts the wins.
func (p *pair) race(attempt func(b state.Backend, i int) bool) int {
	var wins atomic.Int32
	var all sync.WaitGroup
	for i := range 40 {
		all.Go(func() {
			if attempt([]state.Backend{p.a, p.b}[i%2], i) {
				wins.Add(1)
			}
		})
	}
	all.Wait()
	return int(wins.Load())
}

// awkward is text that a careless encoding confuses or gives a meaning to.
var awkward = []string{"", " ", "a", "A", "a:b", "a:", ":b", ":", "b", "{", "}", "{}", "{a}", "a}:b", "%", "%25", "%3A",
	"+", "*", "?", "a\x00", "\r\n", "\xff", "\xfe", "é", "bucket", "a:bucket"}
