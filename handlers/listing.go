package handlers

import (
	"errors"
	"fmt"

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
		entry.Annotations, entry.Input = tool.Annotations, foreignInput(tool.InputSchema)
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

// foreignInput returns the [pipeline.Schema] of another server's item. It passes what
// a server of this package would, so that it refuses nothing that the other might take.
func foreignInput(written jsontext.Value) pipeline.Schema {
	return importedInput{options: schema.Options{Coerce: true, Ignore: hostArguments}, verbatim: true}.of(written)
}

func promptInput(arguments []protocol.PromptArgument) pipeline.Schema {
	properties := map[string]struct{}{}
	for _, argument := range arguments {
		properties[argument.Name] = struct{}{}
	}
	written, _ := encode.Marshal(map[string]any{"type": "object", "properties": properties}) // it holds only names
	return foreignInput(written)
}
