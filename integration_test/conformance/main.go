// Command conformance is the server that the official MCP conformance suite is
// run against. It has default options, and serves every revision at /mcp.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/state/redis"
)

// none is the input of an item that takes no arguments.
type none = struct{}

// tool returns a tool without arguments.
func tool[Out any](name, description string, call func(context.Context) (Out, error)) handlers.Tool[none, Out] {
	return handlers.Tool[none, Out]{Name: name, Description: description,
		Func: func(ctx context.Context, _ none) (Out, error) { return call(ctx) }}
}

func always[Out any](out Out) func(context.Context) (Out, error) {
	return func(context.Context) (Out, error) { return out, nil }
}

// trigger returns a tool that changes a list and leaves it as it was, so that
// replicas go on offering the same items.
func trigger(srv *mcpipe.Server, name string, kind pipeline.Kind, define func(name string) handlers.Definition) handlers.Definition {
	return tool(name, "Changes the list of "+string(kind)+"s.", func(context.Context) (string, error) {
		passing := "passing_" + pipeline.NewID()
		defer srv.Remove(kind, passing)
		return "changed", srv.Add(define(passing))
	})
}

func run(addr, redisURL string) error {
	var options mcpipe.Options
	if redisURL != "" {
		settings, err := goredis.ParseURL(redisURL)
		if err != nil {
			return err
		}
		client := goredis.NewClient(settings)
		defer func() { _ = client.Close() }()
		options.Backend = redis.New(client, "conformance:")
	}
	srv := mcpipe.New("mcpipe-conformance", "1.0.0", options)
	srv.MustAdd(tools(), resources(), prompts(), questions(), tasks(),
		trigger(srv, "test_trigger_tool_change", pipeline.KindTool, func(name string) handlers.Definition {
			return tool(name, "Is here for a moment.", always("still here"))
		}),
		trigger(srv, "test_trigger_prompt_change", pipeline.KindPrompt, func(name string) handlers.Definition {
			return prompt(name, "Is here for a moment.", handlers.User("still here"))
		}),
	)
	mux := http.NewServeMux()
	mux.Handle("/mcp", srv)
	return srv.ListenAndServe(context.Background(), addr, mux)
}

func main() {
	addr := flag.String("http", "127.0.0.1:3000", "address to listen on")
	redisURL := flag.String("redis", "", "URL of a Redis server to share with replicas, such as redis://127.0.0.1:6379")
	flag.Parse()
	if err := run(*addr, *redisURL); err != nil {
		log.Fatal(err)
	}
}
