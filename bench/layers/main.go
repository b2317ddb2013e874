// Command layers serves the fixture's filler tools on mcpipe, through one of the
// layers that a plain server does without (see ../README.md).
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"net/http"
	_ "net/http/pprof" // served only under -pprof

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/bench/internal/fixture"
	"github.com/mcpipe/mcpipe/bench/internal/tools"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/middleware/login"
	"github.com/mcpipe/mcpipe/middleware/search"
	"github.com/mcpipe/mcpipe/state/bolt"
)

var (
	profileAddr = flag.String("pprof", "", "address at which to serve /debug/pprof")
	via         = flag.String("via", "plain", "how the tools are served: plain, source, dynamic, mount or search")
	issuer      = flag.String("login", "", "issuer of an OpenID provider that users must sign in with")
	boltFile    = flag.String("bolt", "", "file that holds the sessions")
)

func main() {
	if err := serve(fixture.ParseFlags()); err != nil {
		log.Fatal(err)
	}
}

func serve(flags fixture.Flags) error {
	if *profileAddr != "" {
		go func() { log.Fatal(http.ListenAndServe(*profileAddr, nil)) }()
	}
	options := mcpipe.Options{Items: handlers.MuxOptions{PageSize: math.MaxInt32, PageBytes: math.MaxInt32}}
	srv, err := newServer(options, flags.Tools)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", srv)
	if *issuer != "" {
		signIn, err := login.New(login.Options{
			URL:      "http://" + flags.HTTP + "/mcp",
			Provider: login.OIDC(*issuer, fixture.Audience, "secret"),
			Allow:    login.Domain("example.com"),
			Logger:   new(zerolog.New(log.Writer()).Level(zerolog.WarnLevel)),
		})
		if err != nil {
			return err
		}
		srv.Use(middleware.Auth(middleware.AuthOptions{Verifier: signIn, Resource: signIn.Resource()}))
		signIn.Mount(mux)
	}
	return http.ListenAndServe(flags.HTTP, mux)
}

func newServer(options mcpipe.Options, count int) (srv *mcpipe.Server, err error) {
	if *boltFile != "" {
		if options.Backend, err = bolt.Open(*boltFile); err != nil {
			return nil, err
		}
	}
	definitions := make([]handlers.Definition, count)
	for i := range definitions {
		definitions[i] = tools.Filler(i)
	}
	srv = mcpipe.New("bench", "1", options)
	switch *via {
	case "plain":
		err = srv.Add(definitions...)
	case "search":
		srv.Use(search.New(search.Options{}))
		err = srv.Add(definitions...)
	case "mount":
		inner := mcpipe.New("inner", "1", options)
		err = inner.Add(definitions...)
		srv.Mount(fixture.Prefix, inner)
	case "dynamic":
		srv.Mount(fixture.Prefix, handlers.Dynamic{Tools: func(context.Context) ([]handlers.Definition, error) { return definitions, nil }})
	case "source":
		var source sortedSource
		source, err = newSortedSource(definitions)
		srv.Mount(fixture.Prefix, source)
	default:
		err = fmt.Errorf("unknown -via %q", *via)
	}
	return srv, err
}
