package main

import (
	"time"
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
