package protocol

import (
	"bytes"
	"errors"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// An ID is a request id or a progress token: a string or an integer. IDs are
// comparable, and the zero ID stands for none.
type ID struct {
	text string // JSON, spelt one way
}

// StringID returns the ID that is the string s.
func StringID(s string) ID { return ID{string(appendString(nil, s))} }

// IntID returns the ID that is the integer n.
func IntID(n int64) ID { return ID{strconv.FormatInt(n, 10)} }

// IsZero reports whether id stands for no ID.
func (id ID) IsZero() bool { return id.text == "" }

// String returns the string, or the integer's digits.
func (id ID) String() string {
	if !id.IsZero() && id.text[0] == '"' {
		return unquote([]byte(id.text))
	}
	return id.text
}

// MarshalJSON encodes the zero ID as null.
func (id ID) MarshalJSON() ([]byte, error) {
	if id.IsZero() {
		return []byte("null"), nil
	}
	return []byte(id.text), nil
}

var errNotID = errors.New("must be a string or an integer")

// UnmarshalJSON accepts a string or an integer.
func (id *ID) UnmarshalJSON(data []byte) error {
	switch jsontext.Value(data).Kind() {
	case jsontext.KindString:
		*id = StringID(unquote(data))
		return nil
	case jsontext.KindNumber:
		if digits := bytes.TrimSuffix(data, []byte(".0")); !slices.ContainsFunc(digits, func(c byte) bool { return c == '.' || c > '9' }) {
			id.text = string(digits)
			return nil
		}
	}
	return errNotID
}
