package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/encode"
)

// ParseResult decodes what another server answered to tools/call, resources/read
// or prompts/get. The result has the type of that method, or is an
// *[InputRequired] or a *[TaskCreated]. It shares memory with data, which must not change.
//
// What is left unchanged is encoded again as it was sent, and so are the members
// that this package does not know, also in a block that is changed. In Meta, numbers,
// arrays and objects are of the type [jsontext.Value], and the server's name is left out.
func ParseResult(method string, data jsontext.Value) (Result, error) {
	var read decode.Result
	err := decode.Read(data, func(r *decode.Reader) { read = readResult(r, method, decode.ForRelay) })
	if err != nil {
		return nil, malformed(method, err)
	}
	result, _ := read.Value.(Result)
	return result, read.Err
}

func malformed(method string, cause error) error {
	return fmt.Errorf("the result of %s is malformed: %w", method, cause)
}

func init() { decode.ReadResult = readResult }

func readResult(r *decode.Reader, method string, purpose decode.Purpose) decode.Result {
	start := r.Offset()
	p := resultParser{Reader: r, relays: purpose == decode.ForRelay}
	var result Result
	switch typed := purpose != decode.ForType; {
	case typed && method == MethodCallTool:
		result = p.callTool(purpose != decode.ForStructured)
	case typed && method == MethodReadResource:
		result = p.readResource()
	case typed && method == MethodGetPrompt:
		result = p.getPrompt()
	default:
		p.relays = false
		p.members(func([]byte) bool { return false })
	}
	read := decode.Result{Type: p.resultType, Meta: p.rawMeta, Value: result, Err: cmp.Or(r.ShapeError(), p.mismatch)}
	if purpose == decode.ForRelay {
		read.Value, read.Err = p.relayed(method, result, r.Since(start))
	}
	return read
}

// A resultParser reads a result.
type resultParser struct {
	*decode.Reader
	relays   bool  // the result is to be passed on, with all that it was sent with
	mismatch error // of the first member that has another type than this package knows

	resultType string
	rawMeta    jsontext.Value
	meta       Meta   // if it relays
	unknown    []byte // if it relays
}

// relayed returns what [ParseResult] does for a result that has been read.
func (p *resultParser) relayed(method string, result Result, data jsontext.Value) (Result, error) {
	switch {
	case result == nil:
		return nil, fmt.Errorf("the result of %q has no type of its own", method)
	case p.ShapeError() != nil:
		return nil, malformed(method, p.ShapeError())
	case p.resultType == "" || p.resultType == "complete":
		return result, nil
	case p.resultType == "input_required":
		result = new(InputRequired)
	case p.resultType == "task":
		result = new(TaskCreated)
	default:
		return nil, fmt.Errorf("the result of %s has the unknown resultType %.100q", method, p.resultType)
	}
	return result, decode.Unmarshal(data, result)
}

// members reads the members that all results have. It first offers each to own,
// which reports whether it has read the value.
func (p *resultParser) members(own func(name []byte) bool) {
	for name := range p.Members() {
		switch {
		case own(name):
		case string(name) == "resultType":
			value := encode.OrNil(p.Value())
			p.resultType = string(value) // any other value than a string is an unknown type
			if value.Kind() == jsontext.KindString {
				p.resultType = encode.Unquote(value)
			}
		case string(name) == "_meta" && p.relays:
			p.readMeta()
		case string(name) == "_meta":
			p.rawMeta = p.Value()
		case p.relays:
			p.unknown = append(encode.AppendString(append(p.unknown, ','), string(name)), ':')
			p.unknown = append(p.unknown, encode.OneLine(p.Value())...)
		default:
			p.Value()
		}
	}
}

func (p *resultParser) readMeta() {
	for name := range p.Members() {
		raw := p.Value()
		if string(name) == MetaServerInfo {
			continue
		}
		var value any = raw
		switch raw.Kind() {
		case jsontext.KindString:
			value = encode.Unquote(raw)
		case jsontext.KindTrue, jsontext.KindFalse:
			value = raw.Kind() == jsontext.KindTrue
		}
		if p.meta == nil {
			p.meta = Meta{}
		}
		p.meta[string(name)] = value
	}
}

func (p *resultParser) callTool(withContent bool) Result {
	r := new(CallToolResult)
	p.members(func(name []byte) bool {
		switch string(name) {
		case "content":
			if !withContent {
				return false
			}
			r.Content = readArray(p, (*resultParser).content)
		case "structuredContent":
			r.StructuredContent = p.Value()
		case "isError":
			value := p.Value()
			r.IsError, r.notError = value.Kind() == jsontext.KindTrue, p.relays && value.Kind() == jsontext.KindFalse
			if !r.IsError && value.Kind() != jsontext.KindFalse {
				decodeMember[bool](p, value) // for its error
			}
		default:
			return false
		}
		return true
	})
	r.Meta, r.unknown = p.meta, p.unknown
	return r
}

func (p *resultParser) readResource() Result {
	r := new(ReadResourceResult)
	p.members(func(name []byte) bool {
		switch {
		case string(name) == "contents":
			r.Contents = readArray(p, (*resultParser).contents)
		case string(name) == "ttlMs" && p.relays:
			r.Cache.TTL = time.Duration(decodeMember[uint32](p, p.Value())) * time.Millisecond
		case string(name) == "cacheScope" && p.relays:
			r.Cache.Public = p.text() == "public"
		default:
			return false
		}
		return true
	})
	r.Meta, r.unknown = p.meta, p.unknown
	return r
}

func (p *resultParser) getPrompt() Result {
	r := new(GetPromptResult)
	p.members(func(name []byte) bool {
		switch string(name) {
		case "messages":
			r.Messages = readArray(p, (*resultParser).message)
		case "description":
			r.Description = p.text()
		default:
			return false
		}
		return true
	})
	r.Meta, r.unknown = p.meta, p.unknown
	return r
}

func readArray[T any](p *resultParser, read func(*resultParser) T) []T {
	elements, start := []T{}, p.Offset()
	for range p.Elements() {
		if n := len(elements); n == cap(elements) && n > 0 {
			// Make room for as many more as the rest of the message could hold, if they are like those so far.
			const shortestElement, fastestGrowth = 16, 32
			elementBytes := max((p.Offset()-start)/n, shortestElement)
			elements = slices.Grow(elements, min(p.Left()/elementBytes, fastestGrowth*n))
		}
		elements = append(elements, read(p))
	}
	return elements
}

// originalSince returns the original of what has been read since start, as yet without its value.
func originalSince[T any](p *resultParser, start int) *original[T] {
	return &original[T]{data: encode.OneLine(p.Since(start))}
}

// shortText is the length up to which plain text is encoded again more quickly than it is compared with an original.
const shortText = 256

func (p *resultParser) content() (c Content) {
	start, members := p.Offset(), 0
	for name := range p.Members() {
		members++
		switch string(name) {
		case "type":
			c.Type = p.text()
		case "text":
			c.Text = p.text()
		case "data":
			c.Data = p.bytes()
		case "mimeType":
			c.MIMEType = p.text()
		case "resource":
			c.Resource = p.embedded()
		case "annotations":
			c.Annotations = decodeMember[*Annotations](p, p.Value())
		case "_meta":
			c.Meta = decodeMember[Meta](p, p.Value())
		default:
			p.Value()
		}
	}
	if c.Type == ContentLink {
		c.Link = decodeMember[*Resource](p, p.Since(start))
	}
	isShortText := members == 2 && c.Type == ContentText && c.Text != "" && len(c.Text) <= shortText
	if p.relays && !isShortText {
		c.original = originalSince[Content](p, start)
		c.original.value = c.Clone()
	}
	return c
}

func (p *resultParser) contents() (c ResourceContents) {
	start := p.Offset()
	for name := range p.Members() {
		switch string(name) {
		case "uri":
			c.URI = p.text()
		case "mimeType":
			c.MIMEType = p.text()
		case "text":
			c.Text = p.text()
		case "blob":
			c.Blob = p.bytes()
		case "_meta":
			c.Meta = decodeMember[Meta](p, p.Value())
		default:
			p.Value()
		}
	}
	if p.relays {
		c.original = originalSince[ResourceContents](p, start)
		c.original.value = c.Clone()
	}
	return c
}

func (p *resultParser) message() (m PromptMessage) {
	start := p.Offset()
	for name := range p.Members() {
		switch string(name) {
		case "role":
			m.Role = Role(p.text())
		case "content":
			m.Content = p.content()
		default:
			p.Value()
		}
	}
	if p.relays {
		m.original = originalSince[PromptMessage](p, start)
		m.original.value = m.clone()
	}
	return m
}

// embedded reads the resource of a block.
func (p *resultParser) embedded() *ResourceContents {
	if p.Kind() != jsontext.KindBeginObject {
		return decodeMember[*ResourceContents](p, p.Value())
	}
	return new(p.contents())
}

func (p *resultParser) text() string {
	value := p.Value()
	switch {
	case string(value) == `"text"`: // the type of most blocks needs no new string
		return ContentText
	case value.Kind() == jsontext.KindString:
		return encode.Unquote(value)
	}
	return decodeMember[string](p, value)
}

func (p *resultParser) bytes() []byte {
	value := p.Value()
	if value.Kind() != jsontext.KindString {
		return decodeMember[[]byte](p, value)
	}
	data, err := decode.Base64(value)
	p.mismatch = cmp.Or(p.mismatch, err)
	return data
}

// decodeMember leaves empty what has another type than T, and notes that in p.
func decodeMember[T any](p *resultParser, data jsontext.Value) (value T) {
	p.mismatch = cmp.Or(p.mismatch, decode.Unmarshal(data, &value))
	return value
}
