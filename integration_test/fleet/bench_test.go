package fleet

import (
	"crypto/rand"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mcpipe/mcpipe/state"
)

// info adds up figures of the INFO command.
func (s *server) info(section string, names ...string) (sum float64) {
	info := s.admin.InfoMap(s.t.Context(), section)
	for _, name := range names {
		value, err := strconv.ParseFloat(info.Item(section, name), 64)
		must(s.t, err)
		sum += value
	}
	return sum
}

// measure reports the processor time of Redis itself, which bounds a fleet.
func measure(b *testing.B, s *server, op func()) {
	before := s.info("CPU", "used_cpu_sys", "used_cpu_user")
	for b.Loop() {
		op()
	}
	b.ReportMetric((s.info("CPU", "used_cpu_sys", "used_cpu_user")-before)*1e6/float64(b.N), "redis-µs/op")
}

var session = state.Change{TTL: time.Hour, Set: map[string]string{"v": "1", "transport": "http", "version": "2025-11-25",
	"owner":        "24:https://login.example.com4:acme26:" + rand.Text(),
	"client":       `{"name":"an-example-client","title":"An Example Client","version":"1.0.0"}`,
	"capabilities": `{"elicitation":{"form":{},"url":{}},"roots":{"listChanged":true},"sampling":{}}`}}

func BenchmarkSessionRead(b *testing.B) {
	s := startRedis(b)
	backend := connect(b, s.Addr)
	must(b, backend.Put(b.Context(), key, session))
	measure(b, s, func() {
		_, err := backend.Get(b.Context(), key, time.Hour, state.Key{Kind: "subscriptions", ID: key.ID})
		must(b, err)
	})
}

func BenchmarkSessionCreate(b *testing.B) {
	s := startRedis(b)
	backend, before := connect(b, s.Addr), s.info("Memory", "used_memory")
	measure(b, s, func() {
		must(b, backend.Put(b.Context(), state.Key{Kind: "session", ID: rand.Text()[:10] + rand.Text()}, session))
	})
	b.ReportMetric((s.info("Memory", "used_memory")-before)/float64(b.N), "redis-B/op")
}

func BenchmarkTake(b *testing.B) {
	s := startRedis(b)
	backend := connect(b, s.Addr)
	measure(b, s, func() {
		_, err := backend.Take(b.Context(), key, time.Second, 1<<30)
		must(b, err)
	})
}

func BenchmarkAnnounceTo100Replicas(b *testing.B) {
	s := startRedis(b)
	backend, message := connect(b, s.Addr), make([]byte, 100)
	var pending sync.WaitGroup
	for range 100 {
		b.Cleanup(backend.Subscribe("topic", func([]byte) { pending.Done() }, func() { panic("a gap") }))
	}
	measure(b, s, func() {
		pending.Add(100)
		must(b, backend.Publish(b.Context(), "topic", message))
		pending.Wait()
	})
}
