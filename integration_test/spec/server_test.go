// Package spec tests the server-side MUSTs that the conformance suite misses.
package spec

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

type (
	none = struct{}
	zone struct {
		Zone string `json:"zone,omitzero" title:"argument title" enum:"north,south" mcpHeader:"Zone"`
	}
	choices struct {
		Sides []string `json:"sides" enum:"rice,salad"`
	}
)

const orderSchema = `{"type":"object","additionalProperties":false,"properties":{
	"name":{"type":"string","default":"Ann","pattern":"^A","format":"hostname"},
	"count":{"type":"integer","minimum":1,"default":1},
	"hot":{"type":"boolean","default":true},
	"size":{"type":"string","oneOf":[{"const":"s","title":"Small"}]}}}`

func tool[Out any](name string, call func(context.Context) (Out, error)) handlers.Tool[none, Out] {
	return handlers.Tool[none, Out]{Name: name, Func: func(ctx context.Context, _ none) (Out, error) { return call(ctx) }}
}

func asking(name string, question func() handlers.Question) handlers.Tool[none, string] {
	return tool(name, func(ctx context.Context) (string, error) { return "answered", handlers.Ask(ctx, question()) })
}

// newServer returns a server that uses every field and type of content.
func newServer(t *testing.T) *mcpipe.Server {
	icons, meta := []protocol.Icon{{Src: "https://example.com/i.png", Theme: "dark"}}, protocol.Meta{"example.com/item": 1}
	notes := &protocol.Annotations{Audience: []protocol.Role{protocol.RoleUser}, Priority: new(0.5), LastModified: "2026-01-01T00:00:00Z"}
	text := protocol.Content{Type: protocol.ContentText, Text: "a", Annotations: notes, Meta: meta}
	contents := protocol.ResourceContents{URI: "x://a", Text: "a", Meta: meta}
	blocks := []protocol.Content{text, protocol.Image([]byte{1}, "image/png"), protocol.Audio([]byte{2}, "audio/wav"), protocol.Embed(contents),
		protocol.Link(protocol.Resource{URI: "x://a", Name: "linked", Title: "item title", Icons: icons, Annotations: notes, Meta: meta})}
	job := asking("job", func() handlers.Question { return &handlers.Roots{} })
	job.Task = handlers.TaskOptional

	srv := mcpipe.New("spec", "1", mcpipe.Options{Logger: new(zerolog.Nop()),
		Title: "server title", Description: "server description", WebsiteURL: "https://example.com", Icons: icons, Instructions: "Use it."})
	srv.MustAdd(job,
		handlers.Tool[zone, []int]{Name: "array", Title: "item title", Icons: icons, Meta: meta, Annotations: protocol.ToolAnnotations{ReadOnly: true},
			Func: func(ctx context.Context, _ zone) ([]int, error) {
				pipeline.Progress(ctx, 1, 2, "progress message")
				pipeline.Log(ctx, protocol.LevelInfo, "quiet")
				pipeline.Log(ctx, protocol.LevelError, "loud")
				return []int{7}, nil
			}},
		tool("object", func(context.Context) (map[string]int, error) { return map[string]int{"n": 7}, nil }),
		tool("blocks", func(context.Context) ([]protocol.Content, error) { return blocks, nil }),
		asking("form", func() handlers.Question {
			return &handlers.Form[map[string]any]{Message: "Order", Schema: []byte(orderSchema)}
		}),
		asking("choices", func() handlers.Question { return &handlers.Form[choices]{Message: "Sides"} }),
		asking("visit", func() handlers.Question { return &handlers.Visit{Message: "Pay", URL: "https://example.com/pay"} }),
		asking("roots", func() handlers.Question { return &handlers.Roots{} }),
		asking("sample", func() handlers.Question {
			return &handlers.Sample{Params: protocol.SampleParams{Messages: []handlers.Message{handlers.User(text)}, MaxTokens: 9}}
		}),
		handlers.Resource[protocol.ResourceContents]{URI: "x://a", Title: "item title", Size: 1, Icons: icons, Meta: meta, Annotations: notes,
			Func: func(context.Context) (protocol.ResourceContents, error) { return contents, nil }},
		handlers.Template[zone, []byte]{URI: "x://zones/{zone}", Title: "item title", Icons: icons, Meta: meta, Annotations: notes,
			Func: func(context.Context, zone) ([]byte, error) { return []byte{1}, nil }},
		handlers.Prompt[zone]{Name: "blocks", Title: "item title", Icons: icons, Meta: meta,
			Func: func(context.Context, zone) (messages []handlers.Message, _ error) {
				for _, block := range blocks {
					messages = append(messages, handlers.User(block))
				}
				return messages, nil
			}},
	)
	t.Cleanup(func() { _ = srv.Shutdown(t.Context()) })
	return srv
}

const everything = `{"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`

// request returns a request with the given members of params and of _meta.
func request(id int, method, members, meta string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, id, method, strings.TrimSuffix(`"_meta":{`+meta+`},`+members, ","))
}

// stateless returns the members of _meta that revision 2026-07-28 requires.
func stateless(capabilities string) string {
	return fmt.Sprintf(`%q:"2026-07-28",%q:%s`, protocol.MetaVersion, protocol.MetaClientCapabilities, capabilities)
}

func handshake(v protocol.Version) string {
	return fmt.Sprintf(`"protocolVersion":%q,"capabilities":%s,"clientInfo":{"name":"test","version":"1"}`, v, everything)
}

// has asserts that got holds each fragment, and none of those that start with "!".
func has(t *testing.T, got string, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if text, negated := strings.CutPrefix(fragment, "!"); strings.Contains(got, text) == negated {
			t.Errorf("want %s in\n%s", fragment, got)
		}
	}
}
