// Command task has a long-running tool that reports progress. A client with the
// tasks extension gets a handle at once and fetches the result later; any other
// gets an ordinary call. It serves stdio, or with -http an address.
package main

import (
	"context"
	"flag"
	"log"
	"time"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
)

type renderIn struct {
	Frames int `json:"frames" minimum:"1" maximum:"3000" default:"10" doc:"How many frames to render, at a second each"`
}

type film struct {
	Frames int `json:"frames"`
}

// render is written as any tool is. Its context ends when the client cancels,
// the task expires, or a shutdown runs out of time.
func render(ctx context.Context, in renderIn) (film, error) {
	var out film
	for out.Frames < in.Frames {
		select {
		case <-ctx.Done():
			return out, ctx.Err()
		case <-time.After(time.Second): // stands in for the work
		}
		out.Frames++
		pipeline.Progress(ctx, float64(out.Frames), float64(in.Frames), "frames")
	}
	return out, nil
}

func newServer() *mcpipe.Server {
	srv := mcpipe.New("studio", "1.0.0")
	srv.MustAdd(handlers.Tool[renderIn, film]{Name: "render", Description: "Renders a film.", Task: handlers.TaskOptional, Func: render})
	return srv
}

func run(addr string) error {
	if addr == "" {
		return newServer().ServeStdio(context.Background())
	}
	return newServer().ListenAndServe(context.Background(), addr, nil)
}

func main() {
	addr := flag.String("http", "", "address to listen on, such as 127.0.0.1:8080; without it, stdio is served")
	flag.Parse()
	if err := run(*addr); err != nil {
		log.Fatal(err)
	}
}
