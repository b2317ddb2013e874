// Command websocket serves a page that calls a tool over a WebSocket and shows
// its progress. Run it, and open http://127.0.0.1:8080.
package main

import (
	"context"
	"embed"
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/transport"
)

//go:embed index.html
var page embed.FS

type countIn struct {
	To int `json:"to" minimum:"1" maximum:"100" doc:"Where to stop"`
}

func count(ctx context.Context, in countIn) (string, error) {
	for n := 1; n <= in.To; n++ {
		select {
		case <-time.After(100 * time.Millisecond):
			pipeline.Progress(ctx, float64(n), float64(in.To), fmt.Sprintf("At %d…", n))
		case <-ctx.Done(): // the page was closed
			return "", ctx.Err()
		}
	}
	return fmt.Sprintf("Counted to %d.", in.To), nil
}

// newSite needs no AllowedOrigins, since the page comes from the server's own host.
func newSite() (*mcpipe.Server, http.Handler) {
	srv := mcpipe.New("counter", "1.0.0")
	srv.MustAdd(handlers.Tool[countIn, string]{Name: "count", Description: "Counts slowly.", Func: count})
	mux := http.NewServeMux()
	mux.Handle("/mcp", srv.Handler(transport.WebSocket))
	mux.Handle("/", http.FileServerFS(page))
	return srv, mux
}

func main() {
	addr := flag.String("http", "127.0.0.1:8080", "address to listen on")
	flag.Parse()
	srv, site := newSite()
	if err := srv.ListenAndServe(context.Background(), *addr, site); err != nil {
		log.Fatal(err)
	}
}
