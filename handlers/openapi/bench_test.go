package openapi_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/handlers/openapi"
	"github.com/mcpipe/mcpipe/internal/wiretest"
)

type order struct {
	Shop     string `json:"shop"`
	Item     string `json:"item"`
	Quantity int    `json:"quantity"`
}

// BenchmarkCall does the same work in a typed tool, and in a handler behind a description.
func BenchmarkCall(b *testing.B) {
	service := http.NewServeMux()
	service.HandleFunc("POST /shops/{shop}/orders", func(w http.ResponseWriter, r *http.Request) {
		placed := order{Shop: r.PathValue("shop")}
		_ = json.UnmarshalRead(r.Body, &placed)
		w.Header().Set("Content-Type", "application/json")
		_ = json.MarshalWrite(w, placed)
	})
	api, err := openapi.New([]byte(v3+one("post", "/shops/{shop}/orders",
		"requestBody: {content: {application/json: {schema: {properties: {item: {type: string}, quantity: {type: integer}}}}}}")), openapi.Options{Handler: service})
	if err != nil {
		b.Fatal(err)
	}
	srv := mcpipe.New("bench", "1")
	defer func() { _ = srv.Shutdown(context.Background()) }()
	srv.Mount("", api)
	srv.MustAdd(handlers.Tool[order, order]{Name: "typed", Description: "Orders", Func: func(_ context.Context, in order) (order, error) { return in, nil }})
	for _, tool := range []string{"typed", "op"} {
		wiretest.Call{Tool: tool, Arguments: `{"shop":"a","item":"tea","quantity":2}`, Capabilities: "{}", Want: `"item":"tea"`}.Benchmark(b, srv)
	}
}

// BenchmarkNew reads 1,000 operations with 40 parameters each.
func BenchmarkNew(b *testing.B) {
	description := []byte(v3 + "paths:\n")
	for i := range 1000 {
		description = fmt.Appendf(description, "  /things%d:\n    get:\n      parameters:\n", i)
		for j := range 40 {
			description = fmt.Appendf(description, "      - {name: p%d, in: query, schema: {type: array, items: {type: string}}}\n", j)
		}
	}
	for b.Loop() {
		if _, err := openapi.New(description, openapi.Options{Handler: http.HandlerFunc(echo)}); err != nil {
			b.Fatal(err)
		}
	}
}
