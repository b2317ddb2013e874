package protocol

import (
	"cmp"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/encode"
)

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
		return newEntry(value, &e.value)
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

// decodeLeniently leaves empty each field whose member has another type than this package knows.
func decodeLeniently[T any](data jsontext.Value) (value T) {
	_ = decode.Unmarshal(data, &value) // it goes on after such a member
	return value
}
