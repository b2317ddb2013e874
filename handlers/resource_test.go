package handlers_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/protocol"
)

type (
	idVars struct {
		ID string `json:"id"`
	}
	searchVars struct {
		Q    string   `json:"q,omitzero"`
		Page int      `json:"page" default:"1"`
		Tags []string `json:"tag,omitzero"`
	}
)

func template[Vars any](uri string, tags ...string) handlers.Template[Vars, string] {
	return handlers.Template[Vars, string]{URI: uri, Tags: tags,
		Func: func(_ context.Context, vars Vars) (string, error) { return fmt.Sprintf("%s got %v", uri, vars), nil }}
}

func resource(uri string, tags ...string) handlers.Resource[string] {
	return handlers.Resource[string]{URI: uri, Tags: tags, Func: always("fixed " + uri)}
}

const notFound = "resource not found"

func TestURIs(t *testing.T) {
	w := serve(t, template[handlers.FileVars]("file:///{path}"), template[handlers.FileVars]("file:///etc/{path}"),
		template[idVars]("user://{id}"), resource("user://me"), template[searchVars]("find://all{?q,page,tag*}")).dial(t, newest, nil)
	for uri, want := range map[string]string{
		"file:///tmp/demo.txt":              "file:///{path} got {tmp/demo.txt}",
		"file:///tmp%2Fdemo.txt":            "file:///{path} got {tmp/demo.txt}",
		"file:///etc/hosts":                 "file:///etc/{path} got {hosts}",
		"user://a@b.c":                      "got {a@b.c}",
		"user://a%2520b":                    "got {a%20b}",
		"user://me":                         "fixed user://me",
		"find://all":                        "got { 1 []}",
		"find://all?tag=a&page=2&q=x&tag=b": "got {x 2 [a b]}",
	} {
		has(t, w.resource(uri), want, fmt.Sprintf(`"uri":%q`, uri))
	}
	for uri, want := range map[string]string{
		"file:///a/../b":           `\"..\" segment`,
		"file:///a/%2e%2E/b":       `\"..\" segment`,
		"file:///a%2F..%5Cb":       `\"..\" segment`,
		"user://a/b":               notFound,
		"user://%ff":               notFound,
		"find://all?page=1&page=2": "repeated",
		"find://all?page=x":        "page",
		"":                         "needs a",
	} {
		has(t, w.resource(uri), "-32602", want)
	}
}

func TestResourceContents(t *testing.T) {
	srv := serve(t, resource("x://text"),
		handlers.Resource[[]byte]{URI: "x://bytes", Func: always([]byte(nil))},
		handlers.Resource[idVars]{URI: "x://json", Func: always(idVars{"a"})},
		handlers.Resource[[]protocol.ResourceContents]{URI: "x://empty", Func: always([]protocol.ResourceContents{})},
		handlers.Resource[string]{URI: "x://gone", Func: failing(fmt.Errorf("row: %w", protocol.ErrResourceNotFound))})
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		w, code := srv.dial(t, v, nil), "-32002"
		has(t, w.resource("x://text"), `{"uri":"x://text","mimeType":"text/plain","text":"fixed x://text"}`)
		has(t, w.resource("x://bytes"), `"mimeType":"application/octet-stream","blob":""`)
		has(t, w.resource("x://json"), `"mimeType":"application/json","text":"{\n  \"id\": \"a\"\n}"`)
		if v.Stateless() {
			code = "-32602"
		}
		for _, uri := range []string{"x://empty", "x://gone", "x://never"} {
			has(t, w.resource(uri), fmt.Sprintf(`"code":%s,"message":"resource not found: \"%s\"","data":{"uri":"%[2]s"}`, code, uri))
		}
	})
}

func TestFilesStayInside(t *testing.T) {
	outside := t.TempDir()
	dir := filepath.Join(outside, "served")
	err := errors.Join(
		os.CopyFS(outside, fstest.MapFS{
			"secret": {Data: []byte("hunter2")}, "served/sub/a.html": {Data: []byte("inside")},
			"served/binary": {Data: []byte{0xff}}, "served/huge": {},
		}),
		os.Truncate(filepath.Join(dir, "huge"), 10<<20+1))
	for link, target := range map[string]string{
		"alias": "sub/a.html", "folder": "sub", "sub/back": "../alias", "loop": "loop",
		"out": "../secret", "parent": "..", "absolute": filepath.Join(outside, "secret"), "sub/far": "../../secret", "chain": "out",
	} {
		err = errors.Join(err, os.Symlink(target, filepath.Join(dir, link)))
	}
	root, rootErr := os.OpenRoot(dir)
	if err = errors.Join(err, rootErr); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = root.Close() }()
	for _, fsys := range []fs.FS{os.DirFS(dir), root.FS()} {
		w := serve(t, handlers.Files("file:///{path}", fsys)).dial(t, newest, nil)
		has(t, w.resource("file:///sub/a.html"), `"mimeType":"text/html","text":"inside"`)
		has(t, w.resource("file:///binary"), `"blob":"/w=="`)
		has(t, w.resource("file:///huge"), "larger than the limit")
		for _, name := range []string{"alias", "folder/a.html", "sub/back"} {
			has(t, w.resource("file:///"+name), `"text":"inside"`)
		}
		for _, name := range []string{
			"missing", "sub", ".", "loop", "out", "parent/secret", "absolute", "sub/far", "folder/far", "chain",
			"../secret", "%2e%2e/secret", "sub/a.html%00", filepath.Join(outside, "secret"),
			"./sub/a.html", "/sub/a.html", "sub//a.html", "sub/a.html/", // a filter on sub/a.html would miss these
		} {
			has(t, w.resource("file:///"+name), notFound)
		}
	}
}

func TestCompletion(t *testing.T) {
	type in struct {
		Colour string `json:"colour" enum:"red,Rose,blue"`
		Loud   bool   `json:"loud"`
		Town   string `json:"town"`
		Free   string `json:"free"`
	}
	w := serve(t, handlers.Prompt[in]{Name: "p",
		Func: func(context.Context, in) ([]handlers.Message, error) { return nil, nil },
		Complete: map[string]handlers.Completer{"town": func(_ context.Context, typed string, given map[string]string) (towns []string, _ error) {
			for i := range 150 {
				towns = append(towns, fmt.Sprint(given["colour"], typed, i))
			}
			return towns, nil
		}}}).dial(t, newest, nil)
	complete := func(name, typed string) string {
		return w.call("completion/complete", fmt.Sprintf(
			`"ref":{"type":"ref/prompt","name":"p"},"argument":{"name":%q,"value":%q},"context":{"arguments":{"colour":"red"}}`, name, typed))
	}
	has(t, complete("colour", "r"), `{"values":["red","Rose"],"total":2,"hasMore":false}`)
	has(t, complete("loud", "t"), `["true"]`)
	has(t, complete("free", ""), `"values":[]`)
	has(t, complete("town", "x"), `"redx99"],"total":150,"hasMore":true`)
	has(t, complete("other", ""), "-32602", "no argument")
	has(t, w.call("completion/complete", ""), "-32602")
}

func TestLogsHoldNoVariables(t *testing.T) {
	broken := template[idVars]("reset://{id}")
	broken.Func = func(context.Context, idVars) (string, error) { return "", errors.New("broken") }
	srv := serve(t, broken)
	has(t, srv.dial(t, newest, nil).resource("reset://hunter2"), "-32603")
	has(t, srv.logged(), `"name":"reset://{id}"`, "!hunter2")
}
