package openapi_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers/openapi"
	"github.com/mcpipe/mcpipe/mcptest"
)

func TestNamesFitBehindAPrefix(t *testing.T) {
	long := strings.Repeat("n", 63)
	description := v3 + "paths:\n  /a: {get: {operationId: " + long + "a}}\n  /b: {get: {operationId: " + long + "b}}\n  /c: {get: {operationId: short}}\n"
	api, err := openapi.New([]byte(description), openapi.Options{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(r.URL.Path))
	})})
	if err != nil {
		t.Fatal(err)
	}
	srv := mcpipe.New("test", "1")
	defer func() { _ = srv.Shutdown(context.Background()) }()
	srv.Mount("the_shop_", api)
	c := mcptest.Connect(t, srv)
	names := map[string]string{} // by path
	for tool, err := range c.Tools(t.Context()) {
		if err != nil || len(tool.Name) > 64 {
			t.Fatalf("listed %q, %v", tool.Name, err)
		}
		result, err := c.CallTool(t.Context(), tool.Name, nil)
		if err != nil {
			t.Fatal(err)
		}
		names[result.Content[0].Text] = tool.Name
	}
	if len(names) != 3 || names["/c"] != "the_shop_short" {
		t.Errorf("the tools are %q", names)
	}
}
