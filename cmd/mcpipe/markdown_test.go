package main

import (
	"context"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/protocol"
)

type outline struct {
	Title string    `json:"title" doc:"One | two" maxLength:"9"`
	Parts []outline `json:"parts,omitzero"`
}

func TestMarkdown(t *testing.T) {
	srv := newServer()
	srv.MustAdd(handlers.Tool[outline, string]{
		Name: "plan", Description: "# Not <b>bold</b>,\n[no](link) in snake_case.\n\n1. More", Annotations: protocol.ToolAnnotations{ReadOnly: true},
		Func: func(context.Context, outline) (string, error) { return "", nil },
	})
	url := host(t, srv)
	page := finish(t, program(t, t.TempDir(), "list", "--markdown", url), 0, "# shop 2\n\n## Tools\n")
	for _, part := range []string{
		"### `plan`\n\n\\# Not \\<b\\>bold\\</b\\>, \\[no\\](link) in snake_case.\n\n1\\. More\n\nThis tool is read-only.\n",
		"| `title` | string | yes | One \\| two (maxLength `9`) |\n| `parts` | array of object | no |  |\n| `parts[].title` |",
		"| Result | Type | Required | Description |\n|---|---|---|---|\n| `zip` | string | yes |  |\n",
		"## Resources\n\n### `shop://logo`\n", "Its type is `image/png`.", "## Prompts\n\n### `pitch`\n", "| `topic` | string | yes |",
	} {
		if !strings.Contains(page, part) {
			t.Errorf("the page lacks %q:\n%s", part, page)
		}
	}
	trial{args: words("list --markdown --json " + url), code: exitUsage, log: "one of"}.run(t)
}

func TestMarkdownOfOptionalModels(t *testing.T) {
	var text strings.Builder
	page{&text}.table("Argument", fieldsOf([]byte(`{"properties": {
		"home":  {"anyOf": [{"$ref": "#/$defs/Place"}, {"type": "null"}]},
		"work":  {"allOf": [{"$ref": "#/$defs/Place"}], "description": "Office"},
		"size":  {"anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"type": "null"}]},
		"sides": {"type": "array", "items": {"type": "string", "enum": ["l","r"]}},
		"any":   {"oneOf": [{"$ref": "#/$defs/Place"}, {"type": "string"}]}
	}, "$defs": {"Place": {"type": "object", "properties": {"zip": {"type": "string"}}, "required": ["zip"]}}}`)))
	const want = `
| Argument | Type | Required | Description |
|---|---|---|---|
| 'home' | object or null | no |  |
| 'home.zip' | string | yes |  |
| 'work' | object | no | Office |
| 'work.zip' | string | yes |  |
| 'size' | number or null | no | (exclusiveMinimum '0') |
| 'sides' | array of string | no | (each of '["l","r"]') |
| 'any' | object or string | no |  |
`
	if got := strings.ReplaceAll(text.String(), "`", "'"); got != want {
		t.Errorf("got%s", got)
	}
}
