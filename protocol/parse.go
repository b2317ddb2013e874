package protocol

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/encode"
)

// ParseResult decodes what another server answered to tools/call, resources/read
// or prompts/get. The result has the type of that method, or is an
// *[InputRequired] or a *[TaskCreated]. It keeps data, which must not change.
//
// What is left unchanged is encoded again as it was sent, and so are the members
// that this package does not know, also in a block that is changed. In Meta, numbers,
// arrays and objects are of the type [jsontext.Value], and the server's name is left out.
func ParseResult(method string, data jsontext.Value) (Result, error) {
	var p resultParser
	var result Result
	var err error
	switch method {
	case MethodCallTool:
		result, err = p.callTool(data)
	case MethodReadResource:
		result, err = p.readResource(data)
	case MethodGetPrompt:
		result, err = p.getPrompt(data)
	default:
		return nil, fmt.Errorf("the result of %q has no type of its own", method)
	}
	if err != nil {
		return nil, fmt.Errorf("the result of %s is malformed: %w", method, err)
	}
	switch p.resultType {
	case "", "complete":
		return result, nil
	case "input_required":
		result = new(InputRequired)
	case "task":
		result = new(TaskCreated)
	default:
		return nil, fmt.Errorf("the result of %s has the unknown resultType %.100q", method, p.resultType)
	}
	return result, decode.Unmarshal(data, result)
}

// A resultParser reads the members that all results have.
type resultParser struct {
	decode.Reader
	resultType string
	meta       Meta
	unknown    []byte
}

// parse calls member for each other member of data. That reports whether it has read the value.
func (p *resultParser) parse(data jsontext.Value, member func(name string) bool) error {
	if bytes.IndexByte(data, '\n') >= 0 || bytes.IndexByte(data, '\r') >= 0 { // a message is one line
		data = data.Clone()
		if err := data.Compact(); err != nil {
			return err
		}
	}
	p.Reset(data)
	for name := range p.Members() {
		switch {
		case member(name):
		case name == "resultType":
			p.resultType = p.String()
		case name == "_meta":
			p.readMeta()
		default:
			p.unknown = append(encode.AppendString(append(p.unknown, ','), name), ':')
			p.unknown = append(p.unknown, p.Value()...)
		}
	}
	return p.Close()
}

func (p *resultParser) readMeta() {
	for name := range p.Members() {
		raw := p.Value()
		if name == MetaServerInfo {
			continue
		}
		if p.meta == nil {
			p.meta = Meta{}
		}
		switch raw.Kind() {
		case jsontext.KindString:
			p.meta[name] = encode.Unquote(raw)
		case jsontext.KindTrue, jsontext.KindFalse:
			p.meta[name] = raw.Kind() == jsontext.KindTrue
		default:
			p.meta[name] = raw
		}
	}
}

func (p *resultParser) callTool(data jsontext.Value) (Result, error) {
	r := new(CallToolResult)
	err := p.parse(data, func(name string) bool {
		switch name {
		case "content":
			for range p.Elements() {
				r.Content = append(r.Content, p.readContent())
			}
		case "structuredContent":
			r.StructuredContent = p.Value().Clone() // middleware may change it in place
		case "isError":
			kind := p.Value().Kind()
			r.IsError, r.notError = kind == jsontext.KindTrue, kind == jsontext.KindFalse
		default:
			return false
		}
		return true
	})
	r.Meta, r.unknown = p.meta, p.unknown
	return r, err
}

// readContent reads plain text by itself, since that is most content and may be long.
func (p *resultParser) readContent() (block Content) {
	start, plain := p.Offset(), true
	var text jsontext.Value
	for name := range p.Members() {
		switch value := p.Value(); {
		case name == "type" && string(value) == `"text"`:
			block.Type = ContentText
		case name == "text" && value.Kind() == jsontext.KindString:
			text = value
		default:
			plain = false
		}
	}
	raw := p.Since(start)
	if !plain {
		block = decodeLeniently[Content](raw)
	} else if text != nil {
		block.Text = encode.Unquote(text)
	}
	block.original = &original[Content]{data: raw}
	block.original.value = block.Clone()
	return block
}

func (p *resultParser) readResourceContents() ResourceContents {
	raw := p.Value()
	contents := decodeLeniently[ResourceContents](raw)
	contents.original = &original[ResourceContents]{data: raw}
	contents.original.value = contents.Clone()
	return contents
}

func (p *resultParser) readMessage() (message PromptMessage) {
	start := p.Offset()
	for name := range p.Members() {
		switch name {
		case "role":
			message.Role = decodeLeniently[Role](p.Value())
		case "content":
			message.Content = p.readContent()
		default:
			p.Value()
		}
	}
	message.original = &original[PromptMessage]{data: p.Since(start)}
	message.original.value = message.clone()
	return message
}

// since returns the first revision that has the block's type.
func (c *Content) since() Version {
	switch c.Type {
	case ContentAudio:
		return V20250326
	case ContentLink:
		return V20250618
	}
	return V20241105
}

// decodeLeniently leaves empty each field whose member has another type than this package knows.
func decodeLeniently[T any](data jsontext.Value) (value T) {
	_ = decode.Unmarshal(data, &value) // it goes on after such a member
	return value
}

func (p *resultParser) readResource(data jsontext.Value) (Result, error) {
	r := new(ReadResourceResult)
	err := p.parse(data, func(name string) bool {
		switch name {
		case "contents":
			for range p.Elements() {
				r.Contents = append(r.Contents, p.readResourceContents())
			}
		case "ttlMs":
			r.Cache.TTL = time.Duration(decodeLeniently[uint32](p.Value())) * time.Millisecond
		case "cacheScope":
			r.Cache.Public = p.String() == "public"
		default:
			return false
		}
		return true
	})
	r.Meta, r.unknown = p.meta, p.unknown
	return r, err
}

func (p *resultParser) getPrompt(data jsontext.Value) (Result, error) {
	r := new(GetPromptResult)
	err := p.parse(data, func(name string) bool {
		switch name {
		case "messages":
			for range p.Elements() {
				r.Messages = append(r.Messages, p.readMessage())
			}
		case "description":
			r.Description = p.String()
		default:
			return false
		}
		return true
	})
	r.Meta, r.unknown = p.meta, p.unknown
	return r, err
}

// ParseEntry returns the entry for a member of another server's list. It is
// encoded again as it was sent, with the members that this package does not know.
func ParseEntry[T Listed[T]](data jsontext.Value) (*Entry[T], error) {
	data = data.Clone()
	if err := data.Compact(); err != nil {
		return nil, err
	}
	e := &Entry[T]{value: decodeLeniently[T](data), original: data}
	if e.Address() == "" {
		return nil, errors.New("a listed item has no name or URI")
	}
	return e, nil
}

// With returns an entry for value in place of e. If e comes from [ParseEntry], the
// members in which value does not differ from it stay as they were sent.
func (e *Entry[T]) With(value T) (*Entry[T], error) {
	if e.original == nil {
		return NewEntry(value)
	}
	before, errBefore := encode.Marshal(e.value)
	after, errAfter := encode.Marshal(value)
	if err := cmp.Or(errBefore, errAfter); err != nil {
		return nil, err
	}
	data, err := withChanges(e.original, before, after)
	return &Entry[T]{value: value, original: data}, err
}

// originalIn returns the entry as it was sent, but without an output schema that
// the handshake era cannot have, if v is of that era.
func (e *Entry[T]) originalIn(v Version) ([]byte, error) {
	tool, isTool := any(e.value).(Tool)
	if !isTool || v.Stateless() || tool.OutputSchema == nil {
		return e.original, nil
	}
	type typed struct {
		Type any `json:"type"`
	}
	if v >= V20250618 && decodeLeniently[typed](tool.OutputSchema).Type == "object" {
		return e.original, nil
	}
	var members map[string]jsontext.Value
	if err := decode.Unmarshal(e.original, &members); err != nil {
		return nil, err
	}
	delete(members, "outputSchema")
	return encode.Marshal(members)
}
