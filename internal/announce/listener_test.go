package announce_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/announce"
	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/state"
)

// A stuck outlet takes nothing until it is closed.
type stuck chan struct{}

func (s stuck) Notify(context.Context, string, any, bool) error { <-s; return nil }
func (s stuck) AwaitWritten(context.Context)                    {}
func (s stuck) Drop(error)                                      { close(s) }

func TestAListenerThatFallsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &catalog.Server{Catalog: catalog.Of(handlers.NewMux(handlers.MuxOptions{})), Values: context.Background()}
		hub := announce.NewHub(announce.Config{Server: server, Bus: state.NewMemory(), Streams: share.NewStreams(1 << 20), QueueBytes: 1000})
		defer hub.Close()
		for announcements, want := range map[int][2]bool{0: {true, false}, 2: {false, false}, 20: {false, true}} {
			out, dropped := make(stuck), true
			ctx, req := server.NewRequest(t.Context(), &jsonrpc.Message{Method: pipeline.MethodOpen})
			l := hub.NewListener(ctx, req, out)
			for i := range announcements {
				uri := "x://" + strconv.Itoa(i)
				l.SetSubscribed(uri, true)
				_ = hub.Publish(t.Context(), &announce.Event{URI: uri})
			}
			synctest.Wait()
			complete := l.Close()
			select {
			case <-out:
			default:
				dropped = false
				close(out)
			}
			if got := [2]bool{complete, dropped}; got != want {
				t.Errorf("after %d announcements, complete and dropped are %v", announcements, got)
			}
		}
	})
}
