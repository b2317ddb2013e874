package search_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/middleware/search"
	"github.com/mcpipe/mcpipe/protocol"
)

func TestApps(t *testing.T) {
	chart, redraw := tool("chart", "Draws a chart."), tool("redraw", "Draws a chart again.")
	chart.App, redraw.Visibility = &handlers.App{HTML: "<p>"}, handlers.AppOnly
	srv := newServer(search.New(search.Options{}))
	srv.MustAdd(chart, redraw)
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		for apps, want := range map[bool]string{false: "search_tools call_tool", true: "search_tools call_tool chart redraw"} {
			c := mcptest.Connect(t, srv, mcptest.Options{Version: v, Apps: apps})
			var listed []string
			for tool, err := range c.Tools(t.Context()) {
				if err != nil {
					t.Fatal(err)
				}
				listed = append(listed, tool.Name)
				if ui := fmt.Sprint(tool.Meta["ui"]); tool.Name == search.CallTool && ui != "map[visibility:[model]]" {
					t.Errorf("apps may use %s: %s", tool.Name, ui)
				}
			}
			if got := strings.Join(listed, " "); got != want {
				t.Errorf("listed %q, want %q", got, want)
			}
			if found, _ := find(t, c, search.SearchTool, "draw a chart", 5); !strings.HasPrefix(found, "chart") || strings.Contains(found, "redraw") {
				t.Errorf("found %q", found)
			}
			_, err := client.Call[string](t.Context(), c.Client, search.CallTool, object{"name": "redraw"})
			if !strings.Contains(fmt.Sprint(err), `unknown tool "redraw"`) {
				t.Errorf("the model called a tool that is only for apps: %v", err)
			}
			if _, err := client.Call[string](t.Context(), c.Client, "redraw", nil); (err == nil) != apps {
				t.Errorf("a direct call, with Apps %t: %v", apps, err)
			}
		}
	})
}
