package transports

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/internal/wiretest/wire"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/transport"
)

// The limits on size, nesting, batches and subscriptions are in the table of
// behaviours, and those on resumption beside its other tests.

func TestDefaultMessageSize(t *testing.T) {
	for _, over := range []string{"stdio", "websocket"} {
		t.Run(over, func(t *testing.T) {
			t.Parallel()
			sizeLimit(16<<20)(t, trial{connect(t, over, wire.Handshake, transport.Limits{}), over})
		})
	}
}

// endless is a request body of unknown length.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat(" ", len(p))), nil }

func TestEndlessBodyIsCutOff(t *testing.T) {
	inBubble(t, mcpipe.Options{}, func(t *testing.T, s *site) {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL, endless{})
		must(t, err)
		conn, err := s.Dial(t.Context(), "tcp", "")
		must(t, err)
		go func() { _ = r.Write(conn) }()
		response, _ := io.ReadAll(conn)
		contains(t, string(response), "413 ")
		contains(t, string(response), "16777216 bytes")
	})
}

// counting counts the tool calls that start.
func counting(started *atomic.Int32) func(*site) {
	return func(s *site) {
		s.Use(func(next pipeline.Handler) pipeline.Handler {
			return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
				if req.Method == "tools/call" {
					started.Add(1)
				}
				return next.ServeMCP(ctx, req)
			})
		})
	}
}

func silentHold(latch string) object {
	return object{"name": "hold", "arguments": object{"text": latch}}
}

func TestRunningLimit(t *testing.T) {
	for _, over := range inProcess {
		t.Run(over, func(t *testing.T) {
			var started atomic.Int32
			inBubble(t, mcpipe.Options{}, func(t *testing.T, s *site) {
				c := s.connect(over, wire.Handshake)
				asking, question := c.Start("tools/call", wire.Tool("ask", nil)), c.Next("elicitation/create")
				first := hold(c, "hold", "first")
				var ids []string
				for range 256 {
					ids = append(ids, c.Start("tools/call", silentHold("rest")))
				}
				synctest.Wait()
				want(t, started.Load(), 256)
				c.Cancel(first) // cancellations and answers still get through
				synctest.Wait()
				want(t, started.Load(), 257)
				c.Send(answer(question, `"result":`+accepted))
				want(t, c.Reply(asking).Text(), "hello Ann")
				s.Open("rest")
				for _, id := range ids {
					want(t, c.Reply(id).Text(), "rest")
				}
			}, counting(&started))
		})
	}
}

func TestWaitingLimit(t *testing.T) {
	for _, over := range inProcess {
		t.Run(over, func(t *testing.T) {
			inBubble(t, mcpipe.Options{Limits: transport.Limits{Running: 2}}, func(t *testing.T, s *site) {
				c := s.connect(over, wire.Handshake)
				var ids []string
				for range 2 + 32 {
					ids = append(ids, c.Start("tools/call", silentHold("a")))
				}
				pass(5 * time.Second)
				want(t, len(c.Unread()), 0)
				contains(t, c.Call("echo", nil).Get("error", "message"), "2 requests running and 32 waiting")
				s.Open("a")
				for _, id := range ids {
					want(t, c.Reply(id).Text(), "a")
				}
				quiet(c)
			})
		})
	}
}

func TestFloodIsAnsweredExactlyOnce(t *testing.T) {
	each(t, []string{"stdio", "websocket", "memory"}, func(t *testing.T, over, version string) {
		const flood = 1000
		c := connect(t, over, version, transport.Limits{Running: 4})
		go func() {
			for i := range flood {
				c.Send(wire.Encode(version, "f"+strconv.Itoa(i), "tools/call", wire.Tool("echo", object{"text": "f" + strconv.Itoa(i)})))
			}
		}()
		seen := map[string]bool{}
		for range flood {
			m := c.Take(wire.Any)
			want(t, m.Text(), m.Get("id"))
			seen[m.Text()] = true
		}
		want(t, len(seen), flood)
		quiet(c)
	})
}

// Replies that cannot be written keep their slots, so the work stops.
func TestFloodThatNeverReadsIsBounded(t *testing.T) {
	var started atomic.Int32
	inBubble(t, mcpipe.Options{Limits: transport.Limits{Running: 4, OutboundBytes: 10_000}}, func(t *testing.T, s *site) {
		near, far := transport.Pipe()
		served := make(chan error, 1)
		go func() { served <- s.ServeConn(t.Context(), far) }()
		go func() {
			for i := range 5000 {
				_ = near.Write([]byte(wire.Encode(wire.Stateless, strconv.Itoa(i), "tools/call", wire.Tool("echo", object{"n": 1000}))))
			}
		}()
		pass(29 * time.Second)
		if n := started.Load(); n > 64+10+4 { // the pipe, the queue and the slots
			t.Errorf("%d calls ran", n)
		}
		want(t, len(s.Connections()), 1)
		pass(2 * time.Second) // past the write timeout
		want(t, len(s.Connections()), 0)
		want(t, <-served, error(wiring.ErrSlowConsumer))
	}, counting(&started))
}

func TestOutboundLimit(t *testing.T) {
	inBubble(t, mcpipe.Options{}, func(t *testing.T, s *site) {
		c := s.connect("websocket", wire.Handshake)
		id, sent := whoami(c).Get("connection"), 0
		c.Pause()
		params := object{"text": strings.Repeat("x", 256<<10)}
		for s.Notify(t.Context(), id, "notifications/big", params) == nil {
			sent++
			synctest.Wait()
		}
		// One is read; 8 MiB fill the queue; as much again is what a full queue takes of Notify.
		want(t, sent, 1+32+31)
		pass(5 * time.Second)
		want(t, len(s.Connections()), 0)
	})
}

func TestNeverReadingSubscriberIsDropped(t *testing.T) {
	each(t, inProcess, func(t *testing.T, over, version string) {
		const updates, burst = 600, 20
		s := newSite(t, mcpipe.Options{Limits: transport.Limits{OutboundBytes: 256 << 10}})
		uris := make([]string, 5*burst) // Updates of one URI would be merged, and never fill the queue.
		for i := range uris {
			uris[i] = "note://" + strings.Repeat("a", 4000) + strconv.Itoa(i)
		}
		healthy, stuck := s.connect(over, version), s.connect(over, version)
		healthy.Subscribe(uris...)
		id := stuck.Subscribe(uris...)
		stuck.Pause()
		for sent := 0; sent < updates; sent += burst {
			for i := range burst {
				must(t, s.Announce(t.Context(), uris[(sent+i)%len(uris)]))
			}
			for range burst {
				healthy.Next(updated)
			}
		}
		quiet(healthy)
		stuck.Resume()
		if m, answered := stuck.Poll(func(m wire.Message) bool { return m.Get("method") == "" }); answered {
			want(t, m.Get("id"), id)
			contains(t, m.Raw, "does not read fast enough")
		}
		if got := len(stuck.Unread()); got >= updates {
			t.Errorf("%d updates were kept for it", got)
		}
	})
}

func TestWriteTimeoutEndsAStuckResponse(t *testing.T) {
	for _, accept := range []string{"application/json", "text/event-stream"} {
		var returned atomic.Bool
		// A keep-alive would wait for a lock, which stops a fake clock.
		inBubble(t, mcpipe.Options{Limits: transport.Limits{KeepAlive: 2 * time.Minute}}, func(t *testing.T, s *site) {
			s.do("POST", call(wire.Stateless, "echo", object{"n": 512 << 10}), "Accept", accept)
			pass(31 * time.Second) // 30 s, and 2 s for the size
			want(t, returned.Load(), false)
			pass(2 * time.Second)
			want(t, returned.Load(), true)
		}, func(s *site) {
			s.web.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.ServeHTTP(w, r); returned.Store(true) })
		})
	}
}

// A trickle is read a byte at a time, each after a pause.
type trickle struct{ io.Reader }

func (r trickle) Read(p []byte) (int, error) {
	time.Sleep(100 * time.Millisecond)
	return iotest.OneByteReader(r.Reader).Read(p)
}

func TestTricklingClientHoldsUpNobody(t *testing.T) {
	inBubble(t, mcpipe.Options{}, func(t *testing.T, s *site) {
		body := ping + strings.Repeat(" ", 100)
		post, err := s.Dial(t.Context(), "tcp", "")
		must(t, err)
		socket := s.socket()
		_ = socket.SetReadDeadline(time.Time{})
		go func() {
			_, _ = io.Copy(post, trickle{strings.NewReader(fmt.Sprintf("POST / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(body), body))})
		}()
		go func() { // one frame with a zero mask, which takes longer than a dead peer is given
			_, _ = io.Copy(socket.NetConn(), trickle{strings.NewReader("\x81\xfe\x02\x58\x00\x00\x00\x00" + ping + strings.Repeat(" ", 600-len(ping)))})
		}()
		socket.SetPingHandler(func(string) error { return nil })
		pass(time.Second)
		start := time.Now()
		for _, over := range inProcess {
			quiet(s.connect(over, wire.Handshake))
		}
		want(t, time.Since(start), 0)
		response := make(chan []byte, 1)
		go func() { data, _ := io.ReadAll(post); response <- data }()
		_, reply, err := socket.ReadMessage()
		must(t, err)
		contains(t, string(reply), `"result"`)
		contains(t, string(<-response), `"result"`)
	})
}

func TestSessionIdle(t *testing.T) {
	closed := make(chan string, 9)
	inBubble(t, mcpipe.Options{Limits: transport.Limits{KeepAlive: time.Hour}, OnClose: func(c pipeline.Session) { closed <- c.ID() }}, func(t *testing.T, s *site) {
		used, idle, listening := s.session(), s.session(), s.connect("http", wire.Handshake)
		listening.Subscribe("note://a")
		pass(24*time.Hour - time.Second)
		want(t, s.do("POST", ping, sessionID, used).StatusCode, 200)
		pass(2 * time.Second)
		want(t, s.do("POST", ping, sessionID, idle).StatusCode, 404)
		want(t, <-closed, idle)
		pass(48 * time.Hour)
		want(t, <-closed, used) // though nobody asked for it
		contains(t, listening.Request("resources/list_subscriptions", nil).Raw, "note://a")
	})
}

func TestSessionLimit(t *testing.T) {
	s := newSite(t, mcpipe.Options{Limits: transport.Limits{Sessions: 3}})
	busy := s.connect("http", wire.Handshake)
	busy.Subscribe()
	older, longestIdle := s.session(), s.session()
	status := func(id string) int { return s.do("POST", ping, sessionID, id).StatusCode }
	want(t, status(older), 200)
	s.connect("websocket", wire.Handshake)
	want(t, status(longestIdle), 404)
	want(t, status(older), 200)
	s.connect("sse", wire.Handshake)

	_, upgrade, _ := s.Socket() // now all three are in use
	for _, r := range []*wire.Response{upgrade, s.do("GET", ""), s.do("POST", wire.Encode("", "1", "initialize", wire.Initialize(wire.Handshake)))} {
		want(t, r.StatusCode, 503)
		contains(t, r.Message().Raw, "limit of 3 sessions")
	}
	quiet(busy)
	quiet(s.connect("http", wire.Stateless))
}

func TestAnswerTimeout(t *testing.T) {
	inBubble(t, mcpipe.Options{}, func(t *testing.T, s *site) {
		c := s.connect("memory", wire.Handshake)
		id, question := c.Start("tools/call", wire.Tool("ask", nil)), c.Next("elicitation/create")
		pass(15*time.Minute - time.Second)
		want(t, len(c.Unread()), 0)
		pass(2 * time.Second)
		contains(t, c.Reply(id).Text(), "did not answer")
		want(t, c.Next("notifications/cancelled").Get("params", "requestId"), question.Get("id"))
	})
}

func TestDefaultSubscriptionLimit(t *testing.T) {
	t.Parallel()
	c := connect(t, "memory", wire.Stateless, transport.Limits{})
	uris := make([]string, 10_000)
	for i := range uris {
		uris[i] = "note://" + strconv.Itoa(i)
	}
	c.Subscribe(uris...)
	m := c.Request("subscriptions/listen", object{"notifications": object{"resourceSubscriptions": []string{"note://a"}}})
	contains(t, m.Raw, "at most 10000")
}

func TestListensWithoutURIsAreBounded(t *testing.T) {
	c := connect(t, "memory", wire.Stateless, transport.Limits{Subscriptions: 3})
	for range 3 {
		c.Subscribe()
	}
	contains(t, c.Request("subscriptions/listen", object{"notifications": object{}}).Raw, "at most 3")
}
