package statetest

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/mcpipe/mcpipe/state"
)

func fields(p *pair) {
	key := p.key("k")
	p.put(key, state.Change{Set: set{"a": "1", "b": "2", "empty": ""}, TTL: long}, nil)
	before := p.holds(key, set{"a": "1", "b": "2", "empty": ""})
	change := state.Change{Set: set{"a": "3", "c": "4"}, Delete: []string{"b", "unknown"}}
	p.put(key, change, nil)
	change.Set["c"] = "changed by the caller afterwards"
	p.holds(key, set{"a": "3", "c": "4", "empty": ""})
	p.lasts(key, long)
	if before.Fields["a"] != "1" {
		p.Error("Put changed a record that Get had returned")
	}
	p.put(key, state.Change{Delete: []string{"a", "c", "empty"}, TTL: long}, nil)
	p.holds(key, nil)
}

func absent(p *pair) {
	key := p.key("k")
	p.holds(key, nil)
	p.put(key, state.Change{Set: set{"a": "1"}}, state.ErrNotFound)
	p.put(key, state.Change{Set: set{"a": "1"}, TTL: -time.Second}, state.ErrNotFound)
	p.put(key, state.Change{TTL: long}, nil)
	if _, err := p.a.Get(p.Context(), key, long); !errors.Is(err, state.ErrNotFound) {
		p.Errorf("Get with renewal = %v, want ErrNotFound", err)
	}
	p.holds(key, nil)
}

func expiry(p *pair) {
	for _, ttl := range []time.Duration{time.Nanosecond, brief} {
		key := p.key(ttl.String())
		p.put(key, state.Change{Set: set{"old": "1"}, TTL: long}, nil)
		p.put(key, state.Change{TTL: ttl}, nil)
		p.eventually("the record to expire", func() bool {
			_, err := p.b.Get(p.Context(), key, 0)
			return errors.Is(err, state.ErrNotFound)
		})
		p.put(key, state.Change{Set: set{"new": "1"}, TTL: long, Unless: "old"}, nil)
		p.holds(key, set{"new": "1"})
	}
}

func renewal(p *pair) {
	key, also, missing, bystander := p.key("k"), p.key("also"), p.key("missing"), p.key("bystander")
	for _, k := range []state.Key{key, also, bystander} {
		p.put(k, state.Change{Set: set{"a": "1"}, TTL: long}, nil)
	}
	for _, ttl := range []time.Duration{time.Hour, long / 2} {
		if record, err := p.a.Get(p.Context(), key, ttl, missing, also); err != nil || record.TTL > ttl || record.TTL < ttl-patience {
			p.Fatalf("Get renewing to %v has TTL %v, %v", ttl, record.TTL, err)
		}
		p.lasts(key, ttl)
		p.lasts(also, ttl)
	}
	p.holds(missing, nil)
	if _, err := p.a.Get(p.Context(), missing, time.Hour, bystander); !errors.Is(err, state.ErrNotFound) {
		p.Errorf("Get of a missing record = %v, want ErrNotFound", err)
	}
	p.lasts(bystander, long)
}

func unless(p *pair) {
	key := p.key("k")
	p.put(key, state.Change{Set: set{"a": "", "": "nameless"}, TTL: long, Unless: "a"}, nil)
	p.put(key, state.Change{Set: set{"b": "1"}, Delete: []string{"a"}, TTL: time.Hour, Unless: "a"}, state.ErrConflict)
	p.put(key, state.Change{Set: set{"c": "1"}}, nil)
	p.holds(key, set{"a": "", "": "nameless", "c": "1"})
	p.lasts(key, long)
}

func maxFields(p *pair) {
	key := p.key("k")
	p.put(key, state.Change{Set: set{"a": "1", "b": "1"}, TTL: long, MaxFields: 1}, state.ErrFull)
	p.holds(key, nil)
	p.put(key, state.Change{Set: set{"a": "1", "b": "1"}, TTL: long, MaxFields: 2}, nil)
	p.put(key, state.Change{Set: set{"a": "2", "c": "1"}, TTL: time.Hour, MaxFields: 2}, state.ErrFull)
	p.put(key, state.Change{Set: set{"b": "2"}, MaxFields: 1}, nil) // it does not grow
	p.holds(key, set{"a": "1", "b": "2"})
	p.lasts(key, long)
}

func deletion(p *pair) {
	key := p.key("k")
	p.put(key, state.Change{Set: set{"a": "1"}, TTL: long}, nil)
	for _, want := range []bool{true, false} {
		if found, err := p.b.Delete(p.Context(), key); found != want || err != nil {
			p.Errorf("Delete = %v, %v; want %v", found, err, want)
		}
	}
	p.holds(key, nil)
}

func anyText(p *pair) {
	var keys []state.Key
	for _, text := range awkward {
		keys = append(keys, state.Key{Kind: p.id, ID: text}, state.Key{Kind: text, ID: p.id})
	}
	for _, separator := range []string{"", ":", "/", "\x00", "}:", ":{"} {
		keys = append(keys,
			state.Key{Kind: p.id + "x" + separator + "y", ID: "z"}, state.Key{Kind: p.id + "x", ID: "y" + separator + "z"},
			state.Key{ID: p.id + "x" + separator + "y", Kind: "z"}, state.Key{ID: p.id + "x", Kind: "y" + separator + "z"})
	}
	for i, key := range keys {
		p.put(key, state.Change{Set: set{key.Kind + key.ID: key.ID, "n": strconv.Itoa(i)}, TTL: long}, nil)
		if wait, err := p.a.Take(p.Context(), key, long, 1); wait != 0 || err != nil {
			p.Fatalf("the first Take(%q) = %v, %v", key, wait, err)
		}
	}
	for i, key := range keys {
		p.holds(key, set{key.Kind + key.ID: key.ID, "n": strconv.Itoa(i)})
		if _, err := p.b.Get(p.Context(), key, long, state.Key{Kind: p.id + "{also}", ID: key.ID}); err != nil {
			p.Errorf("renewing %q with another key of its ID: %v", key, err)
		}
	}
}

// large stores what a server does: 10,000 subscriptions, and a big task result.
func large(p *pair) {
	key, many := p.key("k"), set{"result": strings.Repeat("x", 1<<20)}
	names := []string{"result"}
	for i := range 10_000 {
		many[strconv.Itoa(i)], names = "", append(names, strconv.Itoa(i))
	}
	p.put(key, state.Change{Set: many, TTL: long, MaxFields: len(many)}, nil)
	p.holds(key, many)
	p.put(key, state.Change{Delete: names}, nil)
	p.holds(key, nil)
}

func atomicity(p *pair) {
	ctx := p.Context()
	if wins := p.race(func(b state.Backend, _ int) bool {
		return b.Put(ctx, p.key("once"), state.Change{Set: set{"a": "1"}, TTL: long, Unless: "a"}) == nil
	}); wins != 1 {
		p.Errorf("%d writers got past Unless, want 1", wins)
	}
	if wins := p.race(func(b state.Backend, i int) bool {
		return b.Put(ctx, p.key("few"), state.Change{Set: set{strconv.Itoa(i): ""}, TTL: long, MaxFields: 7}) == nil
	}); wins != 7 {
		p.Errorf("%d writers got past MaxFields, want 7", wins)
	}
	if wins := p.race(func(b state.Backend, _ int) bool {
		found, _ := b.Delete(ctx, p.key("once"))
		return found
	}); wins != 1 {
		p.Errorf("%d callers deleted one record", wins)
	}
	if whole := p.race(func(b state.Backend, i int) bool {
		err := b.Put(ctx, p.key("both"), state.Change{Set: set{"a": strconv.Itoa(i), "b": strconv.Itoa(i)}, TTL: long})
		record, _ := b.Get(ctx, p.key("both"), 0)
		return err == nil && len(record.Fields) == 2 && record.Fields["a"] == record.Fields["b"]
	}); whole != 40 {
		p.Errorf("only %d of 40 readers saw a whole change", whole)
	}
}

func take(p *pair) {
	if wins := p.race(func(b state.Backend, _ int) bool {
		wait, err := b.Take(p.Context(), p.key("k"), long, 5)
		if err != nil || wait != 0 && (wait > long || wait < long-patience) {
			p.Errorf("Take = %v, %v; want 0 or nearly %v", wait, err, long)
		}
		return wait == 0
	}); wins != 5 {
		p.Errorf("%d tokens came out of a bucket of 5", wins)
	}
	// The limits of the latest call count, as when a caller's plan changes.
	for i, burst := range []int{100, 1, 1} {
		if wait, err := p.a.Take(p.Context(), p.key("shrinks"), long, burst); err != nil || (wait > 0) != (i == 2) {
			p.Errorf("Take %d, with a burst of %d = %v, %v", i+1, burst, wait, err)
		}
	}
}

// refill also shows that a refusal costs nothing, since it asks far too often.
func refill(p *pair) {
	start, taken := time.Now(), 0
	p.eventually("four tokens", func() bool {
		wait, err := p.a.Take(p.Context(), p.key("k"), brief, 2)
		if err != nil || wait > brief {
			p.Fatalf("Take = %v, %v; want at most %v", wait, err, brief)
		}
		if wait == 0 {
			taken++
		}
		return taken == 4
	})
	if elapsed := time.Since(start); elapsed < 2*brief-time.Millisecond {
		p.Errorf("a bucket of 2 that gains one each %v gave 4 in %v", brief, elapsed)
	}
}
