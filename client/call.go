package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/protocol"
)

// maxRounds bounds how often a server can ask for more input to one call.
const maxRounds = 100

// Do calls any method. params is nil or encodes to a JSON object, and the result
// is decoded into result unless that is nil. Like every call, it answers the
// server's questions on the way, and waits for a task to end.
func (c *Client) Do(ctx context.Context, method string, params, result any) error {
	r, err := newRequest(method, params)
	if err != nil {
		return err
	}
	response, err := c.complete(ctx, r)
	if err != nil {
		return err
	}
	return decodeResult(method, response.Raw, result)
}

// Notify sends a notification. params is nil or encodes to a JSON object.
func (c *Client) Notify(ctx context.Context, method string, params any) error {
	s, err := c.session(ctx)
	if err != nil {
		return err
	}
	return s.notify(ctx, method, params)
}

// complete goes through as many rounds as r needs to get its final result.
func (c *Client) complete(ctx context.Context, r request) (Response, error) {
	r.progress = c.options.progress(ctx)
	for round := range maxRounds {
		response, err := c.attempt(ctx, r)
		if err != nil || !c.Version().Stateless() {
			return response, err
		}
		switch resultType := response.decode(r.purpose).Type; resultType {
		case "", "complete":
			return response, nil
		case "task":
			return c.followCreated(ctx, response.Raw, r)
		case "input_required":
			if err := c.addInput(ctx, &r, response.Raw, round); err != nil {
				return Response{}, err
			}
		default:
			return Response{}, fmt.Errorf("the result of %s has the unknown resultType %.100q", r.method, resultType)
		}
	}
	return Response{}, fmt.Errorf("the server still wants input for %s after %d rounds", r.method, maxRounds)
}

// addInput adds to r what an input_required result asks for.
func (c *Client) addInput(ctx context.Context, r *request, result jsontext.Value, round int) error {
	var need struct {
		Questions map[string]protocol.Question `json:"inputRequests"`
		State     jsontext.Value               `json:"requestState"`
	}
	if err := decodeResult(r.method, result, &need); err != nil {
		return err
	}
	if r.params == nil {
		r.params = map[string]jsontext.Value{}
	}
	delete(r.params, "inputResponses")
	delete(r.params, "requestState")
	if need.State.Kind() == jsontext.KindString {
		r.params["requestState"] = need.State
	}
	if len(need.Questions) == 0 { // the server only wants to be asked again later
		return sleep(ctx, time.Duration(round)*10*time.Millisecond)
	}
	answers, err := c.options.answerAll(ctx, r.answer, need.Questions)
	if err == nil {
		r.params["inputResponses"], err = encode.Marshal(answers)
	}
	return err
}

// attempt sends r. If the server turns a tool call away for the lack of headers,
// it looks up which those are and sends it with them, as MCP asks.
func (c *Client) attempt(ctx context.Context, r request) (Response, error) {
	s, err := c.session(ctx)
	if err != nil {
		return Response{}, err
	}
	if r.method != protocol.MethodCallTool {
		return s.roundTrip(ctx, r)
	}
	if !s.mirrorsArguments() {
		return c.sendToolCall(ctx, s, r)
	}
	tool := encode.Unquote(r.name)
	r.paramHeaders = c.paramHeadersOf(tool)
	response, err := c.sendToolCall(ctx, s, r)
	if errors.Is(err, protocol.ErrHeaderMismatch) && c.refreshHeaders(ctx, tool, &r) {
		return c.sendToolCall(ctx, s, r)
	}
	return response, err
}
