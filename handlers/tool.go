package handlers

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Tool is a function that a model can call. In is a struct or a map. If it has
// a method Validate() error, that checks the arguments after their schema has.
//
// A string, number or bool Out is sent as text. A [protocol.Content], a slice of
// them or a *[protocol.CallToolResult] is sent as it is. Any other is sent as
// structuredContent, and as JSON text.
type Tool[In, Out any] struct {
	Name        string // up to 128 letters, digits and _ - . /
	Title       string
	Description string
	Annotations protocol.ToolAnnotations
	Icons       []protocol.Icon
	Meta        protocol.Meta // sent to clients as _meta

	// App is a page in which hosts show the tool's results.
	App *App
	// Visibility keeps the tool from the model, or from apps.
	Visibility Visibility

	// Tags and Metadata are for middleware, and stay on the server.
	Tags     []string
	Metadata map[string]string

	// InputSchema and OutputSchema, if set, are JSON Schemas to use in place of
	// those that In and Out give.
	InputSchema, OutputSchema []byte
	// Adjust changes the schema that In gives, with what is known only at run time.
	// A key is the path of a property, such as "filter.status".
	Adjust map[string]Keywords

	// Task makes calls run in the background.
	Task TaskMode
	// Use is middleware for this tool alone.
	Use []pipeline.Middleware
	// Wrap is middleware that sees In and Out, inside Use. The first is outermost.
	Wrap []Wrapper[In, Out]

	Func Func[In, Out]
}

// Keywords are those of JSON Schema, with values that encode to JSON. Each one that
// a struct tag stands for takes that tag's place: description, enum, default,
// maximum and so on. The others may be examples, deprecated and those that start with x-.
type Keywords = map[string]any

// A Wrapper is typed middleware for one tool.
type Wrapper[In, Out any] = func(next Func[In, Out]) Func[In, Out]

func (t Tool[In, Out]) ownName() string { return t.Name }

func (t Tool[In, Out]) build(s scope) ([]*entry, error) {
	return s.buildOne(pipeline.KindTool, t.Name, t.entry)
}

func (t Tool[In, Out]) entry(s scope) (*entry, error) {
	name := s.prefix + t.Name
	if t.Name == "" || !catalog.IsToolName(name) {
		return nil, catalog.ErrToolName
	}
	if t.Func == nil {
		return nil, errNoFunc
	}
	in, err := t.input(s.options)
	if err != nil {
		return nil, fmt.Errorf("input: %w", err)
	}
	out, err := newOutput[Out](t.OutputSchema, s.options.CompactJSON)
	if err != nil {
		return nil, fmt.Errorf("output: %w", err)
	}
	call := t.Func
	for _, wrap := range slices.Backward(t.Wrap) {
		call = wrap(recovering(call))
	}
	e := s.newEntry(pipeline.KindTool, name, common{t.Tags, t.Metadata, t.Use},
		func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			arguments, err := decode[In](req)
			if err != nil {
				return nil, err
			}
			value, err := call(ctx, arguments)
			if err != nil {
				return nil, err
			}
			return out.toolResult(value)
		})
	e.item.Input, e.item.Task = in, t.Task
	if t.Task != TaskNever {
		e.item.Input = decodingInput[In]{in}
	}
	if t.Annotations != (protocol.ToolAnnotations{}) {
		e.item.Annotations = new(t.Annotations)
	}
	for _, header := range in.schema.Headers() {
		e.item.Headers = append(e.item.Headers, protocol.ParamHeader(header))
	}
	if t.App != nil {
		if err := t.App.attach(s, e, common{tags: t.Tags, metadata: t.Metadata}); err != nil {
			return nil, fmt.Errorf("App: %w", err)
		}
	}
	e.item.Visibility = t.Visibility
	meta, err := withAppMeta(t.Meta, e.Item)
	if err != nil {
		return nil, err
	}
	e.Listing, err = toolListing(reflect.TypeOf(t.Func), protocol.Tool{
		Name: name, Title: t.Title, Description: t.Description, Annotations: e.item.Annotations, Icons: t.Icons, Meta: meta,
		InputSchema: in.JSON(), OutputSchema: out.published, ObjectOutputSchema: out.publishedObject,
	})
	return e, err
}

// firstListings has, by the type of its Func, the listing of the first such tool.
// Others mostly have the same schemas, which need not be checked again.
var firstListings sync.Map

func toolListing(funcType reflect.Type, tool protocol.Tool) (*protocol.Entry[protocol.Tool], error) {
	if first, ok := firstListings.Load(funcType); ok {
		return first.(*protocol.Entry[protocol.Tool]).With(tool)
	}
	listing, err := protocol.NewEntry(tool)
	if err == nil {
		firstListings.Store(funcType, listing)
	}
	return listing, err
}

// hostArguments are added to every call by n8n and by Gemini CLI.
var hostArguments = []string{"toolCallId", "wait_for_previous"}

func (t Tool[In, Out]) input(options MuxOptions) (*input, error) {
	if len(t.Adjust) > 0 && t.InputSchema != nil {
		return nil, errors.New("it has both InputSchema and Adjust, which is for a derived schema")
	}
	in, err := newInput[In](t.InputSchema, !options.StrictArguments)
	if err != nil {
		return nil, err
	}
	in.options.Ignore = append(slices.Clip(hostArguments), options.HostArguments...)
	if len(t.Adjust) > 0 {
		in.schema, err = schema.Adjusted(reflect.TypeFor[In](), t.Adjust)
	}
	return in, err
}

// recovering returns f with a panic as an error, so that a [Wrapper] sees an outcome.
func recovering[In, Out any](f Func[In, Out]) Func[In, Out] {
	return func(ctx context.Context, in In) (out Out, err error) {
		defer wiring.Recover(&err)
		return f(ctx, in)
	}
}
