package client

import (
	"context"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/protocol"
)

// CallTool calls a tool with arguments that are nil or encode to a JSON object;
// a []byte is taken to be that JSON. A failure of the tool itself is a result with
// IsError set, not an error.
func (c *Client) CallTool(ctx context.Context, name string, arguments any) (*protocol.CallToolResult, error) {
	response, err := c.callTool(ctx, name, arguments, decode.ForUse)
	if err != nil {
		return nil, err
	}
	return resultOf[protocol.CallToolResult](response)
}

func (c *Client) callTool(ctx context.Context, name string, arguments any, purpose decode.Purpose) (Response, error) {
	r, err := newToolCall(name, arguments)
	if err != nil {
		return Response{}, err
	}
	r.purpose = purpose
	return c.complete(ctx, r)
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
	r, err := newRequest(method, params)
	if err != nil {
		return nil, err
	}
	r.purpose = decode.ForUse
	response, err := c.complete(ctx, r)
	if err != nil {
		return nil, err
	}
	return resultOf[Result](response)
}

// resultOf returns the result of a tool, a resource or a prompt.
func resultOf[Result any](response Response) (*Result, error) {
	decoded := response.decode(decode.ForUse)
	var meta protocol.Meta
	err := decoded.Err
	if err == nil && decoded.Meta != nil {
		err = decode.Unmarshal(decoded.Meta, &meta)
	}
	if err != nil {
		return nil, undecodable(response.method, err)
	}
	switch result := decoded.Value.(type) {
	case *protocol.CallToolResult:
		result.Meta = meta
	case *protocol.ReadResourceResult:
		result.Meta = meta
	case *protocol.GetPromptResult:
		result.Meta = meta
	}
	return decoded.Value.(*Result), nil
}
