// Package access_test tests auth and filtering over real transports.
package access_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

type object = map[string]any

var transports = []string{pipeline.TransportHTTP, pipeline.TransportSSE, pipeline.TransportWebSocket, pipeline.TransportMemory}

func newServer(t *testing.T, use ...pipeline.Middleware) *mcpipe.Server {
	srv := mcpipe.New("access", "1", mcpipe.Options{Logger: new(zerolog.Nop()), Items: handlers.MuxOptions{PageSize: 2}})
	srv.Use(use...)
	t.Cleanup(func() { _ = srv.Shutdown(context.Background()) })
	return srv
}

func connect(t *testing.T, srv *mcpipe.Server, options client.Options) *client.Client {
	t.Helper()
	var c *client.Client
	var err error
	if options.Transport == pipeline.TransportMemory {
		ours, theirs := transport.Pipe()
		go func() { _ = srv.ServeConn(context.Background(), theirs) }()
		options.Transport = ""
		c, err = client.Connect(t.Context(), ours, options)
	} else {
		web := httptest.NewServer(srv)
		t.Cleanup(web.Close)
		c, err = client.Dial(t.Context(), web.URL, options)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

type arguments struct {
	Size string `json:"size" enum:"small,large"`
}

// definition returns an item of one of the five kinds. Their names are alike, to provoke hints.
func definition(kind, n int, tags []string, use []pipeline.Middleware) handlers.Definition {
	name := fmt.Sprint("item", n)
	text := func(_ context.Context, in arguments) (string, error) { return name + in.Size, nil }
	return []handlers.Definition{
		handlers.Tool[arguments, string]{Name: name, Tags: tags, Use: use, Func: text, Task: handlers.TaskRequired * handlers.TaskMode(n/5),
			Annotations: protocol.ToolAnnotations{Destructive: new(n%2 == 0)}},
		handlers.Prompt[arguments]{Name: name, Tags: tags, Use: use, Func: func(context.Context, arguments) ([]handlers.Message, error) {
			return []handlers.Message{handlers.User(name)}, nil
		}},
		handlers.Resource[string]{URI: "fixed://" + name, Tags: tags, Use: use, Func: func(context.Context) (string, error) { return name, nil }},
		handlers.Template[arguments, string]{URI: name + "://x/{size}", Tags: tags, Use: use, Func: text},
		handlers.Method[arguments, arguments]{Name: "acme/" + name, Tags: tags, Use: use,
			Func: func(_ context.Context, in arguments) (arguments, error) { return in, nil }},
	}[kind]
}

func pick[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

func randomRequest(r *rand.Rand) (string, object) {
	name := fmt.Sprint("item", r.IntN(7))
	size := pick(r, "small", "large", "wrong", "..", "%zz")
	uri := pick(r, "fixed://"+name, name+"://x/"+size)
	args := pick(r, object{"size": size}, object{}, object{"Size": 1})
	ref := pick(r, object{"type": "ref/prompt", "name": name}, object{"type": "ref/resource", "uri": name + "://x/{size}"})
	switch method := pick(r, "tools/call", "prompts/get", "resources/read", "resources/subscribe", "resources/unsubscribe",
		"resources/list_subscriptions", "completion/complete", "acme/"+name); method {
	case "tools/call", "prompts/get":
		return method, object{"name": name, "arguments": args}
	case "completion/complete":
		return method, object{"ref": ref, "argument": object{"name": pick(r, "size", "other"), "value": ""}}
	case "acme/" + name:
		return method, args
	default:
		return method, object{"uri": uri}
	}
}

// reply returns all that a client can tell from a request's answer.
func reply(ctx context.Context, c *client.Client, method string, params object) string {
	var result jsontext.Value
	err := c.Do(ctx, method, params, &result)
	if e, ok := errors.AsType[*protocol.Error](err); ok {
		return fmt.Sprint(e.Code, e.Message, e.Data, e.Status, e.Challenge)
	}
	return fmt.Sprint(result, err)
}

// transcript returns what a client learns from a run of random requests.
func transcript(t *testing.T, c *client.Client, seed uint64) []string {
	ctx, r := t.Context(), rand.New(rand.NewPCG(seed, 1))
	lines := []string{reply(ctx, c, "server/discover", nil)}
	for _, method := range []string{"tools/list", "prompts/list", "resources/list", "resources/templates/list"} {
		for params := (object{}); params != nil; {
			lines = append(lines, reply(ctx, c, method, params))
			var page struct {
				Next string `json:"nextCursor"`
			}
			if err := c.Do(ctx, method, params, &page); err != nil {
				t.Fatal(err)
			}
			if params = (object{"cursor": page.Next}); page.Next == "" {
				params = nil
			}
		}
	}
	for range 40 {
		method, params := randomRequest(r)
		lines = append(lines, fmt.Sprint(method, params, reply(ctx, c, method, params)))
	}
	if c.Version().Stateless() {
		sub, err := c.Subscribe(ctx, protocol.Interests{URIs: []string{"fixed://item0", "fixed://item1", "item2://x/small", "item3://x/large"}})
		if err != nil { // a visible resource may ask for a scope
			return append(lines, err.Error())
		}
		lines = append(lines, fmt.Sprint(sub.Accepted))
		sub.Close()
	}
	return lines
}

// Two servers have the same middleware. One also has the items that its filters
// hide. No client can tell them apart.
func TestHiddenIsAbsent(t *testing.T) {
	hiddenItems := 0
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		tags := []string{"a", "b", "c", "d"}
		r.Shuffle(len(tags), func(i, j int) { tags[i], tags[j] = tags[j], tags[i] })
		banned := tags[:1+r.IntN(2)]
		use := []pipeline.Middleware{middleware.Confirm, middleware.ForTags(middleware.RequireScopes("x"), pick(r, tags...)), middleware.Log(middleware.LogOptions{Arguments: true})}
		for _, tag := range banned {
			use = append(use, middleware.Filter(pick(r, middleware.HideTags(tag), middleware.TagNeedsRole(tag, "r"), middleware.TagNeedsScope(tag, "s"))))
		}
		r.Shuffle(len(use), func(i, j int) { use[i], use[j] = use[j], use[i] })
		options := client.Options{Transport: pick(r, transports...), Version: pick(r, protocol.Versions()...), NoTasks: r.IntN(2) == 0}

		t.Run(fmt.Sprint(seed, options.Transport, options.Version), func(t *testing.T) {
			full, pruned := newServer(t, use...), newServer(t, use...)
			for i := range 5 * 6 {
				own := []string{pick(r, tags...), pick(r, tags...)}[:r.IntN(3)]
				item := definition(i%5, i/5, own, pick(r, nil, nil, []pipeline.Middleware{middleware.RequireScopes("y")}))
				if full.MustAdd(item); slices.ContainsFunc(own, func(tag string) bool { return slices.Contains(banned, tag) }) {
					hiddenItems++
				} else {
					pruned.MustAdd(item)
				}
			}
			got, want := transcript(t, connect(t, full, options), seed), transcript(t, connect(t, pruned, options), seed)
			for i := range min(len(got), len(want)) {
				if got[i] != want[i] {
					t.Fatalf("hidden: %s\nabsent: %s", got[i], want[i])
				}
			}
		})
	}
	if hiddenItems < 300 {
		t.Errorf("only %d items were hidden", hiddenItems)
	}
}
