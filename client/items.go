package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/protocol"
)

// Tools lists the server's tools, fetching pages as they are needed. An error
// ends the list. Over HTTP it leaves out a tool whose x-mcp-header marks are
// invalid, as MCP asks, and warns ctx's zerolog logger.
func (c *Client) Tools(ctx context.Context) iter.Seq2[protocol.Tool, error] {
	return func(yield func(protocol.Tool, error) bool) {
		for tool, err := range list[protocol.Tool](ctx, c, protocol.MethodListTools, "tools") {
			if (err != nil || c.learn(ctx, tool)) && !yield(tool, err) {
				return
			}
		}
	}
}

// Resources lists the server's resources, as [Client.Tools] does its tools.
func (c *Client) Resources(ctx context.Context) iter.Seq2[protocol.Resource, error] {
	return list[protocol.Resource](ctx, c, protocol.MethodListResources, "resources")
}

// Templates lists the server's resource templates, as [Client.Tools] does its tools.
func (c *Client) Templates(ctx context.Context) iter.Seq2[protocol.Template, error] {
	return list[protocol.Template](ctx, c, protocol.MethodListTemplates, "resourceTemplates")
}

// Prompts lists the server's prompts, as [Client.Tools] does its tools.
func (c *Client) Prompts(ctx context.Context) iter.Seq2[protocol.Prompt, error] {
	return list[protocol.Prompt](ctx, c, protocol.MethodListPrompts, "prompts")
}

// All gathers a list into a slice.
func All[T any](list iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for item, err := range list {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// maxPages bounds a list whose server never runs out of cursors.
const maxPages = 100_000

func list[T any](ctx context.Context, c *Client, method, member string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var cursor *string // the empty string is a cursor too
		seen := map[string]bool{}
		for {
			items, next, err := page[T](ctx, c, method, member, cursor)
			if errors.Is(err, protocol.ErrMethodNotFound) && cursor == nil {
				return // the server has no such items
			}
			if next != nil && seen[*next] && *cursor == "" {
				return // this server meant "no more" by the empty cursor, and has started over
			}
			if next != nil && (seen[*next] || len(seen) == maxPages) {
				err = fmt.Errorf("the pages of %s never end", method)
			}
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if cursor = next; cursor == nil {
				return
			}
			seen[*cursor] = true
		}
	}
}

func page[T any](ctx context.Context, c *Client, method, member string, cursor *string) (items []T, next *string, err error) {
	var result struct {
		Next *string                   `json:"nextCursor"`
		Rest map[string]jsontext.Value `json:",embed"`
	}
	err = c.Do(ctx, method, struct {
		Cursor *string `json:"cursor,omitzero"`
	}{cursor}, &result)
	if err == nil && result.Rest[member] != nil {
		err = decode(method, result.Rest[member], &items)
	}
	return items, result.Next, err
}

// CallTool calls a tool with arguments that are nil or encode to a JSON object;
// a []byte is taken to be that JSON. A failure of the tool itself is a result with
// IsError set, not an error.
func (c *Client) CallTool(ctx context.Context, name string, arguments any) (*protocol.CallToolResult, error) {
	if arguments == nil {
		arguments = struct{}{}
	} else if raw, ok := arguments.([]byte); ok {
		arguments = jsontext.Value(raw)
	}
	return do[protocol.CallToolResult](ctx, c, protocol.MethodCallTool, map[string]any{"name": name, "arguments": arguments})
}

// ReadResource reads a resource.
func (c *Client) ReadResource(ctx context.Context, uri string) (*protocol.ReadResourceResult, error) {
	return do[protocol.ReadResourceResult](ctx, c, protocol.MethodReadResource, map[string]string{"uri": uri})
}

// GetPrompt fills in a prompt.
func (c *Client) GetPrompt(ctx context.Context, name string, arguments map[string]string) (*protocol.GetPromptResult, error) {
	return do[protocol.GetPromptResult](ctx, c, protocol.MethodGetPrompt, map[string]any{"name": name, "arguments": arguments})
}

// Complete suggests values for an argument of a prompt or a resource template.
func (c *Client) Complete(ctx context.Context, params protocol.CompleteParams) (protocol.Completion, error) {
	var result protocol.CompleteResult
	err := c.Do(ctx, protocol.MethodComplete, params, &result)
	return result.Completion, err
}

func do[Result any](ctx context.Context, c *Client, method string, params any) (*Result, error) {
	result := new(Result)
	if err := c.Do(ctx, method, params, result); err != nil {
		return nil, err
	}
	return result, nil
}

// A ToolError is a tool's own report that it failed.
type ToolError struct {
	Result *protocol.CallToolResult
}

// Error returns the text of the result.
func (e *ToolError) Error() string {
	return cmp.Or(protocol.Blocks(e.Result.Content).Text(), "the tool failed")
}

// Call calls a tool, and decodes its structured result into Out, or failing that
// the JSON in its text. A string Out gets the text. A result with IsError set is
// returned as a [*ToolError].
func Call[Out any](ctx context.Context, c *Client, name string, arguments any) (out Out, err error) {
	result, err := c.CallTool(ctx, name, arguments)
	if err != nil {
		return out, err
	}
	if result.IsError {
		return out, &ToolError{result}
	}
	structured, text := result.StructuredContent, protocol.Blocks(result.Content).Text()
	if _, wantsText := any(out).(string); wantsText && text != "" || len(structured) == 0 || structured.Kind() == jsontext.KindNull {
		return fromText[Out](text)
	}
	if inner := unwrap[Out](structured); inner != nil && !c.Version().Stateless() {
		structured = inner
	}
	if err = schema.Unmarshal(structured, &out); err != nil {
		return *new(Out), fmt.Errorf("decoding the result of %s: %w", name, err)
	}
	return out, nil
}

// unwrap undoes what the handshake era does to a result that is no object. It
// returns nil for any other result, and if Out is made for the wrapper.
func unwrap[Out any](structured jsontext.Value) jsontext.Value {
	var members map[string]jsontext.Value
	if json.Unmarshal(structured, &members) != nil || len(members) != 1 {
		return nil
	}
	inner := members[protocol.WrappedResult]
	if inner == nil || inner.Kind() == jsontext.KindBeginObject || json.Unmarshal(structured, new(Out), json.RejectUnknownMembers(true)) == nil {
		return nil
	}
	return inner
}

// Read reads a resource that has one content. A string or []byte Out gets that as
// it is, and any other is decoded from its JSON.
func Read[Out any](ctx context.Context, c *Client, uri string) (out Out, err error) {
	result, err := c.ReadResource(ctx, uri)
	if err != nil {
		return out, err
	}
	if len(result.Contents) != 1 {
		return out, fmt.Errorf("%s has %d contents, not one: use ReadResource", uri, len(result.Contents))
	}
	text := result.Contents[0].Text + string(result.Contents[0].Blob)
	if data, ok := any(&out).(*[]byte); ok {
		*data = []byte(text)
		return out, nil
	}
	return fromText[Out](text)
}

func fromText[Out any](text string) (out Out, err error) {
	if s, ok := any(&out).(*string); ok {
		*s = text
		return out, nil
	}
	if _, nothing := any(out).(struct{}); nothing {
		return out, nil
	}
	if err = schema.Unmarshal([]byte(cmp.Or(text, "null")), &out); err == nil {
		return out, nil
	}
	// What JSON has as a string, such as a time, comes without its quotes.
	if quoted, _ := jsontext.AppendQuote(nil, text); schema.Unmarshal(quoted, &out) == nil {
		return out, nil
	}
	return *new(Out), fmt.Errorf("decoding %.100q: %w", text, err)
}
