package mcpipe_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/transport"
)

// Clients that arrive together must not all wait on the eviction of one session.
func TestFullTableRefusesNobodyWhileSessionsAreIdle(t *testing.T) {
	const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`
	srv := mcpipe.New("full", "1", mcpipe.Options{Limits: transport.Limits{Sessions: 50}})
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for range 1500 {
				w := httptest.NewRecorder()
				if srv.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(initialize))); w.Code != http.StatusOK {
					t.Errorf("%d %s", w.Code, w.Body)
					return
				}
			}
		})
	}
	clients.Wait()
	if err := srv.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
}
