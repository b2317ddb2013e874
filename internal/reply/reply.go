// Package reply decides what a client may see of a request's outcome.
package reply

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// For returns the response for what the chain has returned for req, as the
// request's interceptors leave it. It logs, under a reference, whatever it keeps
// from the client.
func For(req *pipeline.Request, result pipeline.Result, err error) jsonrpc.Response {
	w := wiring.Of(req)
	response := jsonrpc.Response{ID: req.ID, Version: req.Version}
	if err != nil {
		response.Error = Error(req, err)
	} else {
		catalog.RouteOf(req).RestrictCache(result)
		response.Result, response.Meta = result, w.ResultMeta()
	}
	if req.ID.IsZero() && err == nil || !w.Intercepted() {
		return response
	}
	intercepted, err := intercept(req, response)
	if err != nil {
		return jsonrpc.Response{ID: req.ID, Version: req.Version, Error: Error(req, err)}
	}
	return intercepted
}

// Error returns err as the client may see it.
func Error(req *pipeline.Request, err error) *protocol.Error {
	e := wiring.Shown(err)
	if e == nil {
		reference := pipeline.NewID()[:12]
		req.LogFields(req.Server.Logger.Error()).Str("reference", reference).Err(err).Msg("request failed")
		e = protocol.ErrInternal.Withf("internal error (reference %s)", reference)
		if wiring.Of(req.Server).RevealErrors {
			e.Message += ": " + err.Error()
		}
	} else if e.Unwrap() != nil {
		req.LogFields(req.Server.Logger.Warn()).Err(err).Msg("request refused")
	}
	return e.For(req.Version)
}

func intercept(req *pipeline.Request, response jsonrpc.Response) (_ jsonrpc.Response, err error) {
	defer wiring.Recover(&err) // encoding may call an application's marshalers
	out := pipeline.Outgoing{IsError: response.Error != nil}
	if out.IsError {
		out.Body, err = encode.Marshal(response.Error)
	} else {
		out.Body, err = response.AppendResult(nil)
	}
	if err != nil {
		return response, fmt.Errorf("encoding the response: %s", err.Error())
	}
	if err := wiring.Of(req).Intercept(&out); err != nil {
		return response, err
	}
	if list, ok := response.Result.(protocol.List); ok {
		out.Body, err = catalog.RouteOf(req).SealCursorIn(out.Body, list)
		if err != nil {
			return response, err
		}
	}
	if response.Error == nil {
		response.Result, response.Meta = protocol.RawResult(out.Body), nil
		return response, nil
	}
	var changed struct {
		Code    int            `json:"code"`
		Message string         `json:"message"`
		Data    jsontext.Value `json:"data"`
	}
	if err := json.Unmarshal(out.Body, &changed); err != nil {
		return response, fmt.Errorf("an interceptor left no error object: %w", err)
	}
	e := response.Error.WithData(nil) // a copy that keeps the HTTP status and headers
	e.Code, e.Message = changed.Code, changed.Message
	if changed.Data != nil {
		e.Data = changed.Data
	}
	response.Error = e
	return response, nil
}
