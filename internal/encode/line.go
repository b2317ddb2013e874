package encode

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// OneLine returns valid JSON without line breaks, as stdio and event streams need it.
func OneLine(value jsontext.Value) jsontext.Value {
	if !hasLineBreak(value) {
		return value
	}
	compact := value.Clone()
	if compact.Compact() != nil {
		return nil // What is not valid must still not start another message.
	}
	return compact
}

func hasLineBreak(value jsontext.Value) bool {
	return bytes.IndexByte(value, '\n') >= 0 || bytes.IndexByte(value, '\r') >= 0
}
