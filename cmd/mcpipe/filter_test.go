package main

import (
	"testing"

	"github.com/mcpipe/mcpipe/cmd/mcpipe/internal/hostconfig"
	"github.com/mcpipe/mcpipe/pipeline"
)

func TestTheEndOfAURIGetsAroundNoPattern(t *testing.T) {
	var u upstreams
	u.current.Store(&map[string]hostconfig.Server{})
	u.apis.loaded.Store(new([]*api))
	view, err := u.filter(words("*.md db://* find://all?lang=*"), words("db://keys *.secret.md"))(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	for uri, want := range map[string]bool{
		"file:///a.md": true, "db://rows?page=2": true, "db://keys/public": true, "find://all?lang=en": true,
		"db://keys": false, "db://keys#a": false, "db://keys?a": false, "db://keys/": false, "db://keys/?a#b": false,
		"file:///a.secret.md#.md": false, "file:///.env#.md": false, "file:///.env?.md": false,
	} {
		if got := view(pipeline.Target{Item: &pipeline.Item{Kind: pipeline.KindResource, Name: uri}, URI: uri}); got != want {
			t.Errorf("%s is served: %v, want %v", uri, got, want)
		}
	}
}
