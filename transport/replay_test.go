package transport

import (
	"context"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/state"
)

// The other tests of this package are in integration_test/transports. This one
// is here because the budget of a whole process is too large to fill from outside.
func TestReplayBounds(t *testing.T) {
	server := &pipeline.Server{Logger: pipeline.DefaultLogger()}
	m := NewManager(Config{Server: server, Backend: state.NewMemory(), Start: func() error { return nil }})
	server.Handler = m.Middleware(pipeline.HandlerFunc(func(context.Context, *pipeline.Request) (pipeline.Result, error) { return nil, nil }))
	session := ""
	do := func(method, body, last string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(method, "/", strings.NewReader(body))
		r.Header = http.Header{"Accept": {typeEvents}, "Mcp-Session-Id": {session}, "Last-Event-Id": {last}}
		m.Handler(0).ServeHTTP(w, r)
		return w
	}
	session = do("POST", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`, "").Header().Get("Mcp-Session-Id")
	call := func() (firstEvent string) {
		return regexp.MustCompile(`id: (.*)`).FindStringSubmatch(do("POST", `{"jsonrpc":"2.0","id":2,"method":"ping"}`, "").Body.String())[1]
	}
	resume := func(last string, want int) {
		t.Helper()
		if w := do("GET", "", last); w.Code != want {
			t.Errorf("got %d %s, want %d", w.Code, w.Body, want)
		}
	}

	oldest := call()
	for range finishedReplays - 1 {
		call()
	}
	resume(oldest, http.StatusOK)
	call()
	resume(oldest, http.StatusGone)

	m.replays.used.Add(allReplayBytes)
	resume(call(), http.StatusGone)
	if err := m.Close(); err != nil || m.replays.used.Load() != allReplayBytes {
		t.Errorf("%d bytes are still counted; %v", m.replays.used.Load()-allReplayBytes, err)
	}
}
