package fleet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpipe/mcpipe/integration_test/internal/rig"
)

const replicaHeader = "Replica"

// A fleet is three processes and a Redis, behind a round-robin proxy.
type fleet struct {
	t        *testing.T
	bin      string
	args     []string
	redis    *server
	wire     *wire // between the replicas and Redis
	replicas []*rig.Process
	url      string
}

func newFleet(t *testing.T, bin string, redis *server, args ...string) *fleet {
	f := &fleet{t: t, bin: bin, redis: redis, wire: newWire(t, redis.Addr)}
	f.args = append([]string{"-redis", "redis://" + f.wire.addr}, args...)
	var addrs []string
	for range 3 {
		p, _ := rig.Serve(t, bin, f.args...)
		f.replicas, addrs = append(f.replicas, p), append(addrs, p.Addr)
	}
	f.url = roundRobin(t, addrs) + "/mcp"
	return f
}

// roundRobin sends each request to the next address that takes a connection, and
// names that in the response.
func roundRobin(t *testing.T, addrs []string) string {
	var mu sync.Mutex
	next := 0
	direct := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, refusal{err}
		}
		return conn, nil
	}}
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		FlushInterval: -1, ErrorLog: log.New(t.Output(), "", 0),
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme = "http" },
		Transport: roundTripper(func(r *http.Request) (response *http.Response, err error) {
			var body []byte
			if r.Body != nil {
				if body, err = io.ReadAll(r.Body); err != nil {
					return nil, err
				}
			}
			for range addrs {
				attempt := r.Clone(r.Context())
				mu.Lock()
				attempt.URL.Host, next = addrs[next], (next+1)%len(addrs)
				mu.Unlock()
				if len(body) > 0 {
					attempt.Body = io.NopCloser(bytes.NewReader(body))
				}
				if response, err = direct.RoundTrip(attempt); err == nil {
					response.Header.Set(replicaHeader, attempt.URL.Host)
				}
				if !errors.As(err, new(refusal)) {
					break
				}
			}
			return response, err
		}),
	})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

type refusal struct{ error }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (f *fleet) at(addr string) *rig.Process {
	return f.replicas[slices.IndexFunc(f.replicas, func(p *rig.Process) bool { return p.Addr == addr })]
}

// printed counts the lines that end in text, in the output of all replicas.
func (f *fleet) printed(text string) (n int) {
	for _, p := range f.replicas {
		n += strings.Count(p.Printed(), text+"\n")
	}
	return n
}

func (f *fleet) awaitPrinted(text string) {
	f.t.Helper()
	eventually(f.t, text, func() bool { return f.printed(text) > 0 })
}

// release lets the wait tool on one replica finish.
func (f *fleet) release(addr string) {
	f.t.Helper()
	c := f.stateless("operator")
	c.url = "http://" + addr + "/mcp"
	c.tool("release", nil)
}

func TestFleet(t *testing.T) {
	t.Parallel()
	rig.Tool(t, "redis-server")
	bin := rig.Build(t, "integration_test/fleet/replica")
	for _, test := range []struct {
		name  string
		run   func(*testing.T, *fleet)
		redis []string
		args  []string
	}{
		{name: "TaskOfKilledReplica", run: taskOfKilledReplica},
		{name: "RedisRestart", run: redisRestart, redis: []string{"appendonly yes", "appendfsync always"}},
		{name: "RedisRestartWithoutData", run: redisRestartWithoutData},
		{name: "SessionSurvivesKill", run: sessionSurvivesKill},
		{name: "LegacyStreamOfKilledReplica", run: legacyStreamOfKilledReplica},
		{name: "LegacyListenOfKilledReplica", run: legacyListenOfKilledReplica},
		{name: "LegacyListenWithKilledStream", run: legacyListenWithKilledStream},
		{name: "RollingRestart", run: rollingRestart},
		{name: "Announcements", run: announcements},
		{name: "Routing", run: routing},
		{name: "Resume", run: resume},
		{name: "BusGap", run: busGap},
		{name: "UndeliveredAnswer", run: undeliveredAnswer},
		{name: "SilenceInOutage", run: silenceInOutage},
		{name: "NewReplicaWaitsForLeases", run: newReplicaWaitsForLeases},
		{name: "StateAndLimits", run: stateAndLimits},
		{name: "ConfiguredStateKey", run: configuredStateKey, args: []string{"-key", "k"}},
		{name: "Tasks", run: tasks},
		{name: "RoundTrips", run: roundTrips},
		{name: "Format", run: format},
		{name: "FullTable", run: fullTable, args: []string{"-sessions", "2"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(t, newFleet(t, bin, startRedis(t, test.redis...), test.args...))
		})
	}
}
