package encode

import (
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/segmentio/asm/base64" // It is many times faster than the standard package.
)

// An Object appends a JSON object to a buffer. The results that answer most
// requests use it to splice in parts that are already encoded.
type Object struct {
	Buf []byte
	Err error // the first error
}

// Begin opens an object at the end of dst.
func Begin(dst []byte) Object { return Object{Buf: append(dst, '{')} }

// End closes the object.
func (o *Object) End() ([]byte, error) { return append(o.Buf, '}'), o.Err }

// Comma separates what follows from an earlier member or element.
func (o *Object) Comma() {
	if last := o.Buf[len(o.Buf)-1]; last != '{' && last != '[' {
		o.Buf = append(o.Buf, ',')
	}
}

// Key starts a member whose name needs no escaping.
func (o *Object) Key(name string) {
	o.Comma()
	o.Buf = append(append(append(o.Buf, '"'), name...), '"', ':')
}

// Keep takes over the outcome of a function that appended to o.Buf.
func (o *Object) Keep(buf []byte, err error) {
	o.Buf = buf
	if o.Err == nil {
		o.Err = err
	}
}

// Raw adds a member whose value is JSON text, or the start of it.
func (o *Object) Raw(name, value string) {
	o.Key(name)
	o.Buf = append(o.Buf, value...)
}

// String adds a string.
func (o *Object) String(name, value string) {
	o.Key(name)
	o.Buf = AppendString(o.Buf, value)
}

// Optional adds a string unless it is empty.
func (o *Object) Optional(name, value string) {
	if value != "" {
		o.String(name, value)
	}
}

// Int adds an integer.
func (o *Object) Int(name string, value int64) {
	o.Key(name)
	o.Buf = strconv.AppendInt(o.Buf, value, 10)
}

// Base64 adds bytes as a string.
func (o *Object) Base64(name string, value []byte) {
	o.Raw(name, `"`)
	start, length := len(o.Buf), base64.StdEncoding.EncodedLen(len(value))
	o.Buf = slices.Grow(o.Buf, length+1)[:start+length]
	base64.StdEncoding.Encode(o.Buf[start:], value)
	o.Buf = append(o.Buf, '"')
}

// Encoded adds valid JSON, on one line as stdio and event streams need it.
func (o *Object) Encoded(name string, value jsontext.Value) {
	o.Key(name)
	if hasLineBreak(value) {
		o.Keep(jsontext.AppendFormat(o.Buf, value))
		return
	}
	o.Buf = append(o.Buf, value...)
}

// Value adds any value, as [Marshal] encodes it.
func (o *Object) Value(name string, value any) {
	o.Key(name)
	o.Keep(Append(o.Buf, value))
}
