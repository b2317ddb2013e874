// Command service adds MCP to an existing web service, which keeps its ServeMux,
// its own auth middleware and its SQL database. The addition is in mcp.go.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"log"
)

func main() {
	addr := flag.String("http", "127.0.0.1:8080", "address to listen on")
	path := flag.String("db", ":memory:", "SQLite database")
	flag.Parse()
	ctx, key := context.Background(), rand.Text()
	s, err := open(ctx, *path)
	if err == nil {
		err = s.addAccount(ctx, "demo", key)
	}
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("to use the demo account, send the header X-Key: %s", key)
	mux := s.routes()
	srv := s.mountMCP(mux)
	srv.OnShutdown(func(context.Context) error { return s.db.Close() })
	if err := srv.ListenAndServe(ctx, *addr, mux); err != nil {
		log.Fatal(err)
	}
}
