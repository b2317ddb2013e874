// Package jsonrpc reads and writes the JSON-RPC messages and batches of MCP, and
// the HTTP headers that mirror them.
package jsonrpc

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Message is one received JSON-RPC request, notification or response. Its
// raw values point into the bytes that it was parsed from.
type Message struct {
	ID     protocol.ID // zero in a notification
	Method string      // empty in a response
	Params Params
	Meta   RequestMeta // what Params.Meta holds
	Result jsontext.Value
	Error  *protocol.Error
}

// Params are a message's parameters, with the members that most methods share
// picked out in the same pass that checks the message.
type Params struct {
	Raw       jsontext.Value
	Name      string // the name, uri or taskId that the method acts on
	Arguments jsontext.Value
	Meta      jsontext.Value
	HasState  bool // there is a requestState
	// MayBeAsked is false only if the capabilities in Meta surely allow no question.
	MayBeAsked bool
	// NoRest is true only if Raw surely has nothing for [Params.Rest].
	NoRest bool
}

// IsRequest reports whether m expects a response.
func (m *Message) IsRequest() bool { return m.Method != "" && !m.ID.IsZero() }

// Parse fills m from data, which must be one message, nested at most maxDepth
// deep and free of duplicate keys. Even when it fails, it sets the ID and the
// method if they can be found, so that the error can be answered.
//
// Half of a surrogate pair, which JavaScript leaves when it cuts text inside an
// emoji, is read as U+FFFD. The raw values then point into a copy of data.
func (m *Message) Parse(data []byte, maxDepth int) *protocol.Error {
	return m.ParseWith(data, maxDepth, nil)
}

// A ResultReader reads the result of a response, which is the next value of r.
type ResultReader func(id protocol.ID, r *decode.Reader)

// ParseWith is [Message.Parse] that lets readResult take a result apart in the
// same pass, if the id comes before that. It may do so twice, and the message may yet turn out malformed.
func (m *Message) ParseWith(data []byte, maxDepth int, readResult ResultReader) *protocol.Error {
	*m = Message{}
	p := parsers.Get().(*parser)
	p.start(data)
	err := p.message(m, readResult)
	fault := p.fault
	p.release()
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		fault = protocol.ErrInvalidRequest.Withf("a key is given twice, at %.200q", pointerOf(err))
	case deeperThan(data, maxDepth):
		fault = protocol.ErrInvalidRequest.Withf("the message is nested more than %d levels deep", maxDepth)
	case err != nil:
		if repaired, ok := replaceLoneSurrogates(data); ok {
			return m.ParseWith(repaired, maxDepth, readResult)
		}
		fault = protocol.ErrParse.Withf("the message is not valid JSON: %.200v", err)
	}
	if fault != nil {
		m.Salvage(data)
	}
	return fault
}

// replaceLoneSurrogates reports whether they are all that is wrong with data.
// Bytes that are not UTF-8 are left to be refused, since they are more likely
// text in another encoding.
func replaceLoneSurrogates(data []byte) ([]byte, bool) {
	if !utf8.Valid(data) {
		return nil, false
	}
	repaired, err := jsontext.AppendFormat(nil, data, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return repaired, err == nil && !bytes.Equal(repaired, data)
}

// Salvage sets m to whatever ID and method can be read from a message that is
// malformed or cut short.
func (m *Message) Salvage(data []byte) {
	*m = Message{}
	p := parsers.Get().(*parser)
	defer p.release()
	p.start(data, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_, _ = p.object(func(name []byte) error {
		value, err := p.value()
		switch string(name) {
		case "id":
			_ = m.ID.UnmarshalJSON(value)
		case "method":
			m.Method = encode.Unquote(value)
		case "result", "error":
			m.Result = jsontext.Value("null")
		}
		return err
	})
}

// IsBatch reports whether data is a JSON array.
func IsBatch(data []byte) bool { return jsontext.Value(data).Kind() == jsontext.KindBeginArray }

// SplitBatch returns the messages of a batch of at most limit.
func SplitBatch(data []byte, limit int) ([][]byte, *protocol.Error) {
	p := parsers.Get().(*parser)
	defer p.release()
	p.start(data, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) // judged per message
	var parts [][]byte
	_, err := p.dec.ReadToken()
	for err == nil && p.dec.PeekKind() != jsontext.KindEndArray {
		if len(parts) == limit {
			return nil, protocol.ErrInvalidRequest.Withf("a batch holds at most %d messages", limit)
		}
		var part jsontext.Value
		part, err = p.value()
		parts = append(parts, part)
	}
	if err == nil {
		_, _ = p.dec.ReadToken()
		err = p.end()
	}
	if err != nil {
		return nil, protocol.ErrParse.Withf("the batch is not valid JSON: %.200v", err)
	}
	if len(parts) == 0 {
		return nil, protocol.ErrInvalidRequest.Withf("the batch is empty")
	}
	return parts, nil
}

// A parser walks the outer levels of a message. Its methods return syntax
// errors; a well-formed member of the wrong shape is kept in fault.
type parser struct {
	dec               jsontext.Decoder
	input             bytes.Buffer
	data              []byte
	fault             *protocol.Error
	name, uri, taskID jsontext.Value
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

func (p *parser) start(data []byte, options ...jsontext.Options) {
	p.data, p.input = data, *bytes.NewBuffer(data) // the decoder reads a Buffer in place
	p.dec.Reset(&p.input, options...)
}

func (p *parser) release() {
	p.start(nil)
	p.fault, p.name, p.uri, p.taskID = nil, nil, nil, nil
	parsers.Put(p)
}

func (p *parser) refuse(kind *protocol.Error, format string, args ...any) {
	if p.fault == nil {
		p.fault = kind.Withf(format, args...)
	}
}

func (p *parser) value() (jsontext.Value, error) {
	v, err := p.dec.ReadValue()
	end := int(p.dec.InputOffset())
	return p.data[end-len(v) : end : end], err
}

// object calls member for each name, with the decoder before its value. If the
// next value is no object, it only reads that value.
func (p *parser) object(member func(name []byte) error) (jsontext.Value, error) {
	if p.dec.PeekKind() != jsontext.KindBeginObject {
		return p.value()
	}
	_, err := p.dec.ReadToken()
	start := p.dec.InputOffset() - 1
	for err == nil && p.dec.PeekKind() != jsontext.KindEndObject {
		var name jsontext.Value
		name, err = p.value()
		if err == nil {
			err = member(encode.UnquoteBytes(name))
		}
	}
	if err != nil {
		return nil, err
	}
	_, err = p.dec.ReadToken()
	end := p.dec.InputOffset()
	return p.data[start:end:end], err
}

func (p *parser) end() error {
	if _, err := p.dec.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("more text follows the message")
	}
	return nil
}

func (p *parser) message(m *Message, readResult ResultReader) error {
	var version, id, method, failure jsontext.Value
	whole, err := p.object(func(name []byte) (err error) {
		switch string(name) {
		case "jsonrpc":
			version, err = p.value()
		case "id":
			id, err = p.value()
		case "method":
			method, err = p.value()
		case "params":
			err = p.params(&m.Params, &m.Meta)
		case "result":
			m.Result, err = p.result(id, readResult)
		case "error":
			failure, err = p.value()
		default:
			err = p.dec.SkipValue()
		}
		return err
	})
	if err != nil {
		return err
	}
	m.Method, failure = encode.Unquote(method), encode.OrNil(failure)
	badID := id != nil && m.ID.UnmarshalJSON(id) != nil
	switch {
	case whole.Kind() != jsontext.KindBeginObject:
		p.refuse(protocol.ErrInvalidRequest, "a message must be a JSON object")
	case string(encode.UnquoteBytes(version)) != "2.0":
		p.refuse(protocol.ErrInvalidRequest, `"jsonrpc" must be "2.0"`)
	case method == nil && failure != nil:
		m.Error = protocol.RemoteError(failure)
		if m.Error == nil {
			p.refuse(protocol.ErrInvalidRequest, `"error" must be an object with a code and a message`)
		}
	case badID:
		p.refuse(protocol.ErrInvalidRequest, `"id" must be a string or an integer`)
	case m.Method == "" && (method != nil || m.Result == nil):
		p.refuse(protocol.ErrInvalidRequest, `"method" must be a string that is not empty`)
	}
	m.Params.Name = p.subject(m.Method)
	return p.end()
}

func (p *parser) result(rawID jsontext.Value, read ResultReader) (jsontext.Value, error) {
	var id protocol.ID
	if read == nil || id.UnmarshalJSON(rawID) != nil {
		return p.value()
	}
	r := decode.NewReader(&p.dec, p.data)
	start := r.Offset()
	read(id, &r)
	return r.Since(start), r.SyntaxError()
}

func (p *parser) subject(method string) string {
	switch NameField(method) {
	case "name":
		return encode.Unquote(p.name)
	case "uri":
		return encode.Unquote(p.uri)
	case "taskId":
		return encode.Unquote(p.taskID)
	}
	return ""
}

func (p *parser) params(params *Params, meta *RequestMeta) error {
	params.NoRest = true
	raw, err := p.object(func(name []byte) (err error) {
		params.NoRest = params.NoRest && !isRest(name)
		switch string(name) {
		case "name":
			p.name, err = p.value()
		case "uri":
			p.uri, err = p.value()
		case "taskId":
			p.taskID, err = p.value()
		case "arguments":
			params.Arguments, err = p.value()
		case "_meta":
			params.Meta, err = p.meta(meta)
			params.MayBeAsked = mayBeAsked(meta.ClientCapabilities)
		case "requestState":
			params.HasState = true
			err = p.dec.SkipValue()
		default:
			err = p.dec.SkipValue()
		}
		return err
	})
	params.Raw, params.Arguments = p.wantObject("params", raw), encode.OrNil(asObject(params.Arguments))
	return err
}

// asObject reads [] as {}, since PHP writes an empty object that way.
func asObject(v jsontext.Value) jsontext.Value {
	if decode.IsEmptyArray(v) {
		return jsontext.Value("{}")
	}
	return v
}

func (p *parser) wantObject(name string, v jsontext.Value) jsontext.Value {
	v = encode.OrNil(asObject(v))
	if v != nil && v.Kind() != jsontext.KindBeginObject {
		p.refuse(protocol.ErrInvalidParams, "%q must be an object", name)
	}
	return v
}

// Decode unmarshals the parameters into v. Its error is an [protocol.ErrInvalidParams].
func (p *Params) Decode(v any) error {
	if p.Raw == nil {
		return nil
	}
	if err := json.Unmarshal(p.Raw, v); err != nil {
		return protocol.ErrInvalidParams.Withf("params%.200s has the wrong type or an invalid value", pointerOf(err))
	}
	return nil
}

// Rest serves pipeline.Params.Rest.
func (p *Params) Rest() (rest map[string]jsontext.Value) {
	if p.NoRest || p.Raw == nil {
		return nil
	}
	rest = map[string]jsontext.Value{}
	_ = decode.Read(p.Raw, func(r *decode.Reader) { // Raw was checked with its message.
		for name := range r.Members() {
			value := r.Value()
			if isRest(name) {
				rest[string(name)] = value
			}
		}
	})
	return rest
}

func isRest(name []byte) bool {
	switch string(name) {
	case "name", "uri", "arguments", "_meta":
		return false
	}
	return true
}

// With returns the parameters of a request for method, with another name and,
// unless they are nil, other arguments.
func (p *Params) With(method, name string, arguments jsontext.Value) (Params, error) {
	changed, nameField := *p, NameField(method)
	o := encode.Begin(make([]byte, 0, len(p.Raw)+len(name)))
	if p.Raw != nil {
		o.Err = decode.Read(p.Raw, func(r *decode.Reader) {
			for key := range r.Members() {
				value := r.Value()
				replaced := nameField != "" && string(key) == nameField || arguments != nil && string(key) == "arguments"
				if !replaced {
					o.Comma()
					o.Buf = append(append(encode.AppendString(o.Buf, string(key)), ':'), value...)
				}
			}
		})
	}
	if nameField != "" {
		o.String(nameField, name)
		changed.Name = string([]rune(name)) // as in the JSON, a byte that is not UTF-8 becomes U+FFFD
	}
	if arguments != nil {
		o.Key("arguments")
		start := len(o.Buf)
		o.Keep(jsontext.AppendFormat(o.Buf, arguments, jsontext.AllowInvalidUTF8(true)))
		if o.Err != nil {
			return Params{}, o.Err
		}
		changed.Arguments = encode.OrNil(asObject(slices.Clip(o.Buf[start:])))
	}
	var err error
	changed.Raw, err = o.End()
	return changed, err
}

// NameField returns the parameter that says what a method acts on, if any.
func NameField(method string) string {
	switch method {
	case protocol.MethodCallTool, protocol.MethodGetPrompt:
		return "name"
	case protocol.MethodReadResource, protocol.MethodSubscribe, protocol.MethodUnsubscribe:
		return "uri"
	case protocol.MethodGetTask, protocol.MethodUpdateTask, protocol.MethodCancelTask:
		return "taskId"
	}
	return ""
}

// pointerOf returns where in a document a decoding error arose.
func pointerOf(err error) jsontext.Pointer {
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		return e.JSONPointer
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return e.JSONPointer
	}
	return ""
}

// deeperThan reports whether data nests deeper than limit. jsontext has a fixed
// limit of its own, and walking its tokens would cost as much as the parse.
func deeperThan(data []byte, limit int) bool {
	if len(data) <= limit || bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= limit {
		return false
	}
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
			if depth > limit {
				return true
			}
		case '}', ']':
			depth--
		}
	}
	return false
}
