package transports

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/integration_test/transports/fixture"
	"github.com/mcpipe/mcpipe/internal/wiretest/wire"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

// unmerged is how many reports a call may send at once.
const unmerged = 100

// eachInBubble runs test on a fake clock, for each transport in this process and in both eras.
func eachInBubble(t *testing.T, test func(t *testing.T, s *site, over, version string)) {
	each(t, inProcess, func(t *testing.T, over, version string) {
		inBubble(t, mcpipe.Options{}, func(t *testing.T, s *site) { test(t, s, over, version) })
	})
}

// summary names a message by its progress, its URI or its method, or as "result".
func summary(m wire.Message) string {
	for _, name := range []string{m.Get("params", "progress"), m.Get("params", "uri"), m.Get("method")} {
		if name != "" {
			return name
		}
	}
	return "result"
}

// takeUntil returns the summaries of the next messages, of which the last is last.
func takeUntil(c *wire.Client, last string) (summaries []string) {
	c.T.Helper()
	for len(summaries) == 0 || summaries[len(summaries)-1] != last {
		summaries = append(summaries, summary(c.Take(wire.Any)))
	}
	return summaries
}

// callScript returns a new client, which has called a tool that runs f.
func (s *site) callScript(over, version string, f func(ctx context.Context)) *wire.Client {
	s.MustAdd(handlers.Tool[fixture.Args, string]{Name: "script", Func: func(ctx context.Context, _ fixture.Args) (string, error) {
		f(ctx)
		return "", nil
	}})
	c := s.connect(over, version)
	c.Start("tools/call", wire.Tool("script", nil))
	return c
}

func report(ctx context.Context, first, last int) {
	for step := first; step <= last; step++ {
		pipeline.Progress(ctx, float64(step), 0, "")
	}
}

func TestAFloodOfReportsEndsWithItsLast(t *testing.T) {
	each(t, everyWay, func(t *testing.T, over, version string) {
		const steps = 3000
		c := connect(t, over, version, transport.Limits{})
		began := time.Now()
		c.Start("tools/call", wire.Tool("progress", object{"n": steps}))
		got := takeUntil(c, "result")
		want(t, got[len(got)-2], strconv.Itoa(steps))
		if most := unmerged + 2 + int(time.Since(began)/(5*time.Millisecond)); len(got) > most {
			t.Errorf("got %d messages, want at most %d", len(got), most)
		}
		quiet(c)
	})
}

func TestAQueuedReportKeepsItsPlace(t *testing.T) {
	eachInBubble(t, func(t *testing.T, s *site, over, version string) {
		began := time.Now()
		c := s.callScript(over, version, func(ctx context.Context) {
			report(ctx, 1, 500)
			_ = pipeline.Notify(ctx, "notifications/halfway", nil)
			report(ctx, 501, 1000)
			<-s.Latch("seen")
			report(ctx, 1001, 1500)
		})
		got := takeUntil(c, "1000") // It comes though nothing follows it.
		want(t, time.Since(began) < 50*time.Millisecond, true)
		want(t, strings.Join(got[unmerged-1:], " "), "100 500 notifications/halfway 1000")
		s.Open("seen")
		want(t, strings.Join(takeUntil(c, "result"), " "), "1001 1500 result")
	})
}

func TestReportsAtAHumanPaceAllArrive(t *testing.T) {
	eachInBubble(t, func(t *testing.T, s *site, over, version string) {
		const steps = 2 * unmerged
		c := s.callScript(over, version, func(ctx context.Context) {
			for step := 1; step <= steps; step += 2 {
				report(ctx, step, step+1)
				time.Sleep(20 * time.Millisecond)
			}
		})
		want(t, len(takeUntil(c, "result")), steps+1)
	})
}

func TestAResumedCallHasItsLastReport(t *testing.T) {
	inBubble(t, mcpipe.Options{}, func(t *testing.T, s *site) {
		id := s.session()
		last := s.broken(id, "a", 1000)
		s.Open("a")
		synctest.Wait()
		events := rest(s.resume(id, last))
		want(t, len(events), unmerged+1)
		contains(t, events[unmerged-1].Data, `"progress":1001`)
		contains(t, events[unmerged].Data, `"result"`)
		want(t, len(rest(s.resume(id, events[unmerged-2].ID))), 2)
	})
}

// delayDelivery makes the next run of the filters, after each call of the result, take a second.
func (s *site) delayDelivery() (once func()) {
	var slow atomic.Bool
	s.Use(middleware.Filter(func(context.Context, *pipeline.Request) (pipeline.View, error) {
		if slow.Swap(false) {
			time.Sleep(time.Second)
		}
		return nil, nil
	}))
	return func() { slow.Store(true) }
}

func (s *site) announce(names ...string) {
	s.t.Helper()
	for _, name := range names {
		must(s.t, s.Announce(s.t.Context(), "note://"+name))
	}
}

func TestQueuedUpdatesAreMerged(t *testing.T) {
	eachInBubble(t, func(t *testing.T, s *site, over, version string) {
		delay := s.delayDelivery()
		c := s.connect(over, version)
		c.Subscribe("note://a", "note://b", "note://c")
		delay()
		s.announce("a")
		synctest.Wait() // That one is on its way, so it stands for no later one.
		for range 300 {
			s.announce("a", "a", "b", "c", "b")
			must(t, s.AnnounceList(t.Context(), pipeline.KindTool))
		}
		pass(2 * time.Second)
		want(t, strings.Join(takeUntil(c, protocol.NotifyToolsChanged), " "), "note://a note://a note://c note://b "+protocol.NotifyToolsChanged)
		quiet(c)

		for range 3 { // The client may read between any two of these.
			s.announce("a")
			want(t, summary(c.Take(wire.Any)), "note://a")
		}
		quiet(c)
	})
}

// A reply that is stuck in the queue of a socket may be older than an update that was queued before it.
func TestAnUpdateFollowsTheReadThatItOutdates(t *testing.T) {
	each(t, []string{"sse", "websocket"}, func(t *testing.T, over, version string) {
		inBubble(t, mcpipe.Options{}, func(t *testing.T, s *site) {
			c := s.connect(over, version)
			c.Subscribe("note://a")
			c.Pause()
			for range 3 {
				c.Start("tools/call", wire.Tool("echo", object{"n": 100_000}))
				synctest.Wait()
			}
			s.announce("a")
			synctest.Wait()
			c.Start("resources/read", object{"uri": "note://a"})
			for range 50 {
				synctest.Wait()
				s.announce("a")
			}
			c.Resume()
			synctest.Wait()
			var got []string
			for _, m := range c.Unread() {
				got = append(got, summary(m))
			}
			want(t, strings.Join(got, " "), "result result result note://a result note://a")
		})
	})
}

func TestMergedUpdatesCanBeResumed(t *testing.T) {
	inBubble(t, mcpipe.Options{}, func(t *testing.T, s *site) {
		id := s.session()
		for _, uri := range []string{"note://a", "note://b"} {
			s.do("POST", wire.Encode("", "1", "resources/subscribe", object{"uri": uri}), sessionID, id).Message()
		}
		first := s.do("GET", "", sessionID, id)
		s.announce("a")
		seen, err := first.Data()
		must(t, err)
		first.Close()
		s.announce(append(slices.Repeat([]string{"a"}, 1000), "b")...)
		synctest.Wait()
		second := s.resume(id, seen.ID)
		want(t, summary(second.Message()), "note://a")
		for uri := "note://a"; uri != "note://b"; uri = summary(second.Message()) {
			want(t, uri, "note://a")
		}
	})
}
