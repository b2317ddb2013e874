package handlers

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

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
	return &importedInput{jsonSchema, sync.OnceValues(func() (*input, error) {
		compiled, err := schema.Import(jsonSchema)
		return &input{schema: compiled, options: schema.Options{
			Coerce: !settings.StrictArguments,
			Ignore: slices.Concat(hostArguments, settings.HostArguments),
			Into:   reflect.TypeFor[map[string]any](),
		}}, err
	})}
}

type importedInput struct {
	json    jsontext.Value
	compile func() (*input, error)
}

func (s *importedInput) JSON() jsontext.Value { return s.json }

func (s *importedInput) Check(arguments jsontext.Value) (jsontext.Value, error) {
	return s.CheckWithin(arguments, nil)
}

func (s *importedInput) CheckWithin(arguments jsontext.Value, memory schema.Memory) (jsontext.Value, error) {
	in, err := s.compile()
	if err != nil {
		return nil, err
	}
	return in.CheckWithin(arguments, memory)
}

func (s *importedInput) Redact(arguments jsontext.Value) jsontext.Value {
	in, err := s.compile()
	if err != nil {
		return jsontext.Value("{}") // any of them may be a secret
	}
	return in.Redact(arguments)
}

func (s *importedInput) Has(name string) bool {
	in, err := s.compile()
	return err == nil && in.Has(name)
}

func (s *importedInput) Without(names ...string) (pipeline.Schema, error) {
	in, err := s.compile()
	if err != nil {
		return nil, err
	}
	return in.Without(names...)
}
