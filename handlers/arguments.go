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

// Describe gives the fields of the struct T descriptions, by their Go names,
// where they have no doc tag. The code that "mcpipe gen" writes calls it from init.
func Describe[T any](fields map[string]string) { schema.Describe(reflect.TypeFor[T](), fields) }

// An input is the [pipeline.Schema] of an item's arguments.
type input struct {
	schema *schema.Schema
	typed  *schema.Schema // the Go type's, if that has secrets and schema is hand-written
	coerce bool
	// blanks are the arguments for which "" means absent: prompt forms send it
	// for an optional field that the user left empty.
	blanks []string
	// withMeta says that the arguments are whole params, so _meta is not one of them.
	withMeta bool
}

// newInput compiles written, or if that is nil derives the schema of In.
func newInput[In any](written []byte, coerce bool) (*input, error) {
	var s *schema.Schema
	var err error
	if written != nil {
		s, err = schema.Compile(written)
	} else {
		s, err = schema.Input(reflect.TypeFor[In]())
	}
	if err == nil && !s.IsObject() {
		err = errors.New(`arguments must be an object: use a struct (struct{} for none), a map, or a schema of "type": "object"`)
	}
	in := &input{schema: s, coerce: coerce}
	if written != nil {
		if typed, err := schema.Input(reflect.TypeFor[In]()); err == nil && bytes.Contains(typed.JSON(), []byte(`"writeOnly":true`)) {
			in.typed = typed
		}
	}
	return in, err
}

func (in *input) JSON() jsontext.Value { return in.schema.JSON() }

func (in *input) Redact(arguments jsontext.Value) jsontext.Value {
	if in.typed != nil {
		arguments = in.typed.Redact(arguments)
	}
	return in.schema.Redact(arguments)
}

func (in *input) Check(arguments jsontext.Value) (jsontext.Value, error) {
	if arguments == nil {
		arguments = jsontext.Value("{}")
	}
	if in.withMeta || len(in.blanks) > 0 && bytes.Contains(arguments, []byte(`""`)) {
		arguments = in.prune(arguments)
	}
	checked, err := in.schema.Check(arguments, in.coerce)
	if err != nil {
		return nil, protocol.ErrInvalidArguments.Withf("%v", err).WithData(err)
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

// unmarshal reports what only a type's own unmarshaler, or a type narrower than
// its hand-written schema, can find.
func unmarshal(checked jsontext.Value, into any) error {
	err := schema.Unmarshal(checked, into)
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		reason := "it has the wrong type"
		if e.Err != nil {
			reason = e.Err.Error()
		}
		return protocol.ErrInvalidArguments.Withf("invalid arguments: %.200s: %.200s", e.JSONPointer, reason)
	}
	return err
}
