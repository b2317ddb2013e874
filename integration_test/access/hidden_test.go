// Package access_test tests auth and filtering over real transports.
package access_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"slices"
	"strings"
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
		handlers.Template[arguments, string]{URI: name + "://x/{size}", Tags: tags, Use: use, Func: text,
			List: func(_ context.Context, page handlers.Page[arguments]) ([]handlers.Listed[arguments], error) {
				all := []handlers.Listed[arguments]{{Vars: arguments{"large"}}, {Vars: arguments{"small"}}}
				return slices.DeleteFunc(all, func(l handlers.Listed[arguments]) bool { return l.Vars.Size <= page.After.Size }), nil
			}},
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

// An item is a definition with the kind and the name that it has.
type item struct {
	handlers.Definition
	kind pipeline.Kind
	name string
}

// Each of these returns a server that has items from one kind of source, behind
// guards and filters.
var sources = map[string]func(t *testing.T, items []item, guards, filters []pipeline.Middleware) *mcpipe.Server{
	"own": func(t *testing.T, items []item, guards, filters []pipeline.Middleware) *mcpipe.Server {
		return holding(t, items, slices.Concat(guards[:1], filters, guards[1:]))
	},
	"mux": func(t *testing.T, items []item, guards, filters []pipeline.Middleware) *mcpipe.Server {
		mux := handlers.NewMux(handlers.MuxOptions{})
		if err := mux.Add(definitionsOf(items)...); err != nil {
			t.Fatal(err)
		}
		return mounting(t, mux, slices.Concat(guards, filters))
	},
	"dynamic": func(t *testing.T, items []item, guards, filters []pipeline.Middleware) *mcpipe.Server {
		return mounting(t, dynamic(items), slices.Concat(filters, guards))
	},
	"dynamic in a server": func(t *testing.T, items []item, guards, filters []pipeline.Middleware) *mcpipe.Server {
		return mounting(t, mounting(t, dynamic(items), guards), filters)
	},
	"table": func(t *testing.T, items []item, guards, filters []pipeline.Middleware) *mcpipe.Server {
		return mounting(t, &table{rows: func(_ context.Context, kind pipeline.Kind) (map[string]handlers.Definition, error) {
			rows := map[string]handlers.Definition{}
			for _, i := range items {
				if i.kind == kind && kind != pipeline.KindTemplate {
					rows[i.name] = i.Definition
				}
			}
			return rows, nil
		}}, slices.Concat(guards, filters))
	},
	"server filtered outside": func(t *testing.T, items []item, guards, filters []pipeline.Middleware) *mcpipe.Server {
		return mounting(t, holding(t, items, guards), filters)
	},
	"server filtered inside": func(t *testing.T, items []item, guards, filters []pipeline.Middleware) *mcpipe.Server {
		return mounting(t, holding(t, items, filters), guards)
	},
	"server in a server": func(t *testing.T, items []item, guards, filters []pipeline.Middleware) *mcpipe.Server {
		return mounting(t, mounting(t, holding(t, items, guards[1:]), filters), guards[:1])
	},
}

func definitionsOf(items []item) (definitions []handlers.Definition) {
	for _, i := range items {
		definitions = append(definitions, i.Definition)
	}
	return definitions
}

func dynamic(items []item) handlers.Dynamic {
	of := func(kinds ...pipeline.Kind) func(context.Context) ([]handlers.Definition, error) {
		return func(context.Context) ([]handlers.Definition, error) {
			return definitionsOf(slices.DeleteFunc(slices.Clone(items), func(i item) bool { return !slices.Contains(kinds, i.kind) })), nil
		}
	}
	return handlers.Dynamic{Tools: of(pipeline.KindTool), Prompts: of(pipeline.KindPrompt), Methods: of(pipeline.KindMethod),
		Resources: of(pipeline.KindResource, pipeline.KindTemplate)}
}

func holding(t *testing.T, items []item, use []pipeline.Middleware) *mcpipe.Server {
	srv := newServer(t, use...)
	srv.MustAdd(definitionsOf(items)...)
	return srv
}

func mounting(t *testing.T, source pipeline.Source, use []pipeline.Middleware) *mcpipe.Server {
	srv := newServer(t, use...)
	srv.Mount("", source)
	return srv
}

// Two servers have the same middleware. One also has the items that its filters
// hide. No client can tell them apart, whatever the items' source.
func TestHiddenIsAbsent(t *testing.T) {
	names := slices.Sorted(maps.Keys(sources))
	hiddenItems, served := 0, map[string]int{}
	for seed := range uint64(10 * len(names)) {
		r := rand.New(rand.NewPCG(seed, 0))
		tags := []string{"a", "b", "c", "d"}
		r.Shuffle(len(tags), func(i, j int) { tags[i], tags[j] = tags[j], tags[i] })
		banned := tags[:1+r.IntN(2)]
		guards := []pipeline.Middleware{middleware.Confirm, middleware.ForTags(middleware.RequireScopes("x"), pick(r, tags...)), middleware.Log(middleware.LogOptions{Arguments: true})}
		r.Shuffle(len(guards), func(i, j int) { guards[i], guards[j] = guards[j], guards[i] })
		var filters []pipeline.Middleware
		for _, tag := range banned {
			filters = append(filters, middleware.Filter(pick(r, middleware.HideTags(tag), middleware.TagNeedsRole(tag, "r"), middleware.TagNeedsScope(tag, "s"))))
		}
		options := client.Options{Transport: pick(r, transports...), Version: pick(r, protocol.Versions()...), NoTasks: r.IntN(2) == 0}
		source := names[int(seed)%len(names)]

		t.Run(fmt.Sprint(source, "/", seed, options.Transport, options.Version), func(t *testing.T) {
			var all, visible []item
			for i := range 5 * 6 {
				own := []string{pick(r, tags...), pick(r, tags...)}[:r.IntN(3)]
				it := item{definition(i%5, i/5, own, pick(r, nil, nil, []pipeline.Middleware{middleware.RequireScopes("y")})),
					[]pipeline.Kind{pipeline.KindTool, pipeline.KindPrompt, pipeline.KindResource, pipeline.KindTemplate, pipeline.KindMethod}[i%5],
					fmt.Sprint([]string{"", "", "fixed://", "", "acme/"}[i%5], "item", i/5)}
				all = append(all, it)
				if slices.ContainsFunc(own, func(tag string) bool { return slices.Contains(banned, tag) }) {
					hiddenItems++
				} else {
					visible = append(visible, it)
				}
			}
			full, pruned := sources[source](t, all, guards, filters), sources[source](t, visible, guards, filters)
			got, want := transcript(t, connect(t, full, options), seed), transcript(t, connect(t, pruned, options), seed)
			for i := range min(len(got), len(want)) {
				if got[i] != want[i] {
					t.Fatalf("hidden: %s\nabsent: %s", got[i], want[i])
				}
				if strings.Contains(got[i], `"text":"item`) {
					served[source]++
				}
			}
		})
	}
	if hiddenItems < 300 || len(served) != len(sources) {
		t.Errorf("only %d items were hidden, and the sources served %v", hiddenItems, served)
	}
}
