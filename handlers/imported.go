package handlers

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/pipeline"
)

// ImportSchema returns the Input of a tool that a [pipeline.Source] passes on to
// another service. It follows the [MuxOptions] of the server that ctx's request has reached.
//
// The schema is compiled when it is first needed, and if it is invalid the tool's calls
// fail. No default is filled in and no format is enforced: both are left to that service.
func ImportSchema(ctx context.Context, jsonSchema jsontext.Value) pipeline.Schema {
	settings := scopeOf(ctx).options
	return importedInput{options: schema.Options{
		Coerce: !settings.StrictArguments,
		Ignore: slices.Concat(hostArguments, settings.HostArguments),
		Into:   reflect.TypeFor[map[string]any](),
	}}.of(jsonSchema)
}

// An importedInput is a [pipeline.Schema] that someone else wrote. It is compiled
// when it is first needed, since most items of a long list are never called.
type importedInput struct {
	written  jsontext.Value
	compiled func() (*schema.Schema, error)
	options  schema.Options
	// verbatim says that the arguments go to another MCP server, as they were given.
	// If the schema does not compile, the check is left to that server.
	verbatim bool
}

// of returns an input like in for another schema.
func (in importedInput) of(written jsontext.Value) *importedInput {
	in.written = written
	in.compiled = sync.OnceValues(func() (*schema.Schema, error) { return schema.Import(written) })
	return &in
}

func (in *importedInput) JSON() jsontext.Value { return in.written }

func (in *importedInput) Check(arguments jsontext.Value) (jsontext.Value, error) {
	return in.CheckWithin(arguments, nil)
}

func (in *importedInput) CheckWithin(arguments jsontext.Value, memory schema.Memory) (jsontext.Value, error) {
	if encode.OrNil(arguments) == nil {
		arguments = jsontext.Value("{}")
	}
	compiled, err := in.compiled()
	if err != nil && in.verbatim {
		return unchecked(arguments, memory)
	}
	if err != nil {
		return nil, err
	}
	checked, err := (&input{schema: compiled, options: in.options}).CheckWithin(arguments, memory)
	if err == nil && in.verbatim {
		return arguments, nil
	}
	return checked, err
}

// unchecked returns arguments, once memory has room for the copy that goes to the other server.
func unchecked(arguments jsontext.Value, memory schema.Memory) (jsontext.Value, error) {
	if memory == nil {
		return arguments, nil
	}
	return arguments, memory.Reserve(len(arguments))
}

// Redact shows nothing if the schema cannot say which arguments are secret.
func (in *importedInput) Redact(arguments jsontext.Value) jsontext.Value {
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

func (in *importedInput) Has(name string) bool {
	if compiled, err := in.compiled(); err == nil {
		return compiled.Has(name)
	}
	var top topLevel
	return json.Unmarshal(in.written, &top) == nil && top.Properties[name] != nil
}

func (in *importedInput) Without(names ...string) (pipeline.Schema, error) {
	if compiled, err := in.compiled(); err == nil {
		narrower, err := compiled.Without(names...)
		if err != nil {
			return nil, err
		}
		without := *in
		without.written, without.compiled = narrower.JSON(), func() (*schema.Schema, error) { return narrower, nil }
		return &without, nil
	}
	var top topLevel
	errRead := json.Unmarshal(in.written, &top)
	maps.DeleteFunc(top.Properties, func(name string, _ jsontext.Value) bool { return slices.Contains(names, name) })
	top.Required = slices.DeleteFunc(top.Required, func(name string) bool { return slices.Contains(names, name) })
	written, err := encode.Marshal(top)
	return in.of(written), cmp.Or(errRead, err)
}
