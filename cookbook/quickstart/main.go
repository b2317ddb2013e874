// Command quickstart is a small MCP server with a tool, two resource templates
// and a prompt. It serves stdio, or with -http a ServeMux that has /mcp on it.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
)

type summarizeIn struct {
	Numbers   []float64 `json:"numbers" minItems:"1" doc:"Values to average"`
	Precision int       `json:"precision" minimum:"0" maximum:"15" default:"2" doc:"Decimal places of the mean"`
}

type stats struct {
	Mean  float64 `json:"mean"`
	Count int     `json:"count"`
}

func summarize(ctx context.Context, in summarizeIn) (stats, error) {
	count := float64(len(in.Numbers))
	pipeline.Progress(ctx, 0, count, "adding")
	mean := 0.0
	for i, n := range in.Numbers {
		mean += n/float64(i+1) - mean/float64(i+1) // a plain sum could overflow
	}
	pipeline.Progress(ctx, count, count, "done")
	mean, err := strconv.ParseFloat(strconv.FormatFloat(mean, 'f', in.Precision, 64), 64)
	return stats{Mean: mean, Count: len(in.Numbers)}, err
}

type settingVars struct {
	Section string `json:"section"`
	Key     string `json:"key"`
}

type setting struct {
	settingVars
	Value string `json:"value"`
}

func readSetting(_ context.Context, vars settingVars) (setting, error) {
	return setting{vars, fmt.Sprintf("example value of %s.%s", vars.Section, vars.Key)}, nil
}

type reviewIn struct {
	FileName string `json:"file_name" doc:"The file to review"`
}

func review(_ context.Context, in reviewIn) ([]handlers.Message, error) {
	return []handlers.Message{
		handlers.System("You are a careful code reviewer."),
		handlers.User("Please review " + in.FileName),
	}, nil
}

func newServer(dir string) (*mcpipe.Server, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	srv := mcpipe.New("quickstart", "1.0.0")
	srv.OnShutdown(func(context.Context) error { return root.Close() })
	return srv, srv.Add(
		handlers.Tool[summarizeIn, stats]{Name: "summarize", Description: "Gives the mean and count of some numbers.", Func: summarize},
		handlers.Template[settingVars, setting]{URI: "config://{section}/{key}", Name: "config", Description: "One setting", Func: readSetting},
		handlers.Files("file:///{path}", root.FS()),
		handlers.Prompt[reviewIn]{Name: "reviewer", Description: "Asks for a review of a file.", Func: review},
	)
}

func run(addr, dir string) error {
	srv, err := newServer(dir)
	if err != nil {
		return err
	}
	if addr == "" {
		return srv.ServeStdio(context.Background())
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", srv)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	return srv.ListenAndServe(context.Background(), addr, mux)
}

func main() {
	addr := flag.String("http", "", "address to listen on, such as 127.0.0.1:8080; without it, stdio is served")
	dir := flag.String("dir", ".", "directory that file:///{path} serves")
	flag.Parse()
	if err := run(*addr, *dir); err != nil {
		log.Fatal(err)
	}
}
