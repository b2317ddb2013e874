package handlers_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/seal"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

func named(name string) handlers.Definition { return tool(name, always(name)) }

func TestMistakesFailAtRegistration(t *testing.T) {
	type (
		misspelt struct {
			Size int `json:"size" minimun:"1"`
		}
		illTyped struct {
			Size int `json:"size" maximum:"many"`
		}
		channel struct{ Feed chan int }
		listed  struct {
			ID []string `json:"id"`
		}
	)
	badCompleter := template[idVars]("c://{id}")
	badCompleter.Complete = map[string]handlers.Completer{"other": nil}
	for _, c := range []struct {
		definition handlers.Definition
		want       []string
	}{
		{named("taken"), []string{`"taken"`, "already"}},
		{named("a b"), []string{`"a b"`}},
		{nil, []string{"nil"}},
		{handlers.Tool[none, int]{Name: "t"}, []string{`"t"`, "Func"}},
		{handlers.Tool[int, int]{Name: "t", Func: echo[int]}, []string{"object"}},
		{handlers.Tool[misspelt, string]{Name: "t", Func: show[misspelt]}, []string{`"t"`, "Size", "minimun"}},
		{handlers.Tool[illTyped, string]{Name: "t", Func: show[illTyped]}, []string{"Size", "maximum"}},
		{tool("t", always(channel{})), []string{"output", "Feed"}},
		{withSchema(`{"$ref":"other.json"}`, 1), []string{"other.json"}},
		{withSchema(`{"$schema":"urn:unknown"}`, 1), []string{"urn:unknown"}},
		{resource("readme"), []string{"scheme"}},
		{resource("x://{id}"), []string{"Template"}},
		{resource("x://%61"), []string{"already", `"x://a"`}},
		{template[idVars]("t://a/{id}"), []string{"t://a/{id}", "t://{id}/b"}},
		{template[none]("u://{id}"), []string{`"id"`, "field"}},
		{template[idVars]("u://a{?id}"), []string{`"id"`, "optional"}},
		{template[listed]("u://{id}"), []string{`"id"`, "one value"}},
		{badCompleter, []string{"other"}},
		{handlers.Method[none, string]{Name: "m", Func: show[none]}, []string{`"m"`, "object"}},
		{handlers.Group{Prefix: "tools/", Items: []handlers.Definition{handlers.Method[none, none]{Name: "list", Func: echo[none]}}}, []string{"built in"}},
	} {
		srv := serve(t, named("taken"), resource("x://a"), template[idVars]("t://{id}/b"))
		has(t, fmt.Sprint(srv.Add(named("fine"), template[idVars]("fine://{id}"), c.definition)), c.want...)
		if err := srv.Add(named("fine"), template[idVars]("fine://{id}")); err != nil {
			t.Errorf("a failed Add left something behind: %v", err)
		}
	}
}

func TestAddAndRemoveWhileServing(t *testing.T) {
	srv := serve(t)
	w := srv.dial(t, newest, nil)
	has(t, w.call("server/discover", ""), `"capabilities":{"logging":{}}`)
	srv.MustAdd(named("b"), named("a"), resource("x://a%20b"), template[idVars]("x://{id}"))
	has(t, w.call("server/discover", ""), `"tools":{"listChanged":true}`, `"subscribe":true`, "completions", "!prompts", "!extensions")
	if items := srv.Items(pipeline.KindTool); len(items) != 2 || items[0] != srv.Item(pipeline.KindTool, "a") {
		t.Errorf("got the items %v", items)
	}
	if !srv.Remove(pipeline.KindTool, "a") || srv.Remove(pipeline.KindTool, "a") || srv.Remove(pipeline.KindPrompt, "b") {
		t.Error("Remove misreports")
	}
	has(t, w.tool("a", `{}`), "unknown tool")
	has(t, w.resource("x://a b"), "fixed")
	srv.Remove(pipeline.KindResource, "x://a%20b")
	has(t, w.resource("x://a b"), "got {a b}")
	srv.Remove(pipeline.KindTemplate, "x://{id}")
	has(t, w.resource("x://a b"), notFound)
}

func TestADefinitionIsCopied(t *testing.T) {
	described := resource("x://a")
	described.Meta, described.Annotations = protocol.Meta{"k": "first"}, &protocol.Annotations{LastModified: "first"}
	srv := serve(t, described)
	described.Meta["k"], described.Annotations.LastModified = "second", "second"
	has(t, srv.dial(t, lastHandshake, nil).call("resources/list", ""), "first", "!second")
}

func TestGroupsAndWrappers(t *testing.T) {
	mark := func(text string) []pipeline.Middleware {
		return []pipeline.Middleware{before(func(_ context.Context, req *pipeline.Request) error {
			req.Metadata().Set("path", req.Metadata().Get("path")+text)
			return nil
		})}
	}
	wrap := func(text string) handlers.Wrapper[none, string] {
		return func(next handlers.Func[none, string]) handlers.Func[none, string] {
			return func(ctx context.Context, in none) (string, error) {
				out, err := next(ctx, in)
				return text + "(" + out + ")", err
			}
		}
	}
	inner := tool("t", func(ctx context.Context) (string, error) {
		req := pipeline.FromContext(ctx)
		target, _ := req.Target()
		return fmt.Sprint(req.Metadata().Get("path"), target.Tags), nil
	})
	inner.Tags, inner.Use, inner.Wrap = []string{"c"}, mark("4"), []handlers.Wrapper[none, string]{wrap("x"), wrap("y")}
	srv := serve(t, handlers.Group{Prefix: "a.", Tags: []string{"a"}, Use: mark("2"), Items: []handlers.Definition{
		handlers.Group{Prefix: "b.", Tags: []string{"b"}, Use: mark("3"), Items: []handlers.Definition{inner}}}})
	srv.Use(pipeline.OnTarget(mark("1")[0]), mark("0")[0])
	has(t, srv.dial(t, newest, nil).tool("a.b.t", `{}`), "x(y(01234[a b c]))")
}

var twoPerPage = mcpipe.Options{Items: handlers.MuxOptions{PageSize: 2}}

func TestPagesSurviveChange(t *testing.T) {
	srv := serveWith(t, twoPerPage, named("b"), named("d"), named("f"), named("h"))
	w := srv.dial(t, newest, nil)
	first := w.call("tools/list", "")
	has(t, first, `"b"`, `"d"`, `!"f"`)
	srv.Remove(pipeline.KindTool, "d")
	srv.Remove(pipeline.KindTool, "f")
	srv.MustAdd(named("a"), named("e"))
	cursor := fmt.Sprintf(`"cursor":%q`, field(first, "nextCursor"))
	has(t, w.call("tools/list", cursor), `"e"`, `"h"`, `!"a"`, `!"b"`, "!nextCursor")
	has(t, w.call("prompts/list", cursor), "-32602")
	has(t, w.call("tools/list", `"cursor":7`), "-32602")
}

func TestPagesAreBoundedInBytes(t *testing.T) {
	sized := func(name string, size int) handlers.Definition {
		definition := tool(name, always(name))
		definition.Description = strings.Repeat("x", size)
		return definition
	}
	options := mcpipe.Options{Items: handlers.MuxOptions{PageBytes: 1000}}
	w := serveWith(t, options, sized("a", 300), sized("b", 300), sized("c", 2000), sized("d", 300)).dial(t, newest, nil)
	cursor := ""
	for _, want := range [][]string{{`"a"`, `"b"`, `!"c"`}, {`"c"`, `!"d"`}, {`"d"`, "!nextCursor"}} {
		page := w.call("tools/list", fmt.Sprintf(`"cursor":%q`, cursor))
		has(t, page, want...)
		cursor = field(page, "nextCursor")
	}
}

func TestChangesUnderLoad(t *testing.T) {
	steady := []string{"a", "c", "e", "g", "i"}
	srv := serveWith(t, twoPerPage, template[idVars]("x://{id}/b"))
	for _, name := range steady {
		srv.MustAdd(named(name))
	}
	var work sync.WaitGroup
	for _, name := range []string{"b-passing", "f-passing"} {
		work.Go(func() {
			for range 200 {
				srv.MustAdd(named(name), template[idVars](name+"://{id}"))
				srv.Remove(pipeline.KindTool, name)
				srv.Remove(pipeline.KindTemplate, name+"://{id}")
			}
		})
	}
	for _, v := range []protocol.Version{newest, lastHandshake} {
		c := mcptest.Connect(t, srv.Server, mcptest.Options{Version: v, Transport: "memory"})
		work.Go(func() {
			for range 40 {
				tools, err := client.All(c.Tools(t.Context()))
				var names []string
				for _, listed := range tools {
					if !strings.HasSuffix(listed.Name, "passing") {
						names = append(names, listed.Name)
					}
				}
				text, readErr := client.Read[string](t.Context(), c.Client, "x://a/b")
				if err != nil || readErr != nil || !slices.Equal(names, steady) || text != "x://{id}/b got {a}" {
					t.Errorf("listed %v, %v; read %q, %v", names, err, text, readErr)
				}
			}
		})
	}
	work.Wait()
}

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"", "MTp0b29sOmI", "MTp0b29sOg", "MTpwcm9tcHQ6Yg", "Mjp0b29sOmI", "Mzp0b29sOmI", "Mjp0b29sOgEwAWI", "=", "MTp0b29sOv8"} {
		f.Add(seed)
	}
	mux := handlers.NewMux(twoPerPage.Items)
	if err := mux.Add(named("a"), named("b"), named("c"), named("d"), named("e")); err != nil {
		f.Fatal(err)
	}
	server := &catalog.Server{Catalog: catalog.Of(mux), Values: context.Background()}
	sealer, err := seal.New(nil, state.NewMemory(), time.Hour)
	if err != nil {
		f.Fatal(err)
	}
	wiring.Of(&server.Public).Sealer = sealer
	f.Fuzz(func(t *testing.T, cursor string) {
		var names string
		for pages := 0; pages == 0 || cursor != ""; pages++ {
			data, _ := jsonrpc.AppendRequest(nil, protocol.IntID(1), protocol.MethodListTools, map[string]string{"cursor": cursor})
			var msg jsonrpc.Message
			if fault := msg.Parse(data, 10); fault != nil {
				t.Fatal(fault)
			}
			ctx, req := server.NewRequest(t.Context(), &msg)
			result, err := mux.ServeMCP(ctx, req)
			if err != nil && pages == 0 && req.ErrorCode(err) == protocol.ErrInvalidParams.Code {
				return
			}
			if err != nil || pages == 3 {
				t.Fatalf("page %d: %v", pages, err)
			}
			page := result.(*protocol.ListResult[protocol.Tool])
			for _, entry := range page.Entries {
				names += entry.Value().Name
			}
			cursor = page.NextCursor
		}
		if !strings.HasSuffix("abcde", names) {
			t.Errorf("the pages hold %q, which is not the rest of the list", names)
		}
	})
}
