package decode

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
)

// A Reader takes one JSON value apart in a single pass, without copying it. After
// a syntax error it reads nothing.
type Reader struct {
	data    []byte
	decoder *jsontext.Decoder
	syntax  error
	shape   error
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Read gives read a reader of data, and returns its syntax error.
func Read(data []byte, read func(*Reader)) error {
	decoder := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	defer decoder.Reset(bytes.NewReader(nil))
	decoder.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	r := NewReader(decoder, data)
	read(&r)
	return r.syntax
}

// NewReader returns a reader that goes on where decoder is in data.
func NewReader(decoder *jsontext.Decoder, data []byte) Reader {
	return Reader{data: data, decoder: decoder}
}

// SyntaxError returns what has ended the reading, if anything.
func (r *Reader) SyntaxError() error { return r.syntax }

// ShapeError describes the first value that was not the object or the array that was asked for.
func (r *Reader) ShapeError() error { return r.shape }

// Value reads the next value, which is a part of the data.
func (r *Reader) Value() jsontext.Value {
	if r.syntax != nil {
		return nil
	}
	var value jsontext.Value
	value, r.syntax = r.decoder.ReadValue()
	end := r.Offset()
	return r.data[end-len(value) : end : end]
}

// Kind returns the kind of the next value.
func (r *Reader) Kind() jsontext.Kind {
	if r.syntax != nil {
		return jsontext.KindInvalid
	}
	return r.decoder.PeekKind()
}

// Offset returns how far the data has been read.
func (r *Reader) Offset() int { return int(r.decoder.InputOffset()) }

// Left returns how much of the data has not been read.
func (r *Reader) Left() int { return len(r.data) - r.Offset() }

// Since returns the value that has been read since that offset.
func (r *Reader) Since(start int) jsontext.Value {
	end := r.Offset()
	return bytes.TrimLeft(r.data[start:end:end], ",: \t\r\n")
}

// Members yields the names of the next value, an object. Read the value of each.
func (r *Reader) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		r.each(jsontext.KindBeginObject, jsontext.KindEndObject, func() bool { return yield(encode.UnquoteBytes(r.Value())) })
	}
}

// Elements yields once for each element of the next value, an array. Read each.
func (r *Reader) Elements() func(yield func() bool) {
	return func(yield func() bool) { r.each(jsontext.KindBeginArray, jsontext.KindEndArray, yield) }
}

// each takes null and [] for an empty object or array, as other languages write those.
// After a shape error it skips what is left, so that nothing more is built from it.
func (r *Reader) each(begin, end jsontext.Kind, visit func() bool) {
	if r.Kind() != begin {
		value := r.Value()
		if value.Kind() != jsontext.KindNull && !IsEmptyArray(value) {
			r.shape = cmp.Or(r.shape, fmt.Errorf("want %v, not %.40s", begin, value))
		}
		return
	}
	r.skipToken()
	for r.syntax == nil && r.decoder.PeekKind() != end {
		if r.shape != nil {
			r.Value()
		} else if !visit() {
			return
		}
	}
	r.skipToken()
}

func (r *Reader) skipToken() {
	if r.syntax == nil {
		_, r.syntax = r.decoder.ReadToken()
	}
}
