package client

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/protocol"
)

// A ToolError is a tool's own report that it failed.
type ToolError struct {
	Result *protocol.CallToolResult
}

// Error returns the text of the result.
func (e *ToolError) Error() string {
	return cmp.Or(protocol.Blocks(e.Result.Content).Text(), "the tool failed")
}

// Call calls a tool, and decodes its structured result into Out, or failing that
// the JSON in its text. A string Out gets the text. An Out of type
// [protocol.CallToolResult], [protocol.Content] or [protocol.ResourceContents], or
// a pointer to or a slice of the last two, gets what the tool sent.
//
// A result with IsError set is returned as a [*ToolError].
func Call[Out any](ctx context.Context, c *Client, name string, arguments any) (Out, error) {
	var out Out
	purpose := purposeOf[Out]()
	response, err := c.callTool(ctx, name, arguments, purpose)
	if err != nil {
		return out, err
	}
	result, err := neededOf[Out](response, purpose, c.Version())
	if err != nil {
		return out, err
	}
	if result.IsError {
		return out, &ToolError{result}
	}
	if err := fromToolResult(result, c.Version(), &out); err != nil {
		return *new(Out), undecodable(name, err)
	}
	return out, nil
}

// purposeOf says whether an Out comes of a result's content, or if possible of its structured content alone.
func purposeOf[Out any]() decode.Purpose {
	switch any((*Out)(nil)).(type) {
	case *protocol.CallToolResult, **protocol.CallToolResult, *protocol.Blocks, *string,
		*protocol.Content, **protocol.Content, *[]protocol.Content,
		*protocol.ResourceContents, **protocol.ResourceContents, *[]protocol.ResourceContents:
		return decode.ForUse
	}
	return decode.ForStructured
}

// neededOf returns a result without the parts that the caller of [Call] cannot see.
// The text copy of a structured result and _meta are much of the work.
func neededOf[Out any](response Response, purpose decode.Purpose, v protocol.Version) (*protocol.CallToolResult, error) {
	decoded := response.decode(purpose)
	result, _ := decoded.Value.(*protocol.CallToolResult)
	if decoded.Err != nil || result.IsError || isWholeResult[Out]() {
		return wholeResult(response, purpose)
	}
	structured := encode.OrNil(result.StructuredContent)
	if purpose == decode.ForStructured && (structured == nil || !v.Stateless() && startsAsWrapper(structured)) {
		return wholeResult(response, purpose)
	}
	return result, nil
}

func isWholeResult[Out any]() bool {
	switch any((*Out)(nil)).(type) {
	case *protocol.CallToolResult, **protocol.CallToolResult:
		return true
	}
	return false
}

func wholeResult(response Response, decodedFor decode.Purpose) (*protocol.CallToolResult, error) {
	if decodedFor != decode.ForUse {
		response.decoded = nil
	}
	return resultOf[protocol.CallToolResult](response)
}

func fromToolResult[Out any](result *protocol.CallToolResult, v protocol.Version, out *Out) error {
	if assign(out, result) {
		return nil
	}
	structured, blocks := encode.OrNil(result.StructuredContent), protocol.Blocks(result.Content)
	switch out := any(out).(type) {
	case *struct{}:
		return nil
	case *protocol.Blocks:
		*out = result.Content
		return nil
	case *protocol.Content, **protocol.Content, *[]protocol.Content:
		return assignParts(out, result.Content)
	case *protocol.ResourceContents, **protocol.ResourceContents, *[]protocol.ResourceContents:
		if embedded := embeddedResources(result.Content); len(embedded) > 0 {
			return assignParts(out, embedded)
		}
	case *string:
		if text := blocks.Text(); text != "" {
			*out = text
			return nil
		}
	}
	if structured != nil {
		if !v.Stateless() {
			structured = unwrap[Out](structured, blocks)
		}
		return schema.UnmarshalResult(structured, out)
	}
	text := blocks.Text()
	if i := slices.IndexFunc(result.Content, isNotText); i >= 0 && text == "" {
		return fmt.Errorf("it holds %.40q content and no text: ask for a protocol.Content or a protocol.CallToolResult", result.Content[i].Type)
	}
	return fromText(text, out)
}

func isNotText(c protocol.Content) bool { return c.Type != protocol.ContentText }

func embeddedResources(blocks []protocol.Content) (all []protocol.ResourceContents) {
	for _, block := range blocks {
		if block.Resource != nil {
			all = append(all, *block.Resource)
		}
	}
	return all
}

// assign stores value if out points to a T or to a *T, and reports whether it does.
func assign[T any](out any, value *T) bool {
	switch out := out.(type) {
	case *T:
		*out = *value
	case **T:
		*out = value
	default:
		return false
	}
	return true
}

// assignParts stores all parts in a slice, or the only part in a T or a *T.
func assignParts[T any](out any, parts []T) error {
	if assign(out, &parts) {
		return nil
	}
	if len(parts) != 1 {
		return fmt.Errorf("it has %d parts, not one: ask for a %T", len(parts), parts)
	}
	assign(out, &parts[0])
	return nil
}

// unwrap undoes what the handshake era does to a result that is no object. It
// leaves any other result as it is, and also one whose Out is made for the wrapper.
func unwrap[Out any](structured jsontext.Value, blocks protocol.Blocks) jsontext.Value {
	var members map[string]jsontext.Value
	if !startsAsWrapper(structured) || json.Unmarshal(structured, &members) != nil || len(members) != 1 {
		return structured
	}
	inner := members[protocol.WrappedResult]
	if inner == nil || inner.Kind() == jsontext.KindBeginObject {
		return structured
	}
	switch any(new(Out)).(type) {
	case *any, *jsontext.Value, *stdjson.RawMessage: // these take anything, so the text has to tell
		if text := blocks.Text(); text != "" && !strings.HasPrefix(text, "{") {
			return inner
		}
	}
	if json.Unmarshal(structured, new(Out), json.RejectUnknownMembers(true)) == nil {
		return structured
	}
	return inner
}

// startsAsWrapper spares most results a second reading.
func startsAsWrapper(structured jsontext.Value) (starts bool) {
	_ = decode.Read(structured, func(r *decode.Reader) { // the message has been checked
		for name := range r.Members() {
			starts = string(name) == protocol.WrappedResult
			return
		}
	})
	return starts
}

// Read reads a resource that has one content. A string or []byte Out gets that as
// it is, and any other is decoded from its JSON. An Out of type
// [protocol.ReadResourceResult] or [protocol.ResourceContents], or a pointer to or
// a slice of the latter, gets what the server sent.
func Read[Out any](ctx context.Context, c *Client, uri string) (Out, error) {
	var out Out
	result, err := c.ReadResource(ctx, uri)
	if err != nil {
		return out, err
	}
	if err := fromResource(result, &out); err != nil {
		return *new(Out), fmt.Errorf("decoding %s: %w", uri, err)
	}
	return out, nil
}

func fromResource(result *protocol.ReadResourceResult, out any) error {
	if assign(out, result) {
		return nil
	}
	switch out.(type) {
	case *protocol.ResourceContents, **protocol.ResourceContents, *[]protocol.ResourceContents:
		return assignParts(out, result.Contents)
	case *protocol.Content, **protocol.Content, *[]protocol.Content:
		var blocks []protocol.Content
		for _, contents := range result.Contents {
			blocks = append(blocks, protocol.Embed(contents))
		}
		return assignParts(out, blocks)
	}
	if len(result.Contents) != 1 {
		return fmt.Errorf("it has %d contents, not one: use ReadResource", len(result.Contents))
	}
	text := result.Contents[0].Text + string(result.Contents[0].Blob)
	if data, ok := out.(*[]byte); ok {
		*data = []byte(text)
		return nil
	}
	return fromText(text, out)
}

func fromText(text string, out any) error {
	switch out := out.(type) {
	case *string:
		*out = text
		return nil
	case *struct{}:
		return nil
	}
	err := schema.UnmarshalResult([]byte(cmp.Or(text, "null")), out)
	if err == nil {
		return nil
	}
	// What JSON has as a string, such as a time, comes without its quotes.
	if schema.UnmarshalResult(encode.AppendString(nil, text), out) == nil {
		return nil
	}
	return fmt.Errorf("%.100q: %w", text, err)
}
