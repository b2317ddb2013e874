// Package decode reads the results and parameters that another program wrote,
// in the forms in which other languages and SDKs write them.
package decode

import (
	"bytes"
	"encoding"
	"encoding/base64"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/mcpipe/mcpipe/internal/encode"
)

// Unmarshal decodes data into a pointer, as encoding/json would, but with names
// that are case-sensitive. It also reads
//
//   - 12.0 or 1.2e1 for an integer,
//   - base64 with line breaks, without padding, in the alphabet for URLs or as a data URL,
//   - one string for a list of strings, and
//   - [] for an empty object, as PHP writes it.
//
// In an interface, an integer that a float64 would round is an encoding/json.Number.
func Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into, options) }

var options = Options(nil)

// Options returns the options of [Unmarshal], with unmarshalers that come before its own.
func Options(first *json.Unmarshalers) json.Options {
	return json.JoinOptions(
		encode.Format,
		jsonv1.ReportErrorsWithLegacySemantics(true), // accepts every struct that encoding/json does
		json.WithUnmarshalers(json.JoinUnmarshalers(first, json.UnmarshalFromFunc(decodeValue))),
	)
}

// decodeValue is offered every value, and leaves most to the library.
func decodeValue(dec *jsontext.Decoder, pointer any) error {
	switch pointer.(type) {
	case json.Unmarshaler, json.UnmarshalerFrom, encoding.TextUnmarshaler:
		return errors.ErrUnsupported
	}
	v := reflect.ValueOf(pointer).Elem()
	number, isNumber := pointer.(*stdjson.Number)
	switch kind := dec.PeekKind(); {
	case kind == jsontext.KindNumber && isNumber:
		token, err := dec.ReadToken()
		*number = stdjson.Number(token.String())
		return err
	case kind == jsontext.KindNumber && (v.CanInt() || v.CanUint()):
		return decodeInteger(dec, v)
	case kind == jsontext.KindNumber && v.Type() == reflect.TypeFor[any]() && v.IsNil():
		return decodeAnyNumber(dec, v)
	case kind == jsontext.KindString && v.Type() == reflect.TypeFor[[]byte]():
		return decodeBase64(dec, v)
	case kind == jsontext.KindString && v.Type() == reflect.TypeFor[[]string]():
		token, err := dec.ReadToken()
		v.Set(reflect.ValueOf([]string{token.String()}))
		return err
	case kind == jsontext.KindBeginArray && (v.Kind() == reflect.Struct || v.Kind() == reflect.Map):
		value, err := dec.ReadValue()
		if err == nil && !IsEmptyArray(value) {
			return errors.New("want an object, not an array")
		}
		return err
	}
	return errors.ErrUnsupported
}

// IsEmptyArray reports whether a valid value is [].
func IsEmptyArray(v jsontext.Value) bool {
	return len(v) > 0 && v[0] == '[' && string(bytes.TrimSpace(v[1:])) == "]"
}

// maxExact is the magnitude up to which a float64 tells all integers apart.
const maxExact = 1 << 53

func decodeInteger(dec *jsontext.Decoder, v reflect.Value) error {
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	digits := integerDigits(token.String())
	if v.CanInt() {
		if n, err := strconv.ParseInt(digits, 10, v.Type().Bits()); err == nil {
			v.SetInt(n)
			return nil
		}
	} else if n, err := strconv.ParseUint(digits, 10, v.Type().Bits()); err == nil {
		v.SetUint(n)
		return nil
	}
	return fmt.Errorf("%.40s is not an integer that fits %s", token, v.Type())
}

// integerDigits writes a whole number without a fraction or an exponent. It
// returns any other number as it is.
func integerDigits(number string) string {
	if !strings.ContainsAny(number, "eE") {
		if whole, fraction, _ := strings.Cut(number, "."); strings.Trim(fraction, "0") == "" {
			return whole
		}
		return number
	}
	if f, err := strconv.ParseFloat(number, 64); err == nil && f == math.Trunc(f) && math.Abs(f) < maxExact {
		return strconv.FormatInt(int64(f), 10)
	}
	return number
}

func decodeAnyNumber(dec *jsontext.Decoder, v reflect.Value) error {
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	text := token.String()
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.Abs(f) >= maxExact && !strings.ContainsAny(text, ".eE") {
		v.Set(reflect.ValueOf(stdjson.Number(text)))
	} else {
		v.Set(reflect.ValueOf(f))
	}
	return nil
}

var toStandardBase64 = strings.NewReplacer("-", "+", "_", "/", "=", "", " ", "", "\t", "")

func decodeBase64(dec *jsontext.Decoder, v reflect.Value) error {
	value, err := dec.ReadValue()
	if err != nil {
		return err
	}
	data, err := Base64(value)
	v.SetBytes(data)
	return err
}

// Base64 decodes a JSON string that holds base64 in any of the forms that [Unmarshal] reads.
func Base64(value jsontext.Value) ([]byte, error) {
	text := encode.UnquoteBytes(value)
	if data, err := base64.StdEncoding.AppendDecode([]byte{}, text); err == nil {
		return data, nil
	}
	if bytes.HasPrefix(text, []byte("data:")) {
		if _, payload, ok := bytes.Cut(text, []byte(";base64,")); ok {
			text = payload
		}
	}
	return base64.RawStdEncoding.DecodeString(toStandardBase64.Replace(string(text))) // which skips line breaks
}

// MostValues returns a number that the values nested in a JSON text do not exceed.
// It is much quicker than parsing.
func MostValues(data []byte) int {
	return bytes.Count(data, []byte(",")) + bytes.Count(data, []byte("[")) + bytes.Count(data, []byte("{"))
}
