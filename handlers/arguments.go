package handlers

import (
	"bytes"
	"errors"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// An input is the [pipeline.Schema] of an item's arguments.
type input struct {
	schema  *schema.Schema
	typed   *schema.Schema // the Go type's, if that has secrets and schema is hand-written
	options schema.Options
	// blanks are the arguments for which "" means absent: prompt forms send it
	// for an optional field that the user left empty.
	blanks []string
	// withMeta says that the arguments are whole params, so _meta is not one of them.
	withMeta bool
}

// newInput compiles written, or if that is nil derives the schema of In.
func newInput[In any](written []byte, coerce bool) (*input, error) {
	t := reflect.TypeFor[In]()
	in := &input{options: schema.Options{Coerce: coerce, Into: t}}
	derived, err := schema.Input(t)
	in.schema = derived
	if written != nil {
		if err == nil && derived.HasSecrets() {
			in.typed, in.options.Quiet = derived, true
		}
		in.schema, err = schema.Compile(written)
	}
	if err != nil {
		return nil, err
	}
	if !in.schema.IsObject() {
		return nil, errors.New(`arguments must be an object: use a struct (struct{} for none), a map, or a schema of "type": "object"`)
	}
	return in, nil
}

func (in *input) JSON() jsontext.Value { return in.schema.JSON() }

func (in *input) Has(name string) bool { return in.schema.Has(name) }

func (in *input) Without(names ...string) (pipeline.Schema, error) {
	narrower := *in
	var err error
	narrower.schema, err = in.schema.Without(names...)
	return &narrower, err
}

func (in *input) Redact(arguments jsontext.Value) jsontext.Value {
	if in.typed != nil {
		arguments = in.typed.Redact(arguments)
	}
	return in.schema.Redact(arguments)
}

func (in *input) Check(arguments jsontext.Value) (jsontext.Value, error) {
	return in.CheckWithin(arguments, nil)
}

// CheckWithin is Check for the catalog, whose memory pays for the work and for the decoded arguments.
func (in *input) CheckWithin(arguments jsontext.Value, memory schema.Memory) (jsontext.Value, error) {
	if arguments == nil {
		arguments = jsontext.Value("{}")
	}
	hasBlanks := len(in.blanks) > 0 && bytes.Contains(arguments, []byte(`""`))
	if hasBlanks && memory != nil { // The session layer pays for taking params apart, but not arguments.
		size := len(arguments) + schema.TreeSize(arguments, memory)
		if err := memory.Reserve(size); err != nil {
			return nil, err
		}
		defer memory.Free(size)
	}
	if in.withMeta || hasBlanks {
		arguments = in.prune(arguments)
	}
	options := in.options
	options.Memory = memory
	checked, err := in.schema.CheckWith(arguments, options)
	if err != nil {
		return nil, invalidArguments(err)
	}
	return checked, nil
}

func (in *input) prune(arguments jsontext.Value) jsontext.Value {
	var members map[string]jsontext.Value
	if json.Unmarshal(arguments, &members) != nil {
		return arguments // the schema says what is wrong
	}
	if in.withMeta {
		delete(members, "_meta")
	}
	for _, name := range in.blanks {
		if string(members[name]) == `""` {
			delete(members, name)
		}
	}
	pruned, _ := json.Marshal(members, json.Deterministic(true)) // they were just decoded
	return pruned
}

// decode returns the request's arguments as an In.
func decode[In any](req *pipeline.Request) (in In, err error) {
	arguments, err := req.Arguments()
	if err != nil {
		return in, err
	}
	err = unmarshal(arguments, &in)
	return in, err
}

// unmarshal decodes checked arguments, and reports what only their Go type can
// find: its own unmarshaler, its Validate method, or its being narrower than a
// hand-written schema.
func unmarshal(checked jsontext.Value, into any) error {
	if err := schema.Unmarshal(checked, into); err != nil {
		return invalidArguments(schema.DecodeFault(err))
	}
	err := validate(reflect.ValueOf(into))
	if _, forCaller := errors.AsType[*protocol.Error](err); err == nil || forCaller {
		return err
	}
	return protocol.ErrInvalidArguments.Withf("%.4000s", err.Error())
}

// invalidArguments returns what to tell the client of a check's error.
func invalidArguments(err error) error {
	violations, ok := errors.AsType[*schema.Violations](err)
	if !ok {
		return err
	}
	return protocol.ErrInvalidArguments.Withf("%v", violations).WithData(violations)
}

// validate calls the Validate method of what the pointer p leads to, if it has one.
func validate(p reflect.Value) error {
	if validator, ok := p.Interface().(interface{ Validate() error }); ok {
		return validator.Validate()
	}
	switch inner := p.Elem(); {
	case inner.Kind() == reflect.Pointer && !inner.IsNil():
		return validate(inner)
	case inner.Kind() == reflect.Interface && !inner.IsNil():
		// The branch of a union has no address, and its method may need one.
		branch := reflect.New(inner.Elem().Type())
		branch.Elem().Set(inner.Elem())
		return validate(branch)
	}
	return nil
}
