package handlers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/internal/uritemplate"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// ParseListing builds an entry from a member of another server's list, for a
// [pipeline.Source] to return once it has set the Handler.
//
// The entry is listed as it was sent. A tool's arguments are checked against its
// schema and then left as they are, without defaults. If the schema does not
// compile, any object passes.
func ParseListing(kind pipeline.Kind, listing jsontext.Value) (*pipeline.Entry, error) {
	entry := &pipeline.Entry{Target: pipeline.Target{Item: &pipeline.Item{Kind: kind}}}
	var err error
	switch kind {
	case pipeline.KindTool:
		var tool protocol.Tool
		tool, err = parseInto[protocol.Tool](entry, listing)
		entry.Annotations, entry.Input = tool.Annotations, newForeignInput(tool.InputSchema)
		entry.App, entry.Visibility = parseAppMeta(tool.Meta)
		headers, _ := schema.FindHeaders(tool.InputSchema) // with marks that are invalid, none is mirrored
		for _, header := range headers {
			entry.Headers = append(entry.Headers, protocol.ParamHeader(header))
		}
	case pipeline.KindPrompt:
		var prompt protocol.Prompt
		prompt, err = parseInto[protocol.Prompt](entry, listing)
		entry.Input = promptInput(prompt.Arguments)
	case pipeline.KindResource:
		_, err = parseInto[protocol.Resource](entry, listing)
		entry.URI = entry.Name
	case pipeline.KindTemplate:
		_, err = parseInto[protocol.Template](entry, listing)
	default:
		err = fmt.Errorf("there is no list of the kind %q", kind)
	}
	if err != nil {
		return nil, err
	}
	return entry, nil
}

func parseInto[T protocol.Listed[T]](entry *pipeline.Entry, data jsontext.Value) (value T, err error) {
	listing, err := protocol.ParseEntry[T](data)
	if err != nil {
		return value, err
	}
	entry.Name, entry.Listing = listing.Address(), listing
	return listing.Value(), nil
}

// Templates finds the entry of a template for a URI, as a [Mux] does. The zero
// value is empty. Find may be called concurrently, but not beside Add.
type Templates struct {
	index uritemplate.Index[*pipeline.Entry]
}

// Add adds the entry of a template. It refuses one that is malformed, or that conflicts with another.
func (t *Templates) Add(entry *pipeline.Entry) error {
	template, err := uritemplate.Parse(entry.Name)
	if err != nil {
		return err
	}
	return t.index.Add(template, entry)
}

// Find returns a copy of the entry that uri matches, with its URI and Vars set, or
// nil. The error says why a URI is refused, such as that it leads out of a directory.
func (t *Templates) Find(uri string) (*pipeline.Entry, error) {
	match, err := t.index.Match(uri)
	if errors.Is(err, uritemplate.ErrNoMatch) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	entry := *match.Value
	entry.URI, entry.Vars = match.URI, match.Vars
	return &entry, nil
}

// A foreignInput is the [pipeline.Schema] of another server's item. It is compiled
// when it is first needed, since most items of a long list are never called.
type foreignInput struct {
	written  jsontext.Value
	compiled func() (*schema.Schema, error)
}

func newForeignInput(written jsontext.Value) *foreignInput {
	return &foreignInput{written, sync.OnceValues(func() (*schema.Schema, error) { return schema.Import(written) })}
}

func promptInput(arguments []protocol.PromptArgument) *foreignInput {
	properties := map[string]struct{}{}
	for _, argument := range arguments {
		properties[argument.Name] = struct{}{}
	}
	written, _ := encode.Marshal(map[string]any{"type": "object", "properties": properties}) // it holds only names
	return newForeignInput(written)
}

func (in *foreignInput) JSON() jsontext.Value { return in.written }

// Check passes what a server of this package would, so that it refuses nothing that the other might take.
func (in *foreignInput) Check(arguments jsontext.Value) (jsontext.Value, error) {
	return in.CheckWithin(arguments, nil)
}

func (in *foreignInput) CheckWithin(arguments jsontext.Value, memory schema.Memory) (jsontext.Value, error) {
	if arguments.Kind() != jsontext.KindBeginObject && encode.OrNil(arguments) == nil {
		arguments = jsontext.Value("{}")
	}
	compiled, err := in.compiled()
	if err != nil {
		return arguments, nil //nolint:nilerr // the other server checks them
	}
	if _, err := compiled.CheckWith(arguments, schema.Options{Coerce: true, Ignore: hostArguments, Memory: memory}); err != nil {
		return nil, invalidArguments(err)
	}
	return arguments, nil
}

// Redact shows nothing if the schema cannot say which arguments are secret.
func (in *foreignInput) Redact(arguments jsontext.Value) jsontext.Value {
	compiled, err := in.compiled()
	if err != nil {
		return jsontext.Value("{}")
	}
	return compiled.Redact(arguments)
}

// topLevel is what can be read of a schema without compiling it.
type topLevel struct {
	Properties map[string]jsontext.Value `json:"properties"`
	Required   []string                  `json:"required,omitempty"`
	Rest       jsontext.Value            `json:",embed"`
}

func (in *foreignInput) Has(name string) bool {
	if compiled, err := in.compiled(); err == nil {
		return compiled.Has(name)
	}
	var top topLevel
	return json.Unmarshal(in.written, &top) == nil && top.Properties[name] != nil
}

func (in *foreignInput) Without(names ...string) (pipeline.Schema, error) {
	if compiled, err := in.compiled(); err == nil {
		narrower, err := compiled.Without(names...)
		if err != nil {
			return nil, err
		}
		return &foreignInput{narrower.JSON(), func() (*schema.Schema, error) { return narrower, nil }}, nil
	}
	var top topLevel
	errRead := json.Unmarshal(in.written, &top)
	maps.DeleteFunc(top.Properties, func(name string, _ jsontext.Value) bool { return slices.Contains(names, name) })
	top.Required = slices.DeleteFunc(top.Required, func(name string) bool { return slices.Contains(names, name) })
	written, err := encode.Marshal(top)
	return newForeignInput(written), cmp.Or(errRead, err)
}
