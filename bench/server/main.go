// Command server serves the benchmark fixture (see ../README.md) on mcpipe,
// with its public API and default settings.
package main

import (
	"context"
	"flag"
	"log"
	"math"
	"net/http"
	_ "net/http/pprof" // served only under -pprof
	"os/exec"
	"runtime"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/bench/internal/fixture"
	"github.com/mcpipe/mcpipe/bench/internal/tools"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/handlers/proxy"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/state/redis"
)

var (
	profileAddr = flag.String("pprof", "", "address at which to serve /debug/pprof")
	keysURL     = flag.String("production", "", "URL of a JWKS; adds metrics, log, JWT, rate limit and filter")
	redisAddr   = flag.String("redis", "", "address of a Redis server that holds the sessions")
)

func main() {
	if err := serve(fixture.ParseFlags()); err != nil {
		log.Fatal(err)
	}
}

func serve(flags fixture.Flags) error {
	if *profileAddr != "" {
		go func() { log.Fatal(http.ListenAndServe(*profileAddr, nil)) }()
	} else {
		runtime.MemProfileRate = 0 // as in the peers, which do not link pprof
	}
	if flags.Client != "" {
		return runClient(flags)
	}
	options := mcpipe.Options{Items: handlers.MuxOptions{PageSize: math.MaxInt32, PageBytes: math.MaxInt32}}
	if *redisAddr != "" {
		options.Backend = redis.New(goredis.NewClient(&goredis.Options{Addr: *redisAddr}), "bench")
	}
	srv := mcpipe.New("bench", "1", options)
	if flags.Upstream == "" {
		addItems(srv, flags)
	} else {
		srv.Mount("", proxy.New(upstreamAt(flags.Upstream)))
	}
	if *keysURL != "" {
		stack, err := production(*keysURL)
		if err != nil {
			return err
		}
		srv.Use(stack...)
	}
	if flags.Filter {
		srv.Use(middleware.Filter(byRoleHeader))
	}
	if flags.HTTP == "" {
		return srv.ServeStdio(context.Background())
	}
	return flags.Listen(srv)
}

func upstreamAt(target string) proxy.Upstream {
	if strings.Contains(target, "://") {
		return proxy.Upstream{URL: target}
	}
	return proxy.Upstream{Command: func(*pipeline.Caller) *exec.Cmd { return exec.CommandContext(context.Background(), target) }}
}

var hideAdmin = middleware.HideTags(tools.AdminTag)

func byRoleHeader(ctx context.Context, req *pipeline.Request) (pipeline.View, error) {
	if req.Header().Get("X-Role") == "admin" {
		return nil, nil
	}
	return hideAdmin(ctx, req)
}
