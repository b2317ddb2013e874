package proxy_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/handlers/proxy"
	"github.com/mcpipe/mcpipe/internal/clienttest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// withApps returns a server whose tools name their apps as those of other SDKs do.
// The tools one and two share an app. That of the tool alone is in no list.
func withApps(t *testing.T, name string) *mcpipe.Server {
	run := func(context.Context, none) (string, error) { return name, nil }
	showing := func(tool, uri string) handlers.Definition {
		return handlers.Tool[none, string]{Name: tool, Func: run, Meta: protocol.Meta{"ui": object{"resourceUri": uri, "unknown": int64(1<<53 + 1)}, "ui/resourceUri": uri}}
	}
	page := func(uri string) handlers.Definition {
		return handlers.Resource[string]{URI: uri, Meta: protocol.Meta{"ui": object{"prefersBorder": true}},
			Func: func(context.Context) (string, error) { return name + " " + uri, nil }}
	}
	srv := newServer(t, name, showing("one", "ui://shared"), showing("two", "ui://shared"), showing("alone", "ui://unlisted"),
		page("ui://shared"), page("ui://unlisted"),
		handlers.Tool[none, string]{Name: "refresh", Visibility: handlers.AppOnly, Func: run})
	srv.Use(middleware.Filter(func(_ context.Context, req *pipeline.Request) (pipeline.View, error) {
		return func(t pipeline.Target) bool {
			return req.Method != protocol.MethodListResources || t.URI != "ui://unlisted"
		}, nil
	}))
	return srv
}

func TestAppsCross(t *testing.T) {
	eras(t, func(t *testing.T, near, far protocol.Version) {
		url := serve(t, gateway(t, "", proxy.New(
			proxy.Upstream{Name: "a", URL: serve(t, withApps(t, "a")), Version: far},
			proxy.Upstream{Name: "b", URL: serve(t, withApps(t, "b")), Version: far})))
		plain, host := dial(t, url, client.Options{Version: near}), dial(t, url, client.Options{Version: near, Apps: true})
		wants(t, "a_alone a_one a_two b_alone b_one b_two")(clienttest.ToolNames(t, plain), nil)
		wants(t, "a_alone a_one a_refresh a_two b_alone b_one b_refresh b_two")(clienttest.ToolNames(t, host), nil)
		wants(t, "b")(client.Call[string](t.Context(), host, "b_refresh", nil))
		_, err := client.Call[string](t.Context(), plain, "b_refresh", nil)
		holds(t, fmt.Sprint(err), "unknown tool")
		wants(t, "{}")(string(host.Server().Capabilities.Extensions[protocol.ExtensionApps]), nil)

		// Each tool leads to the app of its own upstream, under a URI that hosts accept.
		tools := raw(t, host, protocol.MethodListTools, `{}`)
		holds(t, tools, `"resourceUri":"ui://shared"`, `"resourceUri":"ui://via-b+shared"`, `"ui/resourceUri":"ui://via-b+shared"`, `"resourceUri":"ui://via-b+unlisted"`)
		wants(t, "6")(fmt.Sprint(strings.Count(tools, `"unknown":9007199254740993`)), nil)
		wants(t, "a ui://shared")(client.Read[string](t.Context(), host, "ui://shared"))
		wants(t, "b ui://unlisted")(client.Read[string](t.Context(), host, "ui://via-b+unlisted"))
		holds(t, raw(t, host, protocol.MethodReadResource, `{"uri":"ui://via-b+shared"}`), `"uri":"ui://via-b+shared"`, `"b ui://shared"`, `"prefersBorder":true`)
	})
}

func TestAppIsHiddenWithItsTools(t *testing.T) {
	upstream := proxy.Upstream{URL: serve(t, withApps(t, "a"))}
	for shown, visible := range map[string][]string{"": nil, "a_one": {"ui://shared"}, "a_two": {"ui://shared"}, "a_alone": {"ui://unlisted"}} {
		srv := gateway(t, "a_", proxy.New(upstream))
		srv.Use(middleware.Filter(func(context.Context, *pipeline.Request) (pipeline.View, error) {
			return func(t pipeline.Target) bool { return t.Kind != pipeline.KindTool || t.Name == shown }, nil
		}))
		host := dial(t, serve(t, srv), client.Options{Apps: true})
		_, absent := client.Read[string](t.Context(), host, "ui://absent")
		for _, uri := range []string{"ui://shared", "ui://unlisted", "ui://shared?", "ui://unlisted#"} {
			text, err := client.Read[string](t.Context(), host, uri)
			if slices.Contains(visible, uri) {
				wants(t, "a "+uri)(text, err)
			} else {
				wants(t, strings.ReplaceAll(absent.Error(), "ui://absent", uri))(fmt.Sprint(err), nil)
			}
		}
		if list := raw(t, host, protocol.MethodListResources, `{}`); strings.Contains(list, "ui://shared") != slices.Contains(visible, "ui://shared") {
			t.Errorf("with the tool %q, the list is %s", shown, list)
		}
	}
}

func TestSharedAppNeedsOneToolThatEveryServerShows(t *testing.T) {
	hiding := func(name string) pipeline.Middleware {
		return middleware.Filter(func(context.Context, *pipeline.Request) (pipeline.View, error) {
			return func(t pipeline.Target) bool { return t.Name != name }, nil
		})
	}
	upstream := proxy.Upstream{URL: serve(t, withApps(t, "a"))}
	for hidden, visible := range map[string]bool{"x_a_one": true, "x_a_two": false} {
		inner, outer := gateway(t, "a_", proxy.New(upstream)), newServer(t, "outer")
		inner.Use(hiding("a_one"))
		outer.Use(hiding(hidden))
		outer.Mount("x_", inner)
		host := dial(t, serve(t, outer), client.Options{Apps: true})
		_, err := client.Read[string](t.Context(), host, "ui://shared")
		listed := strings.Contains(raw(t, host, protocol.MethodListResources, `{}`), "ui://shared")
		if (err == nil) != visible || listed != visible {
			t.Errorf("without %s: listed %t, and read with %v", hidden, listed, err)
		}
	}
}
