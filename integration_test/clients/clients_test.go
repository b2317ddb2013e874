// Package clients runs other people's MCP clients against the cookbook.
package clients

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpipe/mcpipe/integration_test/internal/rig"
)

// A report is what a client saw of cookbook/quickstart.
type report struct {
	Version                      string
	Items                        []string
	Summary, Setting             any
	File, Review                 string
	EmptyIsError, MissingIsError bool
}

func (got report) check(t *testing.T, version string) {
	t.Helper()
	want := report{
		Version: version,
		Items:   []string{"summarize", "config://{section}/{key}", "file:///{path}", "reviewer"},
		Summary: map[string]any{"mean": 2.33, "count": 3.0},
		Setting: map[string]any{"section": "db", "key": "host", "value": "example value of db.host"},
		File:    "hello", Review: "Please review main.go", EmptyIsError: true, MissingIsError: true,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestQuickstart(t *testing.T) {
	t.Parallel()
	bin, dir := rig.Build(t, "cookbook/quickstart"), t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "docs"), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "docs", "a.txt"), []byte("hello"), 0o600))
	_, url := rig.Serve(t, bin, "-dir", dir)

	for _, c := range []struct{ client, version, transports string }{
		{"v1", "", "stdio http sse websocket"},
		{"v2", "2025-11-25", "stdio http"},
		{"v2-stateless", "2026-07-28", "stdio http"},
	} {
		for over := range strings.FieldsSeq(c.transports) {
			t.Run("TypeScript "+c.client+"/"+over, func(t *testing.T) {
				t.Parallel()
				target := []string{url}
				if over == "stdio" {
					target = []string{bin, "-dir", dir}
				}
				cmd := rig.Node(t, append([]string{"clients/quickstart.mjs", c.client, over}, target...)...)
				cmd.Stderr = t.Output()
				out, err := cmd.Output()
				must(t, err)
				var got report
				must(t, json.Unmarshal(out, &got))
				got.check(t, c.version)
			})
		}
	}
	for _, version := range []string{"2025-11-25", "2026-07-28"} {
		for over, transport := range map[string]mcp.Transport{
			"stdio": &mcp.CommandTransport{Command: exec.Command(bin, "-dir", dir)},
			"http":  &mcp.StreamableClientTransport{Endpoint: url},
		} {
			t.Run("go-sdk "+version+"/"+over, func(t *testing.T) {
				t.Parallel()
				goSDK(t, transport, version).check(t, version)
			})
		}
	}
}

func goSDK(t *testing.T, transport mcp.Transport, version string) (got report) {
	ctx := t.Context()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).
		Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	must(t, err)
	defer func() { must(t, session.Close()) }()
	got.Version = session.InitializeResult().ProtocolVersion
	for tool, err := range session.Tools(ctx, nil) {
		must(t, err)
		got.Items = append(got.Items, tool.Name)
	}
	for template, err := range session.ResourceTemplates(ctx, nil) {
		must(t, err)
		got.Items = append(got.Items, template.URITemplate)
	}
	for prompt, err := range session.Prompts(ctx, nil) {
		must(t, err)
		got.Items = append(got.Items, prompt.Name)
	}
	summarize := func(numbers []int) *mcp.CallToolResult {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "summarize", Arguments: map[string]any{"numbers": numbers}})
		must(t, err)
		return result
	}
	summary, err := json.Marshal(summarize([]int{1, 2, 4}).StructuredContent)
	must(t, errors.Join(err, json.Unmarshal(summary, &got.Summary)))
	got.EmptyIsError = summarize([]int{}).IsError
	read := func(uri string) string {
		result, err := session.ReadResource(ctx, &mcp.ReadResourceParams{URI: uri})
		if err != nil {
			return err.Error()
		}
		return result.Contents[0].Text
	}
	must(t, json.Unmarshal([]byte(read("config://db/host")), &got.Setting))
	got.File, got.MissingIsError = read("file:///docs/a.txt"), strings.Contains(read("file:///missing"), "not found")
	review, err := session.GetPrompt(ctx, &mcp.GetPromptParams{Name: "reviewer", Arguments: map[string]string{"file_name": "main.go"}})
	must(t, err)
	got.Review = review.Messages[len(review.Messages)-1].Content.(*mcp.TextContent).Text
	return got
}
