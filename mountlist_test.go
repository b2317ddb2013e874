package mcpipe_test

import (
	"context"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
)

// The outer server keeps the last list of a mounted one, which must not stand in for the next.
func TestEachListOfAMountedServerIsItsCallersOwn(t *testing.T) {
	tool := func(name, description string, tags ...string) handlers.Definition {
		return handlers.Tool[struct{}, string]{Name: name, Description: description, Tags: tags,
			Func: func(context.Context, struct{}) (string, error) { return "", nil }}
	}
	inner, outer := mcpipe.New("inner", "1"), mcpipe.New("outer", "1")
	inner.Use(middleware.Filter(middleware.TagNeedsRole("a", "a")), middleware.Filter(middleware.TagNeedsRole("b", "b")))
	outer.Use(middleware.Filter(middleware.HideTags("retired")))
	inner.MustAdd(tool("a", "1", "a"), tool("b", "1", "b"), tool("c", "1"))
	outer.Mount("in_", inner)
	wantList := func(role, want string) {
		t.Helper()
		var got []string
		for tool, err := range mcptest.Connect(t, outer, mcptest.Options{Caller: &pipeline.Caller{Subject: role, Roles: []string{role}}}).Tools(t.Context()) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, tool.Name+"="+tool.Description)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s got %v, want %s", role, got, want)
		}
	}
	wantList("a", "in_a=1 in_c=1")
	wantList("a", "in_a=1 in_c=1")
	wantList("b", "in_b=1 in_c=1")
	if err := inner.Replace(tool("b", "2", "b"), tool("c", "1", "retired")); err != nil {
		t.Fatal(err)
	}
	wantList("b", "in_b=2")
}
