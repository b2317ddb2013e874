package main

import (
	"bytes"
	"fmt"
	"time"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

// A metric is a way to get a figure from a server.
type metric struct {
	unit         string
	cores        string // the server's; the driver has core 0
	moreIsBetter bool
	measure      func(s *server, w workload, length time.Duration) (float64, error)
}

var (
	cpuPerRequest = underLoad(metric{unit: "CPU µs", cores: "1"},
		func(r run) float64 { return micros(r.cpu) / float64(r.requests) })
	latencyP99 = underLoad(metric{unit: "µs", cores: "0,1"},
		func(r run) float64 { return micros(r.p99()) })
	throughput = underLoad(metric{unit: "calls/s", cores: "0,1", moreIsBetter: true},
		func(r run) float64 { return float64(r.requests) / r.elapsed.Seconds() })

	memoryPerSession = metric{unit: "KiB", cores: "1", measure: measureIdle}
	cpuPerUpdate     = metric{unit: "CPU µs", cores: "1", measure: measureUpdate}
	cpuToRegister    = metric{unit: "CPU µs", cores: "1", measure: measureRegister}
)

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func underLoad(m metric, figure func(run) float64) metric {
	m.measure = func(s *server, w workload, length time.Duration) (float64, error) {
		r, err := runLoad(s, w, length)
		if err != nil {
			return 0, err
		}
		return figure(r), nil
	}
	return m
}

// measureIdle opens w.count idle sessions, each holding its notification
// stream, and returns the server's resident KiB for each.
func measureIdle(s *server, w workload, _ time.Duration) (float64, error) {
	before, err := s.resident()
	if err != nil {
		return 0, err
	}
	for range w.count {
		c, err := dial(s, w)
		if h, ok := c.(*httpClient); ok && err == nil {
			_, err = h.listen()
		}
		if err != nil {
			return 0, err
		}
	}
	after, err := s.resident()
	return float64(after-before) / 1024 / float64(w.count), err
}

// measureUpdate returns the CPU that it takes to get one update to w.count HTTP
// sessions. Each has had one update before the next is sent, so none can be merged.
func measureUpdate(s *server, w workload, length time.Duration) (float64, error) {
	streams := make([]*eventStream, w.count)
	subscription := s.expect(subscribe)
	for i := range streams {
		c, err := dial(s, w)
		if err != nil {
			return 0, err
		}
		if err := roundTrip(c, subscription); err != nil {
			return 0, err
		}
		if streams[i], err = c.(*httpClient).listen(); err != nil {
			return 0, err
		}
	}
	announcer, err := dial(s, w)
	if err != nil {
		return 0, err
	}
	announcement := s.expect(w)
	update := func() error {
		if err := roundTrip(announcer, announcement); err != nil {
			return err
		}
		return awaitUpdate(streams)
	}
	if err := update(); err != nil {
		return 0, err
	}
	updates, end := 0, time.Now().Add(length)
	cpu, err := s.timed(func() error {
		for ; updates == 0 || updates < maxRequests/w.count && time.Now().Before(end); updates++ {
			if err := update(); err != nil {
				return err
			}
		}
		return nil
	})
	return micros(cpu) / float64(updates), err
}

func awaitUpdate(streams []*eventStream) error {
	for i, stream := range streams {
		event, err := stream.receive()
		if err != nil {
			return fmt.Errorf("subscriber %d: %w", i, err)
		}
		if !bytes.Contains(event, []byte("notifications/resources/updated")) || !bytes.Contains(event, []byte(fixture.FeedURI)) {
			return fmt.Errorf("subscriber %d got %.200s", i, event)
		}
	}
	return nil
}

// measureRegister returns the CPU that it takes to add w.count tools and then
// call the last, so that work put off until the first call is counted.
func measureRegister(s *server, w workload, _ time.Duration) (float64, error) {
	cpu, err := s.timed(func() error {
		for _, step := range []workload{w, callFiller(w.count - 1)} {
			c, err := dial(s, step)
			if err != nil {
				return err
			}
			if err := roundTrip(c, s.expect(step)); err != nil {
				return err
			}
		}
		return nil
	})
	return micros(cpu), err
}
