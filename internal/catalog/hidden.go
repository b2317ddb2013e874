package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A fixedInput is the schema of an item some of whose arguments are hidden and
// have fixed values. The client's arguments are checked by the embedded schema,
// which has never heard of those, so no error can name one.
type fixedInput struct {
	pipeline.Schema
	full   pipeline.Schema
	values map[string]jsontext.Value
}

// fixedOf returns the fixed arguments of entry, or nil.
func fixedOf(entry *pipeline.Entry) *fixedInput {
	fixed, _ := entry.Input.(*fixedInput)
	return fixed
}

// hideArguments changes entry, which is a copy, so that it lacks those arguments.
func hideArguments(entry *pipeline.Entry, values map[string]any) error {
	visible, err := entry.Input.Without(slices.Sorted(maps.Keys(values))...)
	if err != nil {
		return err
	}
	fixed := &fixedInput{Schema: visible, full: entry.Input, values: map[string]jsontext.Value{}}
	for name, value := range values {
		fixed.values[name], err = encode.MarshalArguments(value)
		if err != nil {
			return err
		}
	}
	entry.Input = fixed
	entry.Headers = slices.DeleteFunc(slices.Clone(entry.Headers), func(header protocol.ParamHeader) bool {
		return fixed.values[header.Path[0]] != nil
	})
	if complete := entry.Complete; complete != nil {
		entry.Complete = func(ctx context.Context, argument, typed string, given map[string]string) (protocol.Completion, error) {
			return complete(ctx, argument, typed, fixed.addTo(given))
		}
	}
	return nil
}

// Check implements [pipeline.Schema].
func (f *fixedInput) Check(arguments jsontext.Value) (jsontext.Value, error) {
	return f.CheckWithin(arguments, nil)
}

// CheckWithin implements [meteredSchema].
func (f *fixedInput) CheckWithin(arguments jsontext.Value, memory schema.Memory) (jsontext.Value, error) {
	arguments, err := checkWithin(f.Schema, arguments, memory)
	if err != nil {
		return nil, err
	}
	if memory != nil { // The arguments are copied to add the hidden ones, and checked again.
		if err := memory.Reserve(3 * len(arguments)); err != nil {
			return nil, err
		}
	}
	var members map[string]jsontext.Value
	if err := json.Unmarshal(arguments, &members); err != nil {
		return nil, err
	}
	maps.Copy(members, f.values)
	arguments, err = encode.Marshal(members)
	if err == nil {
		arguments, err = f.full.Check(arguments)
	}
	if err != nil { // only its text is kept, so that the client is not shown it
		return nil, fmt.Errorf("the arguments do not fit once the hidden ones are added: %s", err.Error())
	}
	return arguments, nil
}

// Redact implements [pipeline.Schema]. It leaves out the hidden arguments, since
// what it returns may be shown to the user.
func (f *fixedInput) Redact(arguments jsontext.Value) jsontext.Value {
	var members map[string]jsontext.Value
	_ = json.Unmarshal(f.full.Redact(arguments), &members) // what is no object shows as an empty one
	maps.DeleteFunc(members, func(name string, _ jsontext.Value) bool { return f.values[name] != nil })
	redacted, _ := encode.Marshal(members) // they were just decoded
	return redacted
}

// addTo returns the arguments of a completion, which are all text, with the fixed ones.
func (f *fixedInput) addTo(given map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, given)
	for name, value := range f.values {
		all[name] = string(value)
		if value.Kind() == jsontext.KindString {
			all[name] = encode.Unquote(value)
		}
	}
	return all
}
