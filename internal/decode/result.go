package decode

import "github.com/go-json-experiment/json/jsontext"

// A Purpose says what is wanted of a result.
type Purpose uint8

const (
	// ForType reads only what kind of result it is.
	ForType Purpose = iota
	// ForUse also decodes the result of a tool, a resource or a prompt, except for
	// its _meta. A member of the wrong type is an error.
	ForUse
	// ForStructured is ForUse without the content of a tool's result.
	ForStructured
	// ForRelay decodes a result as protocol.ParseResult does.
	ForRelay
)

// A Result is what has been read of the result of a request.
type Result struct {
	Type  string         // its resultType
	Meta  jsontext.Value // its _meta
	Value any            // a protocol.Result, if the purpose and the method call for one
	Err   error          // why Value is not to be used
}

// ReadResult reads the next value of r as the result of method. With it, a client
// decodes a result in the pass that checks the message. Package protocol sets it,
// and so keeps it out of its own API.
var ReadResult func(r *Reader, method string, purpose Purpose) Result
