package handlers_test

import (
	"context"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/wiretest"
	raw "github.com/mcpipe/mcpipe/internal/wiretest/wire"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

var chartApp = &handlers.App{HTML: "<p>chart"}

func withApp(name string, app *handlers.App) handlers.Tool[none, string] {
	t := tool(name, always("ran "+name))
	t.App = app
	return t
}

func appOnly(name string) handlers.Tool[none, string] {
	t := withApp(name, nil)
	t.Visibility = handlers.AppOnly
	return t
}

// host connects as a client that shows apps.
func (s *server) host(t *testing.T, v protocol.Version) *wire {
	capabilities := fmt.Sprintf(`{"extensions":{%q:%s}}`, protocol.ExtensionApps, protocol.AppSettings())
	w := &wire{t: t, conn: raw.Pipe(t.Context(), t, s), version: v, capabilities: capabilities}
	if !v.Stateless() {
		w.describe()
	}
	return w
}

func (w *wire) describe() string {
	if w.version.Stateless() {
		return w.call("server/discover", "")
	}
	return w.call("initialize", fmt.Sprintf(`"protocolVersion":%q,"capabilities":%s`, w.version, w.capabilities))
}

var appURIs = regexp.MustCompile(`ui://[^"]+`)

func (w *wire) apps(method string) []string { return appURIs.FindAllString(w.call(method, ""), -1) }

func hiding(names ...string) pipeline.Middleware {
	return viewing(func(t pipeline.Target) bool { return !slices.Contains(names, t.Name) })
}

func TestAppOnTheWire(t *testing.T) {
	chart := withApp("sales/chart", &handlers.App{
		HTML: "<p>sales", CSP: handlers.CSP{ConnectDomains: []string{"wss://live.example:8443"}, ResourceDomains: []string{"https://*.cdn.example"}},
		Permissions: []string{"clipboardWrite"}, Domain: "chart.example", PrefersBorder: new(false),
	})
	chart.Meta, chart.Visibility = protocol.Meta{"own": 1}, handlers.ModelOnly
	const meta = `"_meta":{"ui":{"csp":{"connectDomains":["wss://live.example:8443"],"resourceDomains":["https://*.cdn.example"]},` +
		`"permissions":{"clipboardWrite":{}},"domain":"chart.example","prefersBorder":false}}`
	s := serve(t, chart)
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		has(t, serve(t, named("plain")).host(t, v).describe(), "!extensions", "!resources")
		w := s.host(t, v)
		has(t, w.describe(), `"extensions":{"io.modelcontextprotocol/ui":{}}`, `"resources":`)
		uri := w.apps("tools/list")[0]
		has(t, w.call("tools/list", ""), `"ui":{"resourceUri":"`+uri+`","visibility":["model"]}`, `"own":1`)
		has(t, w.call("resources/list", ""), `"uri":"`+uri+`"`, `"mimeType":"text/html;profile=mcp-app"`, meta)
		has(t, w.resource(uri), `"uri":"`+uri+`"`, `"mimeType":"text/html;profile=mcp-app"`, `"text":"<p>sales"`, meta)
		has(t, s.dial(t, v, nil).tool("sales/chart", "{}"), `"text":"ran sales/chart"`)
	})
}

func TestMetaReachesReads(t *testing.T) {
	meta := protocol.Meta{"a": []int{1}, "b": 1}
	s := serve(t,
		handlers.Resource[string]{URI: "x://fixed", Meta: meta, Func: always("text")},
		handlers.Template[idVars, protocol.ResourceContents]{URI: "t://{id}", Meta: meta, Func: func(context.Context, idVars) (protocol.ResourceContents, error) {
			return protocol.ResourceContents{Text: "text", Meta: protocol.Meta{"b": 2}}, nil
		}})
	s.Use(func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			result, err := next.ServeMCP(ctx, req)
			if read, ok := result.(*protocol.ReadResourceResult); ok {
				read.Contents[0].Meta["a"].([]int)[0]++ // no later read may see this
			}
			return result, err
		})
	})
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		w := s.dial(t, v, nil)
		has(t, w.resource("x://fixed"), `"a":[2]`, `"b":1`)
		has(t, w.resource("t://1"), `"a":[2]`, `"b":2`)
	})
}

// A toolTable is a source that has only tools, and builds each when it is asked for it.
type toolTable []handlers.Tool[none, string]

func (table toolTable) Find(ctx context.Context, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	for _, tool := range table {
		if kind == pipeline.KindTool && tool.Name == name {
			return handlers.NewEntry(ctx, tool)
		}
	}
	return nil, nil
}

func (table toolTable) List(ctx context.Context, kind pipeline.Kind, _ string) iter.Seq2[*pipeline.Entry, error] {
	return func(yield func(*pipeline.Entry, error) bool) {
		for _, tool := range table {
			if kind != pipeline.KindTool || !yield(handlers.NewEntry(ctx, tool)) {
				return
			}
		}
	}
}

// appPlaces are the ways to give a server tools under the prefix x_.
var appPlaces = map[string]func(t *testing.T, s *server, tools toolTable){
	"group": func(_ *testing.T, s *server, tools toolTable) {
		s.MustAdd(handlers.Group{Prefix: "x_", Items: tools.definitions()})
	},
	"server":  func(t *testing.T, s *server, tools toolTable) { s.Mount("x_", serve(t, tools.definitions()...).Server) },
	"source":  func(_ *testing.T, s *server, tools toolTable) { s.Mount("x_", tools) },
	"dynamic": func(_ *testing.T, s *server, tools toolTable) { s.Mount("x_", tools.dynamic()) },
	"dynamic in a server with middleware": func(t *testing.T, s *server, tools toolTable) {
		inner, middle := serve(t), serve(t)
		inner.Use(before(func(_ context.Context, req *pipeline.Request) error { req.SetCaller(alice); return nil }))
		inner.Mount("_", tools.dynamic())
		middle.Mount("", inner.Server)
		s.Mount("x", middle.Server)
	},
}

func (table toolTable) definitions() (all []handlers.Definition) {
	for _, tool := range table {
		all = append(all, tool)
	}
	return all
}

func (table toolTable) dynamic() handlers.Dynamic {
	return handlers.Dynamic{Tools: func(context.Context) ([]handlers.Definition, error) { return table.definitions(), nil }}
}

func TestAppIsHiddenExactlyWhenItsToolIs(t *testing.T) {
	both := toolTable{withApp("a", chartApp), withApp("b", chartApp)}
	onlyB := viewing(func(t pipeline.Target) bool { return t.Kind == pipeline.KindTool && t.Name == "x_b" })
	for name, place := range appPlaces {
		t.Run(name, func(t *testing.T) {
			open, hidden, absent := serve(t), serve(t), serve(t)
			hidden.Use(onlyB)
			absent.Use(onlyB)
			place(t, open, both)
			place(t, hidden, both)
			place(t, absent, both[1:])
			mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
				all, some, other := open.host(t, v), hidden.host(t, v), absent.host(t, v)
				has(t, all.describe(), protocol.ExtensionApps)
				uris := all.apps("tools/list")
				has(t, all.resource(uris[0]), "<p>chart")
				has(t, some.resource(uris[0]), "not found")
				has(t, some.resource(uris[1]), "<p>chart")
				for _, r := range [][2]string{
					{"resources/list"}, {"resources/read", fmt.Sprintf(`"uri":%q`, uris[0])}, {"resources/read", fmt.Sprintf(`"uri":"%s?"`, uris[0])},
					{"resources/subscribe", fmt.Sprintf(`"uri":%q`, uris[0])},
				} {
					if got, want := some.call(r[0], r[1]), other.call(r[0], r[1]); got != want {
						t.Errorf("%s:\nhidden %s\nabsent %s", r, got, want)
					}
				}
				if listed := some.apps("resources/list"); (name == "group" || name == "server") && !slices.Equal(listed, uris[1:]) {
					t.Errorf("listed %q, want %q", listed, uris[1:])
				}
			})
		})
	}
}

func TestAppsOfToolsWithOneName(t *testing.T) {
	for _, c := range []struct {
		outer, inner string // the names that the outer server and the first mounted one hide
		visible      bool
	}{{"", "", true}, {"chart", "", true}, {"chart eu_chart", "", true}, {"chart us_chart", "", true}, {"chart", "chart", true},
		{"chart us_chart", "chart", false}, {"chart eu_chart us_chart", "", false}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			s, eu := serve(t, withApp("chart", chartApp)), serve(t, withApp("chart", chartApp))
			uri := s.Item(pipeline.KindTool, "chart").App
			s.Use(before(func(_ context.Context, req *pipeline.Request) error { req.Target(); return nil }), hiding(strings.Fields(c.outer)...))
			eu.Use(hiding(c.inner))
			s.Mount("eu_", eu.Server)
			s.Mount("other_", serve(t, withApp("chart", &handlers.App{HTML: "<p>other"})).Server)
			s.Mount("us_", serve(t, withApp("chart", chartApp)).Server)
			w := s.host(t, newest)
			listed := w.apps("resources/list")
			others := slices.DeleteFunc(slices.Clone(listed), func(other string) bool { return other == uri })
			has(t, w.resource(others[0]), "<p>other")
			if want := map[bool]int{false: 1, true: 2}[c.visible]; len(listed) != want {
				t.Errorf("listed %q, want %d", listed, want)
			}
			has(t, w.resource(uri), map[bool]string{false: "not found", true: "<p>chart"}[c.visible])
		})
	}
}

// One program is mounted four times, at three depths. Every choice of tools is hidden, each by one of two servers.
func TestSameAppSeveralTimesInOneMountedServer(t *testing.T) {
	tools := []string{"a_chart", "deep_b_chart", "deep_c_chart", "d_chart"}
	for choice := range 3 * 3 * 3 * 3 {
		var byOuter, byInner []string
		for _, name := range tools {
			switch choice % 3 {
			case 1:
				byOuter = append(byOuter, "m_"+name)
			case 2:
				byInner = append(byInner, name)
			}
			choice /= 3
		}
		t.Run(fmt.Sprint(byOuter, byInner), func(t *testing.T) {
			outer, inner, deep, program := serve(t), serve(t), serve(t), serve(t, withApp("chart", chartApp))
			outer.Use(before(func(_ context.Context, req *pipeline.Request) error { req.Target(); return nil }), hiding(byOuter...))
			inner.Use(hiding(byInner...))
			deep.Mount("b_", program.Server)
			deep.Mount("c_", program.Server)
			inner.Mount("a_", program.Server)
			inner.Mount("deep_", deep.Server)
			inner.Mount("d_", program.Server)
			outer.Mount("m_", inner.Server)
			uri, w := program.Item(pipeline.KindTool, "chart").App, outer.host(t, newest)
			visible := len(byOuter)+len(byInner) < len(tools)
			has(t, w.resource(uri), map[bool]string{false: "not found", true: "<p>chart"}[visible])
			if listed := w.apps("resources/list"); len(listed) != map[bool]int{true: 1}[visible] {
				t.Errorf("listed %q", listed)
			}
		})
	}
}

func TestAppComesAndGoesWithItsTool(t *testing.T) {
	s := serve(t, withApp("a", chartApp), withApp("b", chartApp))
	w := s.host(t, lastHandshake)
	w.conn.Send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	first := w.apps("tools/list")
	if s.Remove(pipeline.KindResource, first[0]) || s.Replace(resource(first[0])) == nil || s.Replace(withApp("a", nil), resource(first[1])) == nil {
		t.Error("an app was parted from its tool")
	}
	has(t, w.resource(first[0]), "<p>chart")

	if err := s.Replace(withApp("a", &handlers.App{HTML: "<p>new"})); err != nil {
		t.Fatal(err)
	}
	has(t, w.next()+w.next(), "tools/list_changed", "resources/list_changed")
	has(t, w.resource(first[0]), "not found")
	has(t, w.resource(w.apps("tools/list")[0]), "<p>new")

	s.Remove(pipeline.KindTool, "a")
	if listed := w.apps("resources/list"); !slices.Equal(listed, first[1:]) {
		t.Errorf("listed %q, want %q", listed, first[1:])
	}
}

func TestToolsThatOnlyAppsCall(t *testing.T) {
	refresh := appOnly("refresh")
	refresh.App = chartApp
	for name, place := range appPlaces {
		t.Run(name, func(t *testing.T) {
			with, without := serve(t), serve(t)
			place(t, with, toolTable{withApp("a", nil), refresh})
			place(t, without, toolTable{withApp("a", nil)})
			mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
				host := with.host(t, v)
				has(t, host.call("tools/list", ""), `"visibility":["app"]`)
				has(t, host.tool("x_refresh", "{}"), "ran refresh")
				has(t, host.tool("x_refres", "{}"), "unknown tool", "!x_refresh")
				plain, absent := with.dial(t, v, nil), without.dial(t, v, nil)
				for _, r := range [][2]string{
					{"tools/list"}, {"tools/call", `"name":"x_refresh"`}, {"resources/list"},
					{"resources/read", fmt.Sprintf(`"uri":%q`, host.apps("tools/list")[0])},
				} {
					if got, want := plain.call(r[0], r[1]), absent.call(r[0], r[1]); got != want {
						t.Errorf("%s:\nhidden %s\nabsent %s", r, got, want)
					}
				}
			})
		})
	}
	s := serveWith(t, mcpipe.Options{Items: handlers.MuxOptions{ListCache: protocol.CacheHint{TTL: time.Hour, Public: true}}}, refresh)
	has(t, s.host(t, newest).call("tools/list", ""), `"cacheScope":"private"`)
	has(t, s.dial(t, newest, nil).call("tools/list", ""), `"cacheScope":"private"`)
	has(t, s.host(t, protocol.V20250326).call("tools/list", ""), "!refresh") // that revision cannot say who may call it
	wiretest.Serve(t, serveWith(t, mcpipe.Options{HTTP: transport.HTTPOptions{Sessionless: true}}, refresh)).
		Post(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, "MCP-Protocol-Version", string(lastHandshake)).Want(200, `"visibility":["app"]`)
}

func TestToolWithAnAppAnswersInText(t *testing.T) {
	image := protocol.Content{Type: protocol.ContentImage, MIMEType: "image/png", Data: []byte{1}}
	for want, result := range map[string]*protocol.CallToolResult{
		`"text":"The tool has run`:                 nil,
		`"text":"{\"n\":1}"`:                       {Content: []protocol.Content{image}, StructuredContent: jsontext.Value(`{"n":1}`)},
		`"content":[{"type":"text","text":"own"}]`: {Content: []protocol.Content{protocol.Text("own")}, StructuredContent: jsontext.Value(`{"n":1}`)},
	} {
		chart := tool("chart", always(result))
		chart.App = chartApp
		has(t, serve(t, chart).dial(t, newest, nil).tool("chart", "{}"), want)
	}
}

func TestMistakesInAnAppFailAtRegistration(t *testing.T) {
	connecting := func(source string) handlers.Definition {
		return withApp("chart", &handlers.App{HTML: "<p>", CSP: handlers.CSP{ConnectDomains: []string{source}}})
	}
	twice, odd := withApp("chart", chartApp), withApp("chart", nil)
	twice.Meta, odd.Visibility = protocol.Meta{"ui": 1}, "user"
	for want, definition := range map[string]handlers.Definition{
		"HTML must be":                    withApp("chart", new(handlers.App)),
		"not its file name":               withApp("chart", &handlers.App{HTML: "page/index.html"}),
		"UTF-8":                           withApp("chart", &handlers.App{HTML: "<p>\xff"}),
		`"api.example" is not`:            connecting("api.example"),
		`"*" is not`:                      connecting("*"),
		`script-src *" is not`:            connecting("https://a.example; script-src *"),
		`"clipboard-write" is not one of`: withApp("chart", &handlers.App{HTML: "<p>", Permissions: []string{"clipboard-write"}}),
		`Meta has the member "ui"`:        twice,
		`Visibility is "user"`:            odd,
	} {
		s := serve(t)
		has(t, fmt.Sprint(s.Add(definition)), `tool "chart"`, want)
		if items := s.Items(pipeline.KindResource); len(items) > 0 {
			t.Errorf("%s: %s was added", want, items[0].Name)
		}
	}
}
