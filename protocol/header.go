package protocol

import (
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The HTTP headers of MCP, in canonical form.
const (
	HeaderVersion     = "Mcp-Protocol-Version"
	HeaderSession     = "Mcp-Session-Id"
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	HeaderParamPrefix = "Mcp-Param-"
)

const base64Open, base64Close = "=?base64?", "?="

// EncodeHeader returns text as the value of an Mcp-Name or Mcp-Param header.
func EncodeHeader(text string) string {
	if _, wrapped := unwrapBase64(text); !wrapped && isHeaderText(text) && text == strings.Trim(text, " \t") {
		return text
	}
	return base64Open + base64.StdEncoding.EncodeToString([]byte(text)) + base64Close
}

// CheckHeader returns an [ErrHeaderMismatch] unless h has exactly one header of
// that canonical name, and it encodes want.
func CheckHeader(h http.Header, name, want string) error {
	got, err := decodeHeader(h, name, want)
	if err == nil && got != want {
		return mismatch(name, got, want)
	}
	return err
}

func mismatch(name, header, body string) error {
	return ErrHeaderMismatch.Withf("the %s header says %.100q, but the body says %.100q", name, header, body)
}

func decodeHeader(h http.Header, name, want string) (string, error) {
	values := h[name]
	if len(values) != 1 {
		return "", ErrHeaderMismatch.Withf("want one %s header that says %.100q, got %d", name, want, len(values))
	}
	if encoded, ok := unwrapBase64(values[0]); ok && name != HeaderMethod && name != HeaderVersion {
		text, err := base64.StdEncoding.Strict().DecodeString(encoded)
		if err != nil {
			return "", ErrHeaderMismatch.Withf("the %s header is not valid base64", name)
		}
		return string(text), nil
	}
	if !isHeaderText(values[0]) {
		return "", ErrHeaderMismatch.Withf("the %s header has characters that need base64 encoding", name)
	}
	return values[0], nil
}

func unwrapBase64(value string) (string, bool) {
	rest, ok := strings.CutPrefix(value, base64Open)
	if !ok {
		return "", false
	}
	return strings.CutSuffix(rest, base64Close)
}

func isHeaderText(text string) bool {
	for i := range len(text) {
		if c := text[i]; c > '~' || c < ' ' && c != '\t' {
			return false
		}
	}
	return true
}

// A ParamHeader is a tool argument that x-mcp-header mirrors into a header.
type ParamHeader struct {
	Name string   // what follows [HeaderParamPrefix]
	Path []string // the properties that lead to the argument
}

// Set adds the header to h if arguments hold a value for it.
func (p ParamHeader) Set(h http.Header, arguments jsontext.Value) {
	if text, kind := p.value(arguments); kind != jsontext.KindNull {
		h.Set(HeaderParamPrefix+p.Name, EncodeHeader(text))
	}
}

// Check returns an [ErrHeaderMismatch] unless h mirrors arguments.
func (p ParamHeader) Check(h http.Header, arguments jsontext.Value) error {
	name := http.CanonicalHeaderKey(HeaderParamPrefix + p.Name)
	want, kind := p.value(arguments)
	if kind == jsontext.KindNull {
		if len(h[name]) > 0 {
			return ErrHeaderMismatch.Withf("the %s header is set, but the body has no such argument", name)
		}
		return nil
	}
	got, err := decodeHeader(h, name, want)
	if err == nil && got != want && (kind != jsontext.KindNumber || !sameNumber(got, want)) {
		return mismatch(name, got, want)
	}
	return err
}

func (p ParamHeader) value(v jsontext.Value) (string, jsontext.Kind) {
	for _, name := range p.Path {
		if v.Kind() == jsontext.KindString { // the handler may get the object inside it
			v = unquoteBytes(v)
		}
		var members map[string]jsontext.Value
		if json.Unmarshal(v, &members) != nil || members[name] == nil {
			return "", jsontext.KindNull
		}
		v = members[name]
	}
	if v.Kind() == jsontext.KindString {
		return unquote(v), jsontext.KindString
	}
	return string(v), v.Kind()
}

// sameNumber compares within the range where a float64 tells integers apart.
func sameNumber(a, b string) bool {
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return errX == nil && errY == nil && x == y && -(1<<53) < x && x < 1<<53
}
