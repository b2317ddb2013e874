package protocol

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Result is the successful answer to a request. The built-in methods return
// pointers to the Result types of this package.
type Result interface {
	// AppendJSON appends the result as one JSON object on one line, as revision
	// v has it, without resultType and _meta.
	AppendJSON(dst []byte, v Version) ([]byte, error)
}

// Meta is the open-ended _meta object of an item or a result.
type Meta map[string]any

// EmptyResult is the answer that says nothing but success.
type EmptyResult struct{}

// AppendJSON implements [Result].
func (*EmptyResult) AppendJSON(dst []byte, _ Version) ([]byte, error) {
	return append(dst, "{}"...), nil
}

// A RawResult is a result that is already encoded as a JSON object.
type RawResult jsontext.Value

// AppendJSON implements [Result].
func (r RawResult) AppendJSON(dst []byte, _ Version) ([]byte, error) {
	return jsontext.AppendFormat(dst, r)
}

// A Response answers a request with a result or an error.
type Response struct {
	ID      ID
	Version Version
	Result  Result
	Error   *Error

	Meta       Meta           // the result's _meta
	ServerInfo jsontext.Value // an encoded Implementation, for _meta in the stateless era
}

// Append appends the response to dst as one line, without its newline.
func (r *Response) Append(dst []byte) ([]byte, error) {
	o := envelope(dst, r.ID)
	if r.Error != nil {
		o.value("error", r.Error)
	} else {
		o.key("result")
		o.keep(r.AppendResult(o.buf))
	}
	return o.end()
}

// AppendResult appends only the result, with its resultType and _meta.
func (r *Response) AppendResult(dst []byte) ([]byte, error) {
	result, resultType, meta := r.Result, "complete", r.Meta
	switch typed := result.(type) {
	case nil:
		result = (*EmptyResult)(nil)
	case *InputRequired:
		resultType = "input_required"
	case *TaskCreated:
		resultType = "task"
	case RawResult:
		own := struct {
			Type string                    `json:"resultType"`
			Meta map[string]jsontext.Value `json:"_meta"`
			Rest jsontext.Value            `json:",embed"`
		}{Rest: jsontext.Value("{}")}
		if err := json.Unmarshal(typed, &own); err != nil {
			return dst, fmt.Errorf("a result must be a JSON object: %w", err)
		}
		result, resultType = RawResult(own.Rest), cmp.Or(own.Type, resultType)
		if len(own.Meta) > 0 {
			meta = Meta{}
			for key, value := range own.Meta {
				meta[key] = value
			}
			maps.Copy(meta, r.Meta)
		}
	}
	buf, err := result.AppendJSON(dst, r.Version)
	if err != nil {
		return dst, err
	}
	o := object{buf: buf[:len(buf)-1]}
	info := r.ServerInfo
	if r.Version.Stateless() {
		o.str("resultType", resultType)
	}
	if _, set := meta[MetaServerInfo]; set || !r.Version.Stateless() {
		info = nil
	}
	if len(meta) > 0 || info != nil {
		if len(meta) == 0 {
			o.raw("_meta", "{")
		} else if o.value("_meta", meta); o.err == nil {
			o.buf = o.buf[:len(o.buf)-1]
		}
		if info != nil {
			o.encoded(MetaServerInfo, info)
		}
		o.keep(o.end())
	}
	return o.end()
}

// AppendRequest appends a request, or with the zero id a notification, as one
// line without its newline. params is nil or encodes to a JSON object.
func AppendRequest(dst []byte, id ID, method string, params any) ([]byte, error) {
	o := envelope(dst, id)
	o.str("method", method)
	if change, ok := params.(*ChangeParams); ok {
		o.key("params")
		o.keep(change.AppendJSON(o.buf, versions[0]))
	} else if params != nil {
		o.key("params")
		start := len(o.buf)
		if o.keep(appendValue(o.buf, params)); o.err == nil && o.buf[start] != '{' {
			o.err = fmt.Errorf("the params of %s must be a JSON object, not %T", method, params)
		}
	}
	return o.end()
}

func envelope(dst []byte, id ID) object {
	o := begin(dst)
	o.raw("jsonrpc", `"2.0"`)
	if !id.IsZero() {
		o.raw("id", id.text)
	}
	return o
}
