package main

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

// bareUpdates is the floor of an update: net/http holds each GET open, and the tool
// announce writes and flushes one fixed event to each, in a loop with no deadlines.
type bareUpdates struct {
	next http.Handler // answers every POST

	mu      sync.Mutex
	streams []http.ResponseWriter // the driver keeps them open until it kills the process
}

// The id is as long as that of a resumable stream.
var bareUpdate = []byte("id: f." + string(bytes.Repeat([]byte("0"), 32)) + ".1\nevent: message\n" +
	`data: {"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":` + strconv.Quote(fixture.FeedURI) + "}}\n\n")

func (b *bareUpdates) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		b.open(w)
		<-r.Context().Done()
		return
	}
	body, _ := io.ReadAll(r.Body) // a part of one announces nothing, which fails the row
	if bytes.Contains(body, []byte(`"announce"`)) {
		b.announce()
	}
	b.next.ServeHTTP(w, r)
}

func (b *bareUpdates) open(w http.ResponseWriter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	w.Header().Set("Content-Type", "text/event-stream")
	w.(http.Flusher).Flush()
	b.streams = append(b.streams, w)
}

func (b *bareUpdates) announce() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range b.streams {
		_, _ = w.Write(bareUpdate)
		w.(http.Flusher).Flush()
	}
}
