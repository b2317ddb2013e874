package proxy_test

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers/proxy"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

// overPipe returns a Dial function for srv.
func overPipe(srv *mcpipe.Server) func(context.Context, *pipeline.Caller) (transport.Conn, error) {
	return func(context.Context, *pipeline.Caller) (transport.Conn, error) {
		near, far := transport.Pipe()
		go func() { _ = srv.ServeConn(context.Background(), far) }()
		return near, nil
	}
}

// anonymously returns a function that connects without a token. The header From stands for the
// client's address, and Minor-Version for that of its HTTP.
func anonymously(t *testing.T, upstream proxy.Upstream) func(client.Options) *client.Client {
	srv := gateway(t, "", proxy.New(upstream))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.RemoteAddr = cmp.Or(r.Header.Get("From"), r.RemoteAddr)
		r.ProtoMinor, _ = strconv.Atoi(cmp.Or(r.Header.Get("Minor-Version"), "1"))
		srv.ServeHTTP(w, r)
	}))
	t.Cleanup(web.Close)
	return func(options client.Options) *client.Client { return dial(t, web.URL, options) }
}

func sending(name, value string) client.Options {
	return client.Options{Header: http.Header{name: {value}}}
}

func TestAnonymousClientsThatDifferShareNothing(t *testing.T) {
	for _, far := range []protocol.Version{protocol.V20251125, protocol.V20260728} {
		for _, trusted := range []bool{false, true} {
			connect := anonymously(t, proxy.Upstream{Dial: overPipe(newServer(t, "a", sessionTool)), Version: far, TrustAddresses: trusted})
			remoteSession := sending("From", "192.0.2.1:1")
			remoteSession.Version = protocol.V20251125
			clients := []client.Options{
				{}, sending("From", "192.0.2.1:1"), sending("From", "192.0.2.2:1"), sending("Authorization", "Bearer a"), sending("Authorization", "Bearer b"),
				sending("X-Forwarded-For", "192.0.2.1"), sending("X-Forwarded-For", "192.0.2.2"), sending("User-Agent", "other"),
				remoteSession, remoteSession,
			}
			if !far.Stateless() {
				clients = append(clients, client.Options{Info: protocol.Implementation{Name: "other", Version: "1"}})
			}
			seen := map[string]int{}
			for i, options := range clients {
				id := call[string](t, connect(options), "session")
				if j, shared := seen[id]; shared {
					t.Errorf("with an upstream of %s, the clients %d and %d share a session", far, j, i)
				}
				seen[id] = i
			}
		}
	}
}

func TestOnlyALocalOrTrustedAnonymousClientKeepsState(t *testing.T) {
	for name, test := range map[string]struct {
		client         client.Options
		trusted, keeps bool
	}{
		"local":           {keeps: true},
		"remote":          {client: sending("From", "192.0.2.1:1")},
		"forwarded":       {client: sending("Forwarded", "for=192.0.2.1")},
		"by name":         {client: sending("Host", "localhost:80"), keeps: true},
		"by another name": {client: sending("Host", "192.0.2.9")},
		"HTTP 1.0":        {client: sending("Minor-Version", "0")},
		"trusted":         {client: sending("From", "192.0.2.1:1"), trusted: true, keeps: true},
	} {
		t.Run(name, func(t *testing.T) {
			closed := make(chan string, 100)
			upstream := mcpipe.New("a", "1", mcpipe.Options{Logger: new(zerolog.Nop()), OnClose: func(s pipeline.Session) { closed <- s.ID() }})
			upstream.MustAdd(sessionTool, tool("ask", askName))
			test.client.Elicit = answersWith("Ada")
			c := anonymously(t, proxy.Upstream{Dial: overPipe(upstream), Version: protocol.V20251125, TrustAddresses: test.trusted})(test.client)
			first := call[string](t, c, "session")
			if kept := call[string](t, c, "session") == first; kept != test.keeps {
				t.Errorf("the session was kept: %v", kept)
			}
			wants(t, "Ada")(client.Call[string](t.Context(), c, "ask", nil))
			for !test.keeps && <-closed != first {
				continue
			}
		})
	}
}
