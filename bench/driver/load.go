package main

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

const (
	inFlight    = fixture.InFlight
	maxRequests = 20_000_000 // of one measurement, unless its workload says fewer
)

// A load keeps inFlight requests open: one per connection, or on stdio all on
// the one pipe.
type load struct {
	exchange
	clients []client
	window  int
	quota   int // requests per client in one drive
}

// A run is what one drive of a load saw.
type run struct {
	cpu, elapsed time.Duration
	requests     int
	latencies    []time.Duration // only where each connection has one request open
}

// runLoad warms a server up, and then measures it.
func runLoad(s *server, w workload, length time.Duration) (r run, err error) {
	l := load{exchange: s.expect(w), clients: make([]client, inFlight), window: 1}
	if w.transport == overStdio {
		l.clients = l.clients[:1]
		if len(l.tail) < 1024 { // larger ones would fill the pipe while nobody reads replies
			l.window = inFlight
		}
	}
	for i := range l.clients {
		if l.clients[i], err = dial(s, w); err != nil {
			return r, err
		}
	}
	l.quota = cmp.Or(w.limit, maxRequests) / len(l.clients)
	if _, err := l.drive(length / 5); err != nil {
		return r, err
	}
	cpu, err := s.timed(func() (err error) {
		r, err = l.drive(length)
		return err
	})
	r.cpu = cpu
	return r, err
}

func (l load) drive(length time.Duration) (run, error) {
	start := time.Now()
	runs, errs := make([]run, len(l.clients)), make([]error, len(l.clients))
	var running sync.WaitGroup
	for i, c := range l.clients {
		running.Go(func() { runs[i], errs[i] = l.driveClient(c, start.Add(length)) })
	}
	running.Wait()
	total := run{elapsed: time.Since(start)}
	for _, r := range runs {
		total.requests += r.requests
		total.latencies = append(total.latencies, r.latencies...)
	}
	return total, cmp.Or(errs...)
}

// driveClient makes at least one request, and waits for every reply.
func (l load) driveClient(c client, end time.Time) (r run, err error) {
	var message []byte
	for open := 0; ; open-- {
		now := time.Now()
		for ; open < l.window && r.requests < l.quota && (r.requests == 0 || now.Before(end)); open++ {
			message = l.request(message)
			if err := c.send(message); err != nil {
				return r, err
			}
			r.requests++
		}
		if open == 0 {
			return r, nil
		}
		if err := l.await(c); err != nil {
			return r, err
		}
		if l.window == 1 {
			r.latencies = append(r.latencies, time.Since(now))
		}
	}
}

func (r run) p99() time.Duration {
	slices.Sort(r.latencies)
	return r.latencies[len(r.latencies)*99/100]
}
