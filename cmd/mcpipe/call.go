package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/protocol"
)

const argumentsSyntax = "[KEY=VALUE... | JSON | -]"

func callCommand(con *console) *cobra.Command {
	r := &remote{console: con}
	return r.command("call", "TOOL "+argumentsSyntax, "Call a tool", r.named("tool", r.call))
}

func promptCommand(con *console) *cobra.Command {
	r := &remote{console: con}
	return r.command("prompt", "PROMPT "+argumentsSyntax, "Fill in a prompt", r.named("prompt", r.prompt))
}

// named is the plan of a command that takes an item's name and its arguments.
func (r *remote) named(kind string, work func(context.Context, string, arguments) error) plan {
	return func(args []string) (action, error) {
		if len(args) == 0 {
			return nil, usagef("name the %s", kind)
		}
		given, err := parseArguments(args[1:], r.in)
		return func(ctx context.Context) error { return r.explainUnknown(ctx, work(ctx, args[0], given), args[0]) }, err
	}
}

// fetch decodes a result, and under --json prints it as the server sent it.
func (r *remote) fetch(ctx context.Context, method string, params map[string]any, result any) error {
	var data jsontext.Value
	if err := r.Do(ctx, method, params, &data); err != nil {
		return err
	}
	if r.json {
		if err := r.printJSON(data); err != nil {
			return err
		}
	}
	return decode.Unmarshal(data, result)
}

func (r *remote) call(ctx context.Context, name string, given arguments) error {
	var schema jsontext.Value
	if len(given.pairs) > 0 {
		for tool, err := range r.Tools(ctx) {
			if err != nil {
				return fmt.Errorf("looking up the types of the arguments, which JSON does not need: %w", err)
			}
			if tool.Name == name {
				schema = tool.InputSchema
				break
			}
		}
	}
	var result protocol.CallToolResult
	if err := r.fetch(ctx, protocol.MethodCallTool, map[string]any{"name": name, "arguments": given.typed(schema)}, &result); err != nil {
		return err
	}
	err := r.printResult(&result)
	if key := given.misquoted(schema); result.IsError && key != "" {
		return fmt.Errorf("%w\n%s, as in %s='[\"a\",\"b\"]'", err, quotingAdvice, shellWord(key))
	}
	return err
}

func taskCommand(con *console) *cobra.Command {
	r := &remote{console: con}
	return r.command("task", "ID", "Wait for a task that an earlier call left running", func(args []string) (action, error) {
		if len(args) != 1 {
			return nil, usagef("name one task")
		}
		return func(ctx context.Context) error { return r.task(ctx, args[0]) }, nil
	})
}

func (r *remote) task(ctx context.Context, id string) error {
	result, err := r.AwaitTask(ctx, id)
	if err != nil {
		return err
	}
	if r.json {
		if err := r.printJSON(result); err != nil {
			return err
		}
	}
	return r.printResult(result)
}

// printResult prints a tool's result, unless --json has, and returns a failure as an error.
func (r *remote) printResult(result *protocol.CallToolResult) error {
	var parts []string
	for _, content := range result.Content {
		parts = append(parts, render(content))
	}
	switch {
	case result.IsError:
		return errors.New(strings.TrimSuffix("the tool failed: "+strings.Join(parts, "\n"), ": "))
	case r.json || len(parts) == 0 && result.StructuredContent == nil:
		return nil
	case len(parts) == 0:
		return r.printJSON(result.StructuredContent)
	}
	return r.println(strings.Join(parts, "\n"))
}

func (r *remote) prompt(ctx context.Context, name string, given arguments) error {
	var result protocol.GetPromptResult
	err := r.fetch(ctx, protocol.MethodGetPrompt, map[string]any{"name": name, "arguments": given.texts()}, &result)
	if err != nil || r.json {
		return err
	}
	var turns []string
	for _, m := range result.Messages {
		turns = append(turns, oneLine(string(m.Role))+": "+render(m.Content))
	}
	return r.println(strings.Join(turns, "\n\n"))
}

func readCommand(con *console) *cobra.Command {
	r, raw := &remote{console: con}, false
	cmd := r.command("read", "URI", "Read a resource", func(args []string) (action, error) {
		switch {
		case len(args) != 1:
			return nil, usagef("name one URI")
		case raw && (r.json || r.raw == nil):
			return nil, usagef("--raw needs a file or a pipe to write to, and excludes --json")
		}
		return func(ctx context.Context) error { return r.explainUnknown(ctx, r.read(ctx, args[0], raw), args[0]) }, nil
	})
	cmd.Flags().BoolVar(&raw, "raw", false, "write the exact bytes, to a file or a pipe")
	return cmd
}

func (r *remote) read(ctx context.Context, uri string, raw bool) error {
	var result protocol.ReadResourceResult
	err := r.fetch(ctx, protocol.MethodReadResource, map[string]any{"uri": uri}, &result)
	for _, contents := range result.Contents {
		switch {
		case err != nil || r.json:
			return err
		case raw:
			_, err = r.raw.Write(append(contents.Blob, contents.Text...))
		default:
			err = r.println(render(protocol.Embed(contents)))
		}
	}
	return err
}

// render returns text as it is, and a line about anything else.
func render(c protocol.Content) string {
	switch {
	case c.Type == protocol.ContentText:
		return c.Text
	case c.Link != nil:
		return oneLine(fmt.Sprintf("[link %s %s]", c.Link.URI, c.Link.Name))
	case c.Resource == nil:
		return oneLine(fmt.Sprintf("[%s %s, %d bytes]", c.Type, c.MIMEType, len(c.Data)))
	case c.Resource.Blob != nil:
		return oneLine(fmt.Sprintf("[%s %s, %d bytes]", c.Resource.URI, c.Resource.MIMEType, len(c.Resource.Blob)))
	}
	return c.Resource.Text
}
