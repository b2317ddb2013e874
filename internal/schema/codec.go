package schema

import (
	"cmp"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Marshal encodes a user's value as compact JSON, as encoding/json would, but
// with nil slices and maps as [] and {}, without HTML escapes, and with methods
// on pointer receivers always called. NaN and cycles are errors.
func Marshal(v any) ([]byte, error) { return json.Marshal(v, codecFor(v).encode...) }

// Unmarshal decodes data, which [Schema.Check] has returned, into a pointer.
// Names are case-sensitive.
func Unmarshal(data []byte, into any) error {
	return json.Unmarshal(data, into, codecFor(into).decode...)
}

// A codec holds the options for one Go type. Those that slow every value down
// are only set for the types that need them.
type codec struct{ encode, decode []json.Options }

var (
	codecs sync.Map // reflect.Type to *codec

	wireOptions = json.JoinOptions(
		jsontext.AllowDuplicateNames(true),
		jsonv1.FormatByteArrayAsArray(true),
		jsonv1.FormatBytesWithLegacySemantics(true),
		jsonv1.FormatDurationAsNano(true),
		jsonv1.StringifyWithLegacySemantics(true),
	)
	encodeOptions = json.JoinOptions(
		wireOptions,
		json.Deterministic(true),
		jsontext.AllowInvalidUTF8(true),
		jsonv1.OmitEmptyWithLegacySemantics(true),
		jsonv1.ReportErrorsWithLegacySemantics(true),
	)
	encodeFuncs = json.WithMarshalers(json.JoinMarshalers(json.MarshalToFunc(encodeNumber), json.MarshalToFunc(refuseLoop)))
	decodeFuncs = json.WithUnmarshalers(json.UnmarshalFromFunc(decodeNumber))
)

func codecFor(v any) *codec {
	t := reflect.TypeOf(v)
	if c, ok := codecs.Load(t); ok {
		return c.(*codec)
	}
	traits := traits{seen: map[reflect.Type]bool{nil: true}}
	traits.scan(t)
	encode, decode := encodeOptions, wireOptions
	if traits.number || traits.dynamic {
		encode = json.JoinOptions(encode, encodeFuncs)
	}
	if traits.number {
		decode = json.JoinOptions(decode, decodeFuncs)
	}
	if traits.irregular {
		decode = json.JoinOptions(decode, jsonv1.ReportErrorsWithLegacySemantics(true))
	}
	c := &codec{[]json.Options{encode}, []json.Options{decode}}
	codecs.Store(t, c)
	return c
}

type traits struct {
	seen      map[reflect.Type]bool
	number    bool // holds an encoding/json.Number
	dynamic   bool // holds an interface
	irregular bool // holds a struct that encoding/json accepts and its successor refuses
}

func (s *traits) scan(t reflect.Type) {
	if s.seen[t] {
		return
	}
	s.seen[t] = true
	s.number = s.number || t == numberType
	switch t.Kind() {
	case reflect.Interface:
		s.dynamic = true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		s.scan(t.Elem())
	case reflect.Struct:
		if !implements(t, jsonDecoders) && !implements(t, textDecoders) {
			s.irregular = s.irregular || json.Unmarshal(emptyObject, reflect.New(t).Interface()) != nil
		}
		for _, w := range wireFields(t) {
			s.irregular = s.irregular || w.has("string") && !w.quotable()
			s.scan(w.Type)
		}
	default:
	}
}

// encodeNumber is needed because the library takes encoding/json.Number for a string.
func encodeNumber(enc *jsontext.Encoder, n stdjson.Number) error {
	text := cmp.Or(string(n), "0")
	if kind, length := enc.StackIndex(enc.StackDepth()); kind == '{' && length%2 == 0 {
		return enc.WriteToken(jsontext.String(string(n)))
	}
	if !numberPattern.MatchString(text) {
		return fmt.Errorf("%q is not a number", clip(text, maxEcho))
	}
	if quoted, _ := json.GetOption(enc.Options(), json.StringifyNumbers); quoted {
		return enc.WriteToken(jsontext.String(text))
	}
	return enc.WriteValue(jsontext.Value(text))
}

func decodeNumber(dec *jsontext.Decoder, n *stdjson.Number) error {
	if kind := dec.PeekKind(); kind != '0' && kind != '"' {
		return errors.ErrUnsupported
	}
	token, err := dec.ReadToken()
	*n = stdjson.Number(token.String())
	return err
}

// refuseLoop catches an interface that points to itself. The library looks for
// cycles only as the output nests, and this one writes nothing.
func refuseLoop(_ *jsontext.Encoder, p **any) error {
	v := reflect.ValueOf(p)
	for range 4 * maxDepth {
		if v.Kind() != reflect.Pointer && v.Kind() != reflect.Interface {
			return errors.ErrUnsupported // carry on as usual
		}
		v = v.Elem()
	}
	return errors.New("encountered a cycle")
}
