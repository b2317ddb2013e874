package jsonrpc

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Response answers a request with a result or an error.
type Response struct {
	ID      protocol.ID
	Version protocol.Version
	Result  protocol.Result
	Error   *protocol.Error

	Meta       protocol.Meta  // the result's _meta
	ServerInfo jsontext.Value // an encoded Implementation, for _meta in the stateless era
}

// Append appends the response to dst as one line, without its newline.
func (r *Response) Append(dst []byte) ([]byte, error) {
	o := envelope(dst, r.ID)
	if r.Error != nil {
		o.Value("error", r.Error)
	} else {
		o.Key("result")
		o.Keep(r.AppendResult(o.Buf))
	}
	return o.End()
}

// AppendResult appends only the result, with its resultType and _meta.
func (r *Response) AppendResult(dst []byte) ([]byte, error) {
	result, resultType, meta := r.Result, "complete", r.Meta
	switch typed := result.(type) {
	case nil:
		result = (*protocol.EmptyResult)(nil)
	case *protocol.CallToolResult:
		meta = joinMeta(typed.Meta, meta)
	case *protocol.ReadResourceResult:
		meta = joinMeta(typed.Meta, meta)
	case *protocol.GetPromptResult:
		meta = joinMeta(typed.Meta, meta)
	case *protocol.InputRequired:
		resultType = "input_required"
	case *protocol.TaskCreated:
		resultType = "task"
	case protocol.RawResult:
		own := struct {
			Type string                    `json:"resultType"`
			Meta map[string]jsontext.Value `json:"_meta"`
			Rest jsontext.Value            `json:",embed"`
		}{Rest: jsontext.Value("{}")}
		if err := json.Unmarshal(typed, &own); err != nil {
			return dst, fmt.Errorf("a result must be a JSON object: %w", err)
		}
		result, resultType = protocol.RawResult(own.Rest), cmp.Or(own.Type, resultType)
		meta = joinMeta(own.Meta, meta)
	}
	buf, err := result.AppendJSON(dst, r.Version)
	if err != nil {
		return dst, err
	}
	o := encode.Object{Buf: buf[:len(buf)-1]}
	info := r.ServerInfo
	if r.Version.Stateless() {
		o.String("resultType", resultType)
	}
	if _, set := meta[protocol.MetaServerInfo]; set || !r.Version.Stateless() {
		info = nil
	}
	if len(meta) > 0 || info != nil {
		if len(meta) == 0 {
			o.Raw("_meta", "{")
		} else {
			o.Value("_meta", meta)
			if o.Err != nil {
				return dst, o.Err
			}
			o.Buf = o.Buf[:len(o.Buf)-1] // opens it again
		}
		if info != nil {
			o.Encoded(protocol.MetaServerInfo, info)
		}
		o.Keep(o.End())
	}
	return o.End()
}

// joinMeta returns a result's own _meta with the members of added.
func joinMeta[V any](own map[string]V, added protocol.Meta) protocol.Meta {
	if len(own) == 0 {
		return added
	}
	meta := protocol.Meta{}
	for key, value := range own {
		meta[key] = value
	}
	maps.Copy(meta, added)
	return meta
}

// AppendRequest appends a request, or with the zero id a notification, as one
// line without its newline. params is nil or encodes to a JSON object.
func AppendRequest(dst []byte, id protocol.ID, method string, params any) ([]byte, error) {
	o := envelope(dst, id)
	o.String("method", method)
	switch params := params.(type) {
	case nil:
	case *ChangeParams:
		o.Key("params")
		o.Keep(params.AppendJSON(o.Buf, protocol.V20260728))
	case *protocol.ProgressParams:
		o.Key("params")
		o.Keep(appendProgress(o.Buf, params))
	default:
		o.Key("params")
		start := len(o.Buf)
		o.Keep(encode.Append(o.Buf, params))
		if o.Err == nil && o.Buf[start] != '{' {
			o.Err = fmt.Errorf("the params of %s must be a JSON object, not %T", method, params)
		}
	}
	return o.End()
}

func envelope(dst []byte, id protocol.ID) encode.Object {
	o := encode.Begin(dst)
	o.Raw("jsonrpc", `"2.0"`)
	if !id.IsZero() {
		o.Key("id")
		o.Buf = id.AppendJSON(o.Buf)
	}
	return o
}
