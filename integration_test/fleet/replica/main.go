// Command replica is the server of the fleet tests. The User header names the
// caller and its tenant, and only "admin" sees items tagged so.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state/redis"
)

type input struct {
	Text   string `json:"text,omitzero"`
	Tenant string `json:"tenant,omitzero"`
	Number int    `json:"number,omitzero"`
}

func tool(name string, call handlers.Func[input, string]) handlers.Tool[input, string] {
	return handlers.Tool[input, string]{Name: name, Func: call}
}

func echo(_ context.Context, in input) (string, error) { return in.Text, nil }

func session(ctx context.Context) pipeline.Session { return pipeline.FromContext(ctx).Session() }

func ask(ctx context.Context, _ input) (string, error) {
	first, err := pipeline.Once(ctx, "first", func() (string, error) {
		log.Print("ask began")
		return "hello ", nil
	})
	if err != nil {
		return "", err
	}
	form := handlers.Form[input]{Key: "name", Message: "Who is there?"}
	err = handlers.Ask(ctx, &form)
	return first + form.Answer.Text, err
}

// charge has an effect, asks twice, and returns the length of the answers.
func charge(ctx context.Context, _ input) (string, error) {
	log.Print("charged")
	length := 0
	for _, key := range []string{"first", "second"} {
		form := handlers.Form[input]{Key: key, Message: "Who is there?"}
		if err := handlers.Ask(ctx, &form); err != nil {
			return "", err
		}
		length += len(form.Answer.Text)
		pipeline.Progress(ctx, float64(length), 0, key)
	}
	return strconv.Itoa(length), nil
}

func large(ctx context.Context, in input) (string, error) {
	pipeline.Progress(ctx, 1, 2, "making")
	return strings.Repeat("x", in.Number), nil
}

func items(srv *mcpipe.Server) []handlers.Definition {
	released := make(chan struct{}, 1)
	wait := func(ctx context.Context, in input) (string, error) {
		log.Print("began ", in.Text)
		pipeline.Progress(ctx, 1, 2, "waiting")
		select {
		case <-released:
			pipeline.Progress(ctx, 2, 2, "released")
			log.Print("finished ", in.Text)
			return "finished " + in.Text, nil
		case <-ctx.Done():
			log.Print("cancelled ", in.Text)
			return "", ctx.Err()
		}
	}
	read := func(context.Context) (string, error) { return "text", nil }
	return []handlers.Definition{
		tool("echo", echo), tool("wait", wait), tool("charge", charge), tool("large", large),
		handlers.Tool[input, string]{Name: "ask", Func: ask, Annotations: protocol.ToolAnnotations{Idempotent: true}},
		handlers.Tool[input, string]{Name: "large_task", Task: handlers.TaskRequired, Func: large},
		tool("nap", func(_ context.Context, in input) (string, error) {
			log.Print("napping")
			time.Sleep(time.Duration(in.Number) * time.Millisecond)
			return "rested", nil
		}),
		tool("notify_large", func(ctx context.Context, in input) (string, error) {
			return "ok", srv.Notify(ctx, in.Text, "notifications/poke", input{Text: strings.Repeat("x", in.Number)})
		}),
		handlers.Tool[input, string]{Name: "wait_task", Task: handlers.TaskRequired, Func: wait},
		handlers.Tool[input, string]{Name: "ask_task", Task: handlers.TaskRequired, Func: ask},
		handlers.Tool[input, string]{Name: "limited", Func: echo,
			Use: []pipeline.Middleware{middleware.RateLimit("limited", middleware.Rate{Limit: 4, Per: time.Hour})}},
		handlers.Resource[string]{URI: "note://a", Func: read},
		handlers.Resource[string]{URI: "note://b", Func: read},
		handlers.Resource[string]{URI: "note://admin", Tags: []string{"admin"}, Func: read},
		tool("release", func(context.Context, input) (string, error) {
			released <- struct{}{}
			return "ok", nil
		}),
		tool("describe", func(ctx context.Context, _ input) (string, error) {
			s := session(ctx)
			uris, err := s.(wiring.Subscriber).Subscriptions(ctx)
			req := pipeline.FromContext(ctx)
			return fmt.Sprintf("%s %s %s %s %s", req.Version, req.ClientInfo().Name, s.LogLevel(), s.Value("kept"), uris), err
		}),
		tool("id", func(ctx context.Context, _ input) (string, error) { return session(ctx).ID(), nil }),
		tool("keep", func(ctx context.Context, in input) (string, error) {
			return "ok", session(ctx).SetValue(ctx, "kept", in.Text)
		}),
		tool("announce", func(ctx context.Context, in input) (string, error) {
			if in.Tenant != "" {
				return "ok", srv.AnnounceTo(ctx, pipeline.Audience{Tenant: in.Tenant}, in.Text)
			}
			return "ok", srv.Announce(ctx, in.Text)
		}),
		tool("add_admin_tool", func(context.Context, input) (string, error) {
			return "ok", srv.Add(handlers.Tool[input, string]{Name: pipeline.NewID(), Tags: []string{"admin"}, Func: echo})
		}),
		tool("add_tool", func(context.Context, input) (string, error) { return "ok", srv.Add(tool(pipeline.NewID(), echo)) }),
		tool("notify", func(ctx context.Context, in input) (string, error) {
			switch err := srv.Notify(ctx, in.Text, "notifications/poke", nil); {
			case errors.Is(err, protocol.ErrSessionNotFound):
				return "no session", nil
			case errors.Is(err, pipeline.ErrNoListener):
				return "no listener", nil
			default:
				return "ok", err
			}
		}),
		tool("disconnect", func(ctx context.Context, in input) (string, error) { return "ok", srv.Disconnect(ctx, in.Text) }),
	}
}

func identify(next pipeline.Handler) pipeline.Handler {
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		user := req.Header().Get("User")
		req.SetCaller(&pipeline.Caller{Subject: user, Tenant: user})
		_ = req.Narrow(ctx, func(context.Context, *pipeline.Request) (pipeline.View, error) {
			return func(target pipeline.Target) bool { return user == "admin" || !target.HasTag("admin") }, nil
		})
		return next.ServeMCP(ctx, req)
	})
}

func reportEnd(next pipeline.Handler) pipeline.Handler {
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		defer log.Print("a listen has ended")
		return next.ServeMCP(ctx, req)
	})
}

func main() {
	var options mcpipe.Options
	addr := flag.String("http", "", "address to listen on")
	url := flag.String("redis", "", "URL of Redis")
	flag.IntVar(&options.Limits.Sessions, "sessions", 0, "most sessions in this process")
	flag.Func("key", "a seal key", func(key string) error {
		options.SealKeys = append(options.SealKeys, []byte(strings.Repeat(key, 32)))
		return nil
	})
	flag.Parse()
	connection, err := goredis.ParseURL(*url)
	if err != nil {
		log.Fatal(err)
	}
	options.Backend = redis.New(goredis.NewClient(connection), "fleet")
	srv := mcpipe.New("replica", "1.0.0", options)
	srv.Use(identify, middleware.ForMethods(reportEnd, protocol.MethodListen))
	srv.MustAdd(items(srv)...)
	mux := http.NewServeMux()
	mux.Handle("/mcp", srv)
	if err := srv.ListenAndServe(context.Background(), *addr, mux); err != nil {
		log.Fatal(err)
	}
}
