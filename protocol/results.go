package protocol

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
)

// CallToolResult answers tools/call.
type CallToolResult struct {
	Content           []Content      `json:"content"`
	StructuredContent jsontext.Value `json:"structuredContent,omitzero"` // valid JSON, or nil
	IsError           bool           `json:"isError,omitzero"`
	Meta              Meta           `json:"_meta,omitzero"`

	// These are set by ParseResult.
	unknown  []byte // members, each after a comma
	notError bool   // the result had "isError": false
}

// SetStructured makes value the structured content. Any text block that repeats
// the old structured content then repeats the new, so the old cannot leave in it.
func (r *CallToolResult) SetStructured(value any) error {
	structured, err := encode.Marshal(value)
	if err != nil {
		return err
	}
	old := canonical(r.StructuredContent)
	for i, c := range r.Content {
		if c.Type == ContentText && old != "" && canonical([]byte(c.Text)) == old {
			r.Content[i].Text = string(structured)
		}
	}
	r.StructuredContent = structured
	return nil
}

// canonical returns JSON spelt one way, or "" for what is not JSON.
func canonical(data []byte) string {
	data, err := jsontext.AppendFormat(nil, data, jsontext.ReorderRawObjects(true))
	if err != nil {
		return ""
	}
	return string(data)
}

// AppendJSON implements [Result].
func (r *CallToolResult) AppendJSON(dst []byte, v Version) ([]byte, error) {
	o := encode.Begin(dst)
	array(&o, "content", r.Content, v, (*Content).appendJSON)
	o.Buf = append(o.Buf, r.unknown...)
	switch {
	case len(r.StructuredContent) == 0 || v < V20250618:
	case v.Stateless() || r.StructuredContent.Kind() == jsontext.KindBeginObject:
		o.Encoded("structuredContent", r.StructuredContent)
	default:
		o.Raw("structuredContent", "{")
		o.Encoded(WrappedResult, r.StructuredContent)
		o.Keep(o.End())
	}
	if r.IsError {
		o.Raw("isError", "true")
	} else if r.notError {
		o.Raw("isError", "false")
	}
	return o.End()
}

// ReadResourceResult answers resources/read.
type ReadResourceResult struct {
	Contents []ResourceContents `json:"contents"`
	Cache    CacheHint          `json:"-"`
	Meta     Meta               `json:"_meta,omitzero"`

	unknown []byte // as in a CallToolResult
}

// AppendJSON implements [Result].
func (r *ReadResourceResult) AppendJSON(dst []byte, v Version) ([]byte, error) {
	o := encode.Begin(dst)
	array(&o, "contents", r.Contents, v, (*ResourceContents).appendJSON)
	o.Buf = append(o.Buf, r.unknown...)
	addCache(&o, r.Cache, v)
	return o.End()
}

// GetPromptResult answers prompts/get.
type GetPromptResult struct {
	Description string          `json:"description,omitzero"`
	Messages    []PromptMessage `json:"messages"`
	Meta        Meta            `json:"_meta,omitzero"`

	unknown []byte // as in a CallToolResult
}

// AppendJSON implements [Result].
func (r *GetPromptResult) AppendJSON(dst []byte, v Version) ([]byte, error) {
	o := encode.Begin(dst)
	o.Optional("description", r.Description)
	array(&o, "messages", r.Messages, v, (*PromptMessage).appendJSON)
	o.Buf = append(o.Buf, r.unknown...)
	return o.End()
}

// CompleteParams are the parameters of completion/complete.
type CompleteParams struct {
	Ref struct {
		Type string `json:"type"`          // [RefPrompt] or [RefResource]
		Name string `json:"name,omitzero"` // the prompt
		URI  string `json:"uri,omitzero"`  // the template
	} `json:"ref"`
	Argument struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"argument"`
	Context struct {
		Arguments map[string]string `json:"arguments,omitzero"`
	} `json:"context,omitzero"`
}

// What a completion can refer to.
const (
	RefPrompt   = "ref/prompt"
	RefResource = "ref/resource"
)

// CompleteResult answers completion/complete.
type CompleteResult struct {
	Completion Completion `json:"completion"`
}

// A Completion holds at most 100 suggested values.
type Completion struct {
	Values  []string `json:"values"`
	Total   int      `json:"total"`
	HasMore bool     `json:"hasMore"`
}

// AppendJSON implements [Result].
func (r *CompleteResult) AppendJSON(dst []byte, _ Version) ([]byte, error) {
	return encode.Append(dst, r)
}

// SubscriptionsResult answers resources/list_subscriptions.
type SubscriptionsResult struct {
	URIs []string `json:"subscriptions"`
}

// AppendJSON implements [Result].
func (r *SubscriptionsResult) AppendJSON(dst []byte, _ Version) ([]byte, error) {
	return encode.Append(dst, r)
}
