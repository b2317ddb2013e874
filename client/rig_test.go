package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

const roleVariable = "CLIENT_TEST_ROLE"

// TestMain lets the test binary be the child process of a test.
func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "":
		goleak.VerifyTestMain(m)
	case "crash":
		os.Exit(7)
	case "stubborn":
		_ = newServer().ServeStdio(context.Background())
		time.Sleep(time.Minute)
	case "banner":
		fmt.Println("Server listening on stdio")
		fallthrough
	default:
		if err := newServer().ServeStdio(context.Background()); err != nil {
			os.Exit(1)
		}
	}
}

func child(role string) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	return cmd
}

type (
	none struct{}
	text struct {
		Text string `json:"text"`
	}
	point struct {
		X int64 `json:"x"`
		Y int64 `json:"y"`
	}
	address struct {
		City string `json:"city"`
		Days int    `json:"days" default:"3"`
	}
	regional struct {
		Region string `json:"region" mcpHeader:"Region"`
	}
)

func tool[In, Out any](name string, f handlers.Func[In, Out]) handlers.Tool[In, Out] {
	return handlers.Tool[In, Out]{Name: name, Func: f}
}

func task[In, Out any](name string, f handlers.Func[In, Out]) handlers.Tool[In, Out] {
	return handlers.Tool[In, Out]{Name: name, Func: f, Task: handlers.TaskOptional}
}

func ship(ctx context.Context, _ none) (string, error) {
	form := handlers.Form[address]{Message: "Where to?"}
	if err := handlers.Ask(ctx, &form); err != nil {
		return "", err
	}
	roots := handlers.Roots{}
	sample := handlers.Sample{Params: protocol.SampleParams{MaxTokens: 9, Messages: []protocol.PromptMessage{handlers.User("greet")}}}
	if err := handlers.Ask(ctx, &roots, &sample, &handlers.Visit{Message: "Pay", URL: "https://shop.example/pay"}); err != nil {
		return "", err
	}
	return fmt.Sprint(form.Answer, roots.Answer, " ", sample.Answer.Content.Text()), nil
}

// newServer returns a server that tests steer through its own tools, so that they
// work on a child process too.
func newServer() *mcpipe.Server {
	srv := mcpipe.New("fixture", "1.2.3", mcpipe.Options{Logger: new(zerolog.Nop()), Instructions: "Be brief.", Items: handlers.MuxOptions{PageSize: 3}})
	events := make(chan string, 100)
	block := func(ctx context.Context, _ none) (string, error) {
		events <- "started"
		<-ctx.Done()
		events <- "cancelled"
		return "", ctx.Err()
	}
	// A task can only be cancelled by a client that has its handle, which polling shows.
	polled := make(chan none)
	notePoll := sync.OnceFunc(func() { close(polled) })
	srv.Use(func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			if req.Method == protocol.MethodGetTask {
				notePoll()
			}
			return next.ServeMCP(ctx, req)
		})
	})
	blockTask := func(ctx context.Context, in none) (string, error) {
		if pipeline.FromContext(ctx).Version.Stateless() {
			<-polled
		}
		return block(ctx, in)
	}
	fail := func(context.Context, none) (string, error) {
		return "", &protocol.Error{Code: 1001, Message: "quota used up", Data: map[string]int{"left": 0}}
	}
	srv.MustAdd(
		tool("echo", func(_ context.Context, in text) (string, error) { return in.Text, nil }),
		tool("swap", func(_ context.Context, in point) (point, error) { return point{in.Y, in.X}, nil }),
		tool("pair", func(_ context.Context, in point) ([]int64, error) { return []int64{in.X, in.Y}, nil }),
		tool("sum", func(_ context.Context, in point) (int64, error) { return in.X + in.Y, nil }),
		tool("epoch", func(context.Context, none) (time.Time, error) { return time.Unix(0, 0).UTC(), nil }),
		tool("region", func(_ context.Context, in regional) (string, error) { return in.Region, nil }),
		tool("sorry", func(context.Context, none) (string, error) { return "", handlers.Failf("out of stock") }),
		tool("quota", fail), task("quota_task", fail),
		tool("block", block), task("block_task", blockTask),
		tool("ship", ship), task("ship_task", ship),
		tool("event", func(ctx context.Context, _ none) (string, error) {
			select {
			case event := <-events:
				return event, nil
			case <-ctx.Done():
				return "", ctx.Err()
			}
		}),
		tool("chatty", func(ctx context.Context, _ none) (string, error) {
			for i := range 3 {
				pipeline.Progress(ctx, float64(i+1), 3, "")
			}
			pipeline.Log(ctx, protocol.LevelDebug, "hidden")
			pipeline.Log(ctx, protocol.LevelWarning, "shown")
			return "done", nil
		}),
		tool("announce", func(ctx context.Context, in text) (string, error) { return "", srv.Announce(ctx, in.Text) }),
		tool("grow", func(context.Context, none) (string, error) {
			return "", srv.Add(tool("new", func(context.Context, none) (string, error) { return "", nil }))
		}),
		handlers.Resource[point]{URI: "map://origin", Func: func(context.Context) (point, error) { return point{1, 2}, nil }},
		handlers.Resource[[]byte]{URI: "map://blob", Func: func(context.Context) ([]byte, error) { return []byte{0, 255}, nil }},
		handlers.Template[text, string]{URI: "note://{text}", Func: func(_ context.Context, in text) (string, error) { return in.Text, nil }},
		handlers.Prompt[text]{
			Name: "say",
			Func: func(_ context.Context, in text) ([]handlers.Message, error) {
				return []handlers.Message{handlers.User(in.Text)}, nil
			},
			Complete: map[string]handlers.Completer{"text": func(_ context.Context, typed string, _ map[string]string) ([]string, error) {
				return []string{typed + "llo"}, nil
			}},
		},
		handlers.Method[text, text]{Name: "acme/upper", Func: func(_ context.Context, in text) (text, error) { return text{strings.ToUpper(in.Text)}, nil }},
		handlers.Method[text, none]{Name: "notifications/acme/note", Func: func(_ context.Context, in text) (none, error) {
			events <- in.Text
			return none{}, nil
		}},
	)
	return srv
}

// deadline returns a context that turns a hang into a failure.
func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func own(t *testing.T, srv *mcpipe.Server) *mcpipe.Server {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		check(t, srv.Shutdown(ctx))
	})
	return srv
}

func host(t *testing.T, h http.Handler) *httptest.Server {
	web := httptest.NewServer(h)
	t.Cleanup(web.Close)
	return web
}

func dial(t *testing.T, url string, o client.Options) *client.Client {
	t.Helper()
	c, err := client.Dial(deadline(t), url, o)
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

var (
	webTransports = []string{pipeline.TransportHTTP, pipeline.TransportSSE, pipeline.TransportWebSocket}
	eras          = []protocol.Version{protocol.V20260728, protocol.V20251125}
)

// connect returns a client of a new server.
func connect(t *testing.T, o client.Options) *client.Client {
	t.Helper()
	var c *client.Client
	var err error
	switch o.Transport {
	case pipeline.TransportStdio:
		c, err = client.Start(deadline(t), child("server"), o)
	case pipeline.TransportMemory:
		srv := own(t, newServer())
		near, far := transport.Pipe()
		go func() { _ = srv.ServeConn(context.Background(), far) }()
		c, err = client.Connect(deadline(t), near, o)
	default:
		return dial(t, host(t, own(t, newServer())).URL, o)
	}
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

func across(t *testing.T, transports []string, versions []protocol.Version, test func(*testing.T, client.Options)) {
	for _, name := range transports {
		for _, v := range versions {
			t.Run(name+"/"+string(v), func(t *testing.T) { test(t, client.Options{Transport: name, Version: v}) })
		}
	}
}

func everywhere(t *testing.T, versions []protocol.Version, test func(*testing.T, client.Options)) {
	across(t, append([]string{pipeline.TransportStdio, pipeline.TransportMemory}, webTransports...), versions, test)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect calls a tool, and compares its result as printed.
func expect[Out any](t *testing.T, c *client.Client, name string, arguments any, want Out) {
	t.Helper()
	got, err := client.Call[Out](deadline(t), c, name, arguments)
	check(t, err)
	same(t, got, want)
}

func same(t *testing.T, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %.300v, want %.300v", got, want)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func says(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want one that says %q", err, want)
	}
}

// later runs a call in the background.
func later(ctx context.Context, c *client.Client, name string) <-chan error {
	failed := make(chan error, 1)
	go func() {
		_, err := c.CallTool(ctx, name, nil)
		failed <- err
	}()
	return failed
}
