package protocol

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "github.com/go-json-experiment/json/v1"
)

// An object appends a JSON object to a buffer. The results that answer most
// requests use it to splice in parts that are already encoded.
type object struct {
	buf []byte
	err error
}

func begin(dst []byte) object { return object{buf: append(dst, '{')} }

func (o *object) end() ([]byte, error) { return append(o.buf, '}'), o.err }

// comma separates what follows from an earlier member or element.
func (o *object) comma() {
	if last := o.buf[len(o.buf)-1]; last != '{' && last != '[' {
		o.buf = append(o.buf, ',')
	}
}

// key starts a member whose name needs no escaping.
func (o *object) key(name string) {
	o.comma()
	o.buf = append(append(append(o.buf, '"'), name...), '"', ':')
}

func (o *object) keep(buf []byte, err error) {
	if o.buf = buf; o.err == nil {
		o.err = err
	}
}

func (o *object) raw(name, value string) {
	o.key(name)
	o.buf = append(o.buf, value...)
}

func (o *object) str(name, value string) {
	o.key(name)
	o.buf = appendString(o.buf, value)
}

func (o *object) optional(name, value string) {
	if value != "" {
		o.str(name, value)
	}
}

func (o *object) int(name string, value int64) {
	o.key(name)
	o.buf = strconv.AppendInt(o.buf, value, 10)
}

func (o *object) base64(name string, value []byte) {
	o.raw(name, `"`)
	o.buf = append(base64.StdEncoding.AppendEncode(o.buf, value), '"')
}

// encoded adds valid JSON, on one line as stdio and event streams need it.
func (o *object) encoded(name string, value jsontext.Value) {
	o.key(name)
	if bytes.IndexByte(value, '\n') >= 0 || bytes.IndexByte(value, '\r') >= 0 {
		o.keep(jsontext.AppendFormat(o.buf, value))
		return
	}
	o.buf = append(o.buf, value...)
}

func (o *object) value(name string, value any) {
	o.key(name)
	o.keep(appendValue(o.buf, value))
}

// array adds a member whose elements encode themselves.
func array[T any](o *object, name string, elements []T, v Version, appendJSON func(*T, []byte, Version) ([]byte, error)) {
	o.raw(name, "[")
	for i := range elements {
		o.comma()
		o.keep(appendJSON(&elements[i], o.buf, v))
	}
	o.buf = append(o.buf, ']')
}

var marshalOptions = json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.Deterministic(true),
	v1.OmitEmptyWithLegacySemantics(true), v1.FormatDurationAsNano(true))

func appendValue(dst []byte, value any) ([]byte, error) {
	buf := bytes.NewBuffer(dst)
	err := json.MarshalWrite(buf, value, marshalOptions)
	return buf.Bytes(), err
}

func appendString(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // invalid UTF-8 becomes U+FFFD
	return dst
}

// unquoteBytes returns the text of a JSON string, and nil for any other value.
func unquoteBytes(v jsontext.Value) []byte {
	if len(v) < 2 || v[0] != '"' {
		return nil
	}
	if bytes.IndexByte(v, '\\') < 0 {
		return v[1 : len(v)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, v)
	return text
}

func unquote(v jsontext.Value) string { return string(unquoteBytes(v)) }

// orNil treats null as absent.
func orNil(v jsontext.Value) jsontext.Value {
	if len(v) == 0 || v[0] == 'n' {
		return nil
	}
	return v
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
			if depth++; depth > limit {
				return true
			}
		case '}', ']':
			depth--
		}
	}
	return false
}
