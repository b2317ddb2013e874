package protocol

import (
	"reflect"
	"slices"
)

// CloneResult returns a deep copy of the result of a tool, a resource or a
// prompt, or of a [RawResult]. It returns any other result itself.
func CloneResult(result Result) Result {
	switch r := result.(type) {
	case *CallToolResult:
		if r != nil {
			return &CallToolResult{Content: cloneEach(r.Content, Content.Clone), StructuredContent: r.StructuredContent.Clone(), IsError: r.IsError, Meta: r.Meta.clone(), unknown: r.unknown, notError: r.notError}
		}
	case *ReadResourceResult:
		if r != nil {
			return &ReadResourceResult{Contents: cloneEach(r.Contents, ResourceContents.Clone), Cache: r.Cache, Meta: r.Meta.clone(), unknown: r.unknown}
		}
	case *GetPromptResult:
		if r != nil {
			return &GetPromptResult{Description: r.Description, Messages: cloneEach(r.Messages, PromptMessage.clone), Meta: r.Meta.clone(), unknown: r.unknown}
		}
	case RawResult:
		return slices.Clone(r)
	}
	return result
}

// Clone returns a deep copy of c.
func (c Content) Clone() Content {
	c.Data, c.Annotations, c.Meta = slices.Clone(c.Data), c.Annotations.clone(), c.Meta.clone()
	if c.Resource != nil {
		c.Resource = new(c.Resource.Clone())
	}
	if c.Link != nil {
		link := *c.Link
		link.Annotations, link.Icons, link.Meta = link.Annotations.clone(), cloneEach(link.Icons, Icon.clone), link.Meta.clone()
		c.Link = &link
	}
	return c
}

// Clone returns a deep copy of c.
func (c ResourceContents) Clone() ResourceContents {
	c.Blob, c.Meta = slices.Clone(c.Blob), c.Meta.clone()
	return c
}

func (m PromptMessage) clone() PromptMessage {
	return PromptMessage{m.Role, m.Content.Clone(), m.original}
}

func (i Icon) clone() Icon {
	i.Sizes = slices.Clone(i.Sizes)
	return i
}

func (a *Annotations) clone() *Annotations {
	if a == nil {
		return nil
	}
	copied := &Annotations{Audience: slices.Clone(a.Audience), LastModified: a.LastModified}
	if a.Priority != nil {
		copied.Priority = new(*a.Priority)
	}
	return copied
}

func (m Meta) clone() Meta {
	if m == nil {
		return nil
	}
	const deepest = 64 // a value that holds itself must end here, to be refused when it is encoded
	return cloneValue(reflect.ValueOf(m), deepest).Interface().(Meta)
}

// cloneValue copies the maps, slices, pointers and exported fields that v is made of.
func cloneValue(v reflect.Value, depth int) reflect.Value {
	if depth == 0 || v.IsZero() {
		return v
	}
	copied := reflect.New(v.Type()).Elem()
	switch v.Kind() {
	case reflect.Interface:
		copied.Set(cloneValue(v.Elem(), depth))
	case reflect.Pointer:
		copied.Set(reflect.New(v.Type().Elem()))
		copied.Elem().Set(cloneValue(v.Elem(), depth-1))
	case reflect.Map:
		copied.Set(reflect.MakeMapWithSize(v.Type(), v.Len()))
		for key, value := range v.Seq2() {
			copied.SetMapIndex(key, cloneValue(value, depth-1))
		}
	case reflect.Slice:
		copied.Set(reflect.MakeSlice(v.Type(), v.Len(), v.Len()))
		for i := range v.Len() {
			copied.Index(i).Set(cloneValue(v.Index(i), depth-1))
		}
	case reflect.Struct:
		copied.Set(v)
		for i := range v.NumField() {
			if field := copied.Field(i); field.CanSet() {
				field.Set(cloneValue(v.Field(i), depth-1))
			}
		}
	default:
		return v
	}
	return copied
}

func cloneEach[T any](values []T, clone func(T) T) []T {
	values = slices.Clone(values)
	for i := range values {
		values[i] = clone(values[i])
	}
	return values
}
