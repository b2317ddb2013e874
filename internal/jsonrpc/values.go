package jsonrpc

import (
	"bytes"

	"github.com/mcpipe/mcpipe/internal/decode"
)

// MostValues is [decode.MostValues] that also counts the values of JSON inside
// strings, where an escape may stand for a comma or a bracket.
func MostValues(data []byte) int { return decode.MostValues(data) + bytes.Count(data, []byte(`\u`)) }
