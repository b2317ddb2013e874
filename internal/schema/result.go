package schema

import (
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
)

var resultDecoders sync.Map // reflect.Type to resultDecoder

// A resultDecoder holds the options for one type.
type resultDecoder struct {
	// usual takes only the usual forms, at twice the speed. It is nil if it might succeed with another outcome.
	usual   json.Options
	lenient json.Options
}

// UnmarshalResult is [Unmarshal] for what a server has sent, which no schema has
// checked. It takes the forms that [decode.Unmarshal] does.
func UnmarshalResult(data []byte, into any) error {
	d := resultDecoderFor(into)
	if d.usual != nil && json.Unmarshal(data, into, d.usual) == nil {
		return nil
	}
	return json.Unmarshal(data, into, d.lenient)
}

func resultDecoderFor(into any) resultDecoder {
	t := reflect.TypeOf(into)
	if d, ok := resultDecoders.Load(t); ok {
		return d.(resultDecoder)
	}
	usual := json.JoinOptions(optionsFor(into)...)
	own, _ := json.GetOption(usual, json.WithUnmarshalers)
	d := resultDecoder{lenient: decode.Options(own)}
	traits := traits{seen: map[reflect.Type]bool{nil: true}}
	traits.scan(t)
	delete(traits.seen, nil)
	if !slices.ContainsFunc(slices.Collect(maps.Keys(traits.seen)), isOpenEnded) {
		d.usual = usual
	}
	resultDecoders.Store(t, d)
	return d
}

// isOpenEnded reports whether t may hold values of any type, or has code of its own that must run only once.
func isOpenEnded(t reflect.Type) bool {
	if t == reflect.TypeFor[jsontext.Value]() || t == timeType {
		return false
	}
	return t.Kind() == reflect.Interface || t.Kind() != reflect.Pointer && (implements(t, jsonDecoders) || implements(t, textDecoders))
}
