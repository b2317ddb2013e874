// Command app has a tool whose result a host shows as a chart, under the extension
// MCP Apps. The chart's sliders call a second tool, which the model does not see.
// It serves stdio, or with -http an address.
package main

import (
	"context"
	_ "embed"
	"flag"
	"log"
	"strings"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/protocol"
)

var (
	//go:embed page/index.html
	page string
	//go:embed page/app.mjs
	script string
)

// chart is one document, since a host loads nothing else from this server.
var chart = &handlers.App{
	HTML:          strings.Replace(page, ` src="app.mjs">`, ">"+script, 1),
	PrefersBorder: new(true),
}

func newServer() *mcpipe.Server {
	readOnly := protocol.ToolAnnotations{ReadOnly: true}
	srv := mcpipe.New("savings", "1.0.0")
	srv.MustAdd(
		handlers.Tool[plan, forecast]{
			Name: "forecast_savings", Description: "Shows how monthly savings grow with compound interest.",
			Annotations: readOnly, App: chart, Func: project,
		},
		handlers.Tool[plan, forecast]{
			Name: "adjust_forecast", Description: "Works the forecast out again when the user moves a slider.",
			Annotations: readOnly, Visibility: handlers.AppOnly, Func: project,
		},
	)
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
