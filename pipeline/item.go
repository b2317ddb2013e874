package pipeline

import (
	"net/url"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Kind is a kind of item that a server offers.
type Kind string

// The kinds of item.
const (
	KindTool     Kind = "tool"
	KindResource Kind = "resource"
	KindTemplate Kind = "template"
	KindPrompt   Kind = "prompt"
	KindMethod   Kind = "method" // a custom JSON-RPC method
)

// An Item describes a tool, resource, template, prompt or method to
// middleware. It is shared between requests, and read-only.
type Item struct {
	Kind Kind `json:"kind"`
	// Name is the item's own name, whatever an [Edit] shows a caller. For a
	// resource that is its URI, and for a template its URI template.
	Name        string                    `json:"name"`
	Tags        []string                  `json:"tags,omitzero"`
	Metadata    map[string]string         `json:"metadata,omitzero"`
	Annotations *protocol.ToolAnnotations `json:"annotations,omitzero"`

	// App is the URI of the page that shows a tool's results, and Visibility says who may call the tool.
	App        string              `json:"app,omitzero"`
	Visibility protocol.Visibility `json:"visibility,omitzero"`
	// Tools are set for a resource that is the app of those tools. Filters are
	// asked about them in its place, and it is visible if one of them is.
	Tools []*Item `json:"tools,omitzero"`

	Input   Schema                 `json:"-"` // nil if it takes no arguments
	Headers []protocol.ParamHeader `json:"-"` // arguments that HTTP clients mirror
	Task    TaskMode               `json:"-"`
}

// A TaskMode says whether a tool runs as a task: the client gets a handle at
// once, and fetches the result later. Package handlers names the modes.
type TaskMode = wiring.TaskMode

// HasTag reports whether the item has any of tags.
func (i *Item) HasTag(tags ...string) bool {
	for _, tag := range i.Tags {
		if slices.Contains(tags, tag) {
			return true
		}
	}
	return false
}

// ReadOnly reports whether the item is a tool that is marked read-only.
func (i *Item) ReadOnly() bool { return i.Annotations != nil && i.Annotations.ReadOnly }

// Destructive reports whether the item is a tool that is marked destructive.
func (i *Item) Destructive() bool {
	a := i.Annotations
	return a != nil && !a.ReadOnly && a.Destructive != nil && *a.Destructive
}

// A Schema says what arguments an item takes.
type Schema interface {
	// JSON returns the JSON Schema.
	JSON() jsontext.Value
	// Check returns arguments as the handler gets them, coerced and with
	// defaults, or a [protocol.ErrInvalidArguments].
	Check(arguments jsontext.Value) (jsontext.Value, error)
	// Redact returns arguments with their secret fields blanked.
	Redact(arguments jsontext.Value) jsontext.Value
	// Has reports whether there is an argument of that name.
	Has(name string) bool
	// Without returns the schema as if it had never had those arguments.
	Without(names ...string) (Schema, error)
}

// A Target is an item as a request addresses it.
type Target struct {
	*Item
	// URI is the resource: a fixed one as it was registered, any other without
	// needless escapes. Vars are the values that it gives a template's variables,
	// as the handler gets them, so base access on those. A template has neither in
	// a list, and may have only some Vars while they are being completed.
	URI  string
	Vars url.Values
}
