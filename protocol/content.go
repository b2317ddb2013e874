package protocol

import (
	"cmp"
	"fmt"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/encode"
)

// A Role is the speaker of a message.
type Role string

// MCP has these two roles, and no system role.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
)

// The types of [Content].
const (
	ContentText     = "text"
	ContentImage    = "image"
	ContentAudio    = "audio"
	ContentResource = "resource"
	ContentLink     = "resource_link"
)

// Content is one block of a tool result or a message. Build it with [Text],
// [Image], [Audio], [Embed] or [Link]. A client whose revision lacks audio gets
// it as an embedded resource, and one that lacks links gets them as text.
type Content struct {
	Type        string            `json:"type"`
	Text        string            `json:"text"`
	Data        []byte            `json:"data"`
	MIMEType    string            `json:"mimeType"`
	Resource    *ResourceContents `json:"resource"`
	Link        *Resource         `json:"-"`
	Annotations *Annotations      `json:"annotations"`
	Meta        Meta              `json:"_meta"`

	original *original[Content] // set by ParseResult
}

// Text returns text content.
func Text(text string) Content { return Content{Type: ContentText, Text: text} }

// Image returns an image of a MIME type such as "image/png".
func Image(data []byte, mimeType string) Content {
	return Content{Type: ContentImage, Data: data, MIMEType: mimeType}
}

// Audio returns a sound of a MIME type such as "audio/wav".
func Audio(data []byte, mimeType string) Content {
	return Content{Type: ContentAudio, Data: data, MIMEType: mimeType}
}

// Embed returns content that holds a resource.
func Embed(contents ResourceContents) Content {
	return Content{Type: ContentResource, Resource: &contents}
}

// Link returns content that points to a resource.
func Link(resource Resource) Content { return Content{Type: ContentLink, Link: &resource} }

func (c *Content) appendJSON(dst []byte, v Version) ([]byte, error) {
	if c.original != nil && c.Type == c.original.value.Type && v >= c.since() {
		return c.original.appendJSON(dst, c, (*Content).appendAnyType)
	}
	return c.appendKnown(dst, v)
}

func (c *Content) appendKnown(dst []byte, v Version) ([]byte, error) {
	if c.Type == ContentLink && c.Link != nil {
		return c.appendLink(dst, v)
	}
	o := encode.Begin(dst)
	resource := c.Resource
	if c.Type == ContentAudio && v < V20250326 {
		resource = &ResourceContents{URI: "audio:attachment", MIMEType: c.MIMEType, Blob: append([]byte{}, c.Data...)}
	}
	switch {
	case resource != nil:
		o.String("type", ContentResource)
		o.Key("resource")
		o.Keep(resource.appendJSON(o.Buf, v))
	case c.Type == ContentText:
		o.Raw("type", `"text"`)
		o.String("text", c.Text)
	case (c.Type == ContentImage || c.Type == ContentAudio) && c.MIMEType != "":
		o.String("type", c.Type)
		o.Base64("data", c.Data)
		o.String("mimeType", c.MIMEType)
	default:
		return dst, fmt.Errorf("content of type %q is unknown or incomplete", c.Type)
	}
	if c.Annotations != nil {
		o.Value("annotations", c.Annotations.in(v))
	}
	addMeta(&o, c.Meta, v)
	return o.End()
}

func (c *Content) appendLink(dst []byte, v Version) ([]byte, error) {
	link := *c.Link
	if c.Annotations != nil {
		link.Annotations = c.Annotations
	}
	if c.Meta != nil {
		link.Meta = c.Meta
	}
	if v < V20250618 {
		text := Content{Type: ContentText, Text: link.Name + " <" + link.URI + ">", Annotations: link.Annotations}
		if link.Description != "" {
			text.Text += ": " + link.Description
		}
		return text.appendJSON(dst, v)
	}
	return encode.Append(dst, struct {
		Type string `json:"type"`
		Resource
	}{ContentLink, link.in(v)})
}

func addMeta(o *encode.Object, meta Meta, v Version) {
	if len(meta) > 0 && v >= V20250618 {
		o.Value("_meta", meta)
	}
}

// MarshalJSON encodes c for the newest revision.
func (c Content) MarshalJSON() ([]byte, error) { return c.appendJSON(nil, versions[0]) }

// UnmarshalJSON decodes any type of content.
func (c *Content) UnmarshalJSON(data []byte) error {
	var fault error
	err := decode.Read(data, func(r *decode.Reader) {
		p := resultParser{Reader: r}
		*c = p.content()
		fault = cmp.Or(r.ShapeError(), p.mismatch)
	})
	return cmp.Or(err, fault)
}

// ResourceContents is what a resource holds: Blob if that is not nil, else Text.
type ResourceContents struct {
	URI      string `json:"uri"`
	MIMEType string `json:"mimeType"`
	Text     string `json:"text"`
	Blob     []byte `json:"blob"`
	Meta     Meta   `json:"_meta"`

	original *original[ResourceContents] // set by ParseResult
}

func (c *ResourceContents) appendJSON(dst []byte, v Version) ([]byte, error) {
	switch {
	case c.original == nil:
		return c.appendKnown(dst, v)
	case c.original.value.Blob != nil && c.original.value.Text != "": // An edit to either must arrive.
		return c.original.appendJSON(dst, c, (*ResourceContents).appendTextAndBlob)
	}
	return c.original.appendJSON(dst, c, (*ResourceContents).appendKnown)
}

func (c *ResourceContents) appendKnown(dst []byte, v Version) ([]byte, error) {
	return c.appendMembers(dst, v, c.Blob == nil)
}

func (c *ResourceContents) appendTextAndBlob(dst []byte, v Version) ([]byte, error) {
	return c.appendMembers(dst, v, true)
}

func (c *ResourceContents) appendMembers(dst []byte, v Version, withText bool) ([]byte, error) {
	o := encode.Begin(dst)
	o.String("uri", c.URI)
	o.Optional("mimeType", c.MIMEType)
	if c.Blob != nil {
		o.Base64("blob", c.Blob)
	}
	if withText {
		o.String("text", c.Text)
	}
	addMeta(&o, c.Meta, v)
	return o.End()
}

// MarshalJSON encodes c for the newest revision.
func (c ResourceContents) MarshalJSON() ([]byte, error) { return c.appendJSON(nil, versions[0]) }

// Annotations tell a client how to use content or a resource.
type Annotations struct {
	Audience     []Role   `json:"audience,omitzero"`
	Priority     *float64 `json:"priority,omitzero"`     // from 0 to 1
	LastModified string   `json:"lastModified,omitzero"` // ISO 8601
}

func (a *Annotations) in(v Version) *Annotations {
	if a == nil {
		return nil
	}
	copied := *a
	if v < V20250618 {
		copied.LastModified = ""
	}
	return &copied
}

// A PromptMessage is one turn of a prompt or of a sampling request.
type PromptMessage struct {
	Role    Role    `json:"role"`
	Content Content `json:"content"`

	original *original[PromptMessage] // set by ParseResult
}

func (m *PromptMessage) appendJSON(dst []byte, v Version) ([]byte, error) {
	if m.original != nil && v >= m.Content.since() {
		return m.original.appendJSON(dst, m, (*PromptMessage).appendKnown)
	}
	return m.appendKnown(dst, v)
}

func (m *PromptMessage) appendKnown(dst []byte, v Version) ([]byte, error) {
	if m.Role != RoleUser && m.Role != RoleAssistant {
		return dst, fmt.Errorf("a message has the role %q, not user or assistant", m.Role)
	}
	o := encode.Begin(dst)
	o.String("role", string(m.Role))
	o.Key("content")
	o.Keep(m.Content.appendJSON(o.Buf, v))
	return o.End()
}
