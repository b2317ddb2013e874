package protocol

import (
	"bytes"
	"cmp"
	"reflect"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/encode"
)

// An original is a block, a content or a message as another server sent it, with a
// copy of what it was decoded to. It is read-only, and goes along with every copy of that value.
type original[T any] struct {
	data  jsontext.Value
	value T
}

// appendJSON appends what was sent, with the changes that have been made to it since.
// appendKnown encodes the members that this package knows.
func (o *original[T]) appendJSON(dst []byte, now *T, appendKnown func(*T, []byte, Version) ([]byte, error)) ([]byte, error) {
	if reflect.DeepEqual(&o.value, now) {
		return append(dst, o.data...), nil
	}
	before, errBefore := appendKnown(&o.value, nil, versions[0])
	after, errAfter := appendKnown(now, nil, versions[0])
	if errBefore != nil || errAfter != nil { // what has been mended is encoded afresh
		return append(dst, after...), errAfter
	}
	changed, err := withChanges(o.data, before, after)
	return append(dst, changed...), err
}

// withChanges returns sent with the changes that make after of before, which is
// what this package knows of sent. An object keeps its other members, at any depth.
func withChanges(sent, before, after jsontext.Value) (jsontext.Value, error) {
	isObject := func(v jsontext.Value) bool { return v.Kind() == jsontext.KindBeginObject }
	if bytes.Equal(sent, before) || !isObject(sent) || !isObject(before) || !isObject(after) {
		return after, nil
	}
	var members, old, changed map[string]jsontext.Value
	if err := cmp.Or(decode.Unmarshal(sent, &members), decode.Unmarshal(before, &old), decode.Unmarshal(after, &changed)); err != nil {
		return nil, err
	}
	for name := range old {
		if changed[name] == nil {
			delete(members, name)
		}
	}
	for name, value := range changed {
		if bytes.Equal(old[name], value) {
			continue
		}
		var err error
		members[name], err = withChanges(members[name], old[name], value)
		if err != nil {
			return nil, err
		}
	}
	return encode.Marshal(members)
}

// appendAnyType is appendKnown, except that it also encodes a block whose type is unknown,
// that is incomplete, or that has the fields of several types. An edit to any of them then shows.
func (c *Content) appendAnyType(dst []byte, v Version) ([]byte, error) {
	if !c.hasForeignFields() {
		data, err := c.appendKnown(dst, v)
		if err == nil {
			return data, nil
		}
	}
	var text *string
	if c.Type == ContentText || c.Text != "" {
		text = &c.Text
	}
	return encode.Append(dst, struct {
		Type        string            `json:"type"`
		Text        *string           `json:"text,omitzero"`
		Data        []byte            `json:"data,omitzero"`
		MIMEType    string            `json:"mimeType,omitzero"`
		Resource    *ResourceContents `json:"resource,omitzero"`
		Annotations *Annotations      `json:"annotations,omitzero"`
		Meta        Meta              `json:"_meta,omitzero"`
	}{c.Type, text, c.Data, c.MIMEType, c.Resource, c.Annotations, c.Meta})
}

// hasForeignFields reports whether the block holds something that belongs to another type than its own.
func (c *Content) hasForeignFields() bool {
	switch c.Type {
	case ContentText:
		return len(c.Data) > 0 || c.Resource != nil
	case ContentImage, ContentAudio:
		return c.Text != "" || c.Resource != nil
	case ContentResource:
		return c.Text != "" || len(c.Data) > 0
	}
	return false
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
