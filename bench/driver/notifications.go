package main

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

// This file has the workloads whose cost is in their notifications.

var (
	cpuPerUpdate  = metric{unit: "CPU µs", cores: "1", measure: measureUpdates}
	cpuPerReports = metric{unit: "CPU µs", cores: "1", measure: measureReports}
)

// update sends one update to that many HTTP sessions.
func update(subscribers int) workload {
	w := call("announce", object{}, `"done"`).with("-extras").session(overHTTP).by(cpuPerUpdate)
	w.count, w.updated = subscribers, []string{fixture.FeedURI}
	return w
}

// burst sends that many updates to 1,000 HTTP sessions.
func burst(updates int) workload {
	w := call("burst", fixture.BurstIn{Count: updates}, `"done"`).with("-extras").session(overHTTP).by(cpuPerUpdate)
	w.count, w.updated = 1000, []string{fixture.FeedURI, fixture.LastURI}
	return w
}

// reports is a call that reports its progress that many times.
func reports(count int) workload {
	w := call("report", fixture.BurstIn{Count: count}, `"done"`).with("-extras").by(cpuPerReports)
	w.progress = count
	return w
}

// cpuPerStep runs step once to warm the server up, and then returns its mean cost.
func (s *server) cpuPerStep(length time.Duration, most int, step func() error) (float64, error) {
	if err := step(); err != nil {
		return 0, err
	}
	steps, end := 0, time.Now().Add(length)
	cpu, err := s.timed(func() error {
		for ; steps == 0 || steps < most && time.Now().Before(end); steps++ {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	})
	return micros(cpu) / float64(steps), err
}

// measureUpdates returns the CPU that it takes to get the updates of one call to w.count
// HTTP sessions. Each has had those of one call before the next is made.
func measureUpdates(s *server, w workload, length time.Duration) (_ float64, err error) {
	streams := make([]*eventStream, w.count)
	for i := range streams {
		if streams[i], err = subscribe(s, w); err != nil {
			return 0, err
		}
	}
	announcer, err := dial(s, w)
	if err != nil {
		return 0, err
	}
	announcement := s.expect(w)
	return s.cpuPerStep(length, maxRequests/w.count, func() error {
		if err := roundTrip(announcer, announcement); err != nil {
			return err
		}
		for i, stream := range streams {
			if err := awaitUpdates(stream, w.updated); err != nil {
				return fmt.Errorf("subscriber %d: %w", i, err)
			}
		}
		return nil
	})
}

func subscribe(s *server, w workload) (*eventStream, error) {
	c, err := dial(s, w)
	if err != nil {
		return nil, err
	}
	for _, uri := range w.updated {
		if err := roundTrip(c, s.expect(request("resources/subscribe", object{"uri": uri}).session(overHTTP))); err != nil {
			return nil, err
		}
	}
	return c.(*httpClient).listen()
}

// awaitUpdates receives an update of each URI in turn. All but the last may come several times.
func awaitUpdates(stream *eventStream, uris []string) error {
	for seen := 0; seen < len(uris); {
		event, err := stream.receive()
		if err != nil {
			return err
		}
		place := slices.IndexFunc(uris, func(uri string) bool { return bytes.Contains(event, []byte(uri)) })
		if place < max(seen-1, 0) || place > seen || !bytes.Contains(event, []byte("notifications/resources/updated")) {
			return fmt.Errorf("waited for an update of %s, and got %.200s", uris[seen], event)
		}
		seen = place + 1
	}
	return nil
}

// measureReports returns the CPU of a call with w.progress reports. Only the last of them has to arrive.
func measureReports(s *server, w workload, length time.Duration) (float64, error) {
	c, err := dial(s, w)
	if err != nil {
		return 0, err
	}
	x := s.expect(w)
	x.progress, x.want = 0, append(x.want, fmt.Appendf(nil, `"progress":%d,`, w.progress))
	var received []byte
	return s.cpuPerStep(length, maxRequests/w.progress, func() error {
		if err := c.send(x.request(nil)); err != nil {
			return err
		}
		received = received[:0]
		for replied := false; !replied; {
			message, err := c.receive()
			if err != nil {
				return err
			}
			received = append(received, message...)
			replied = bytes.Contains(message, []byte(`"id":`))
		}
		return x.check(received)
	})
}
