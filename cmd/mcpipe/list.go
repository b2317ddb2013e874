package main

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/protocol"
)

var kinds = []string{"tools", "resources", "templates", "prompts"}

func listCommand(con *console) *cobra.Command {
	r := &remote{console: con}
	return r.command("list", "["+strings.Join(kinds, "|")+"]...", "List what a server offers", func(args []string) (action, error) {
		for _, kind := range args {
			if !slices.Contains(kinds, kind) {
				return nil, usagef("%q is not one of %s", kind, kinds)
			}
		}
		return func(ctx context.Context) error { return r.list(ctx, args) }, nil
	})
}

// A listing is the output of list, in both forms.
type listing struct {
	wanted []string
	json   map[string]any
	text   strings.Builder
	err    error
}

func (r *remote) list(ctx context.Context, wanted []string) error {
	info := r.Server().Info
	l := &listing{wanted: wanted, json: map[string]any{"server": info, "revision": r.Version()}}
	say(&l.text, "%s (MCP %s over %s)\n", oneLine(info.Name+" "+info.Version), r.Version(), r.Transport())
	section(l, "tools", r.Tools(ctx), func(t protocol.Tool) (string, string) { return t.Name + signature(t), t.Description })
	section(l, "resources", r.Resources(ctx), func(r protocol.Resource) (string, string) { return r.URI, r.Description })
	section(l, "templates", r.Templates(ctx), func(t protocol.Template) (string, string) { return t.URITemplate, t.Description })
	section(l, "prompts", r.Prompts(ctx), func(p protocol.Prompt) (string, string) {
		var names []string
		for _, argument := range p.Arguments {
			names = append(names, optional(argument.Name, argument.Required))
		}
		return p.Name + "(" + strings.Join(names, ", ") + ")", p.Description
	})
	switch {
	case l.err != nil:
		return l.err
	case r.json:
		return r.printJSON(l.json, indented)
	}
	return r.println(l.text.String())
}

func section[T any](l *listing, kind string, list iter.Seq2[T, error], describe func(T) (head, description string)) {
	if l.err != nil || len(l.wanted) > 0 && !slices.Contains(l.wanted, kind) {
		return
	}
	items, err := client.All(list)
	if l.json[kind], l.err = items, err; len(items) > 0 {
		say(&l.text, "\n%s:\n", kind)
	}
	for _, item := range items {
		head, description := describe(item)
		say(&l.text, "  %s\n", oneLine(head))
		if summary, _, _ := strings.Cut(strings.TrimSpace(description), "\n\n"); summary != "" {
			say(&l.text, "      %s\n", oneLine(summary))
		}
	}
}

// signature lists a tool's arguments, the required ones first.
func signature(tool protocol.Tool) string {
	var schema struct {
		Properties map[string]any `json:"properties"`
		Required   []string       `json:"required"`
	}
	if json.Unmarshal(tool.InputSchema, &schema) != nil {
		return "(...)"
	}
	required := map[string]bool{}
	for _, name := range schema.Required {
		required[name] = true
	}
	groups := map[bool][]string{}
	for name, property := range schema.Properties {
		text := optional(name, required[name])
		keywords, _ := property.(map[string]any)
		if kind, ok := keywords["type"].(string); ok {
			text += ": " + kind
		}
		groups[required[name]] = append(groups[required[name]], text)
	}
	slices.Sort(groups[true])
	slices.Sort(groups[false])
	return "(" + strings.Join(append(groups[true], groups[false]...), ", ") + ")"
}

func optional(name string, required bool) string {
	if required {
		return name
	}
	return name + "?"
}
