package schema

import (
	"bytes"
	"cmp"
	stdjson "encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"github.com/xeipuuv/gojsonschema"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// An engine validates against a hand-written schema in full.
type engine struct {
	graph *graph
	// classic is nil when the schema needs more than gojsonschema reads.
	classic *gojsonschema.Schema
}

func newEngine(raw jsontext.Value, g *graph) *engine {
	for s := range g.vertices {
		stopEarly(s)
	}
	return &engine{graph: g, classic: compileClassic(raw, g.root.DraftVersion)}
}

func (e *engine) validate(data []byte) *Violations {
	doc, precise, v := decodeTree(data)
	if v != nil {
		return v
	}
	steps, ok := measure(e.graph, doc)
	if !ok {
		return violation("too costly to check against this schema's alternatives; nest it less deeply")
	}
	// gojsonschema cannot stop early, and compares enums as floats.
	if e.classic != nil && steps <= classicSteps && !precise {
		return e.validateClassic(doc)
	}
	failure, failed := errors.AsType[*jsonschema.ValidationError](e.graph.root.Validate(doc))
	if !failed {
		return nil
	}
	v = new(Violations)
	v.collect(failure)
	return v.sorted()
}

// sorted undoes the map order in which the libraries find faults.
func (v *Violations) sorted() *Violations {
	slices.SortStableFunc(v.Faults, func(a, b Fault) int { return cmp.Compare(a.Path, b.Path) })
	return v
}

var english = message.NewPrinter(language.English)

func (v *Violations) collect(e *jsonschema.ValidationError) {
	switch e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
	case *kind.AnyOf, *kind.OneOf:
		if e.Causes != nil {
			v.add(pathOf(e.InstanceLocation), "fits none of the alternatives; satisfy one of them")
			break
		}
		v.add(pathOf(e.InstanceLocation), "fits more than one alternative; satisfy exactly one")
	default:
		v.add(pathOf(e.InstanceLocation), describe(e.ErrorKind))
		return
	}
	for _, cause := range e.Causes {
		if !v.More {
			v.collect(cause)
		}
	}
}

// describe rewords the library's messages that repeat the value, which may be
// large or secret.
func describe(k jsonschema.ErrorKind) string {
	switch k := k.(type) {
	case *kind.Pattern:
		return "expected a string that matches " + k.Want
	case *kind.Format:
		return "expected a string in the format " + k.Want
	case *kind.Minimum:
		return "expected at least " + numberOf(k.Want).text
	case *kind.Maximum:
		return "expected at most " + numberOf(k.Want).text
	case *kind.ExclusiveMinimum:
		return "expected more than " + numberOf(k.Want).text
	case *kind.ExclusiveMaximum:
		return "expected less than " + numberOf(k.Want).text
	case *kind.MultipleOf:
		return "expected a multiple of " + numberOf(k.Want).text
	case *kind.FalseSchema:
		return "not allowed here"
	}
	return k.LocalizedString(english)
}

var (
	// modernKeywords are those that gojsonschema ignores or misreads.
	modernKeywords = []string{
		"prefixItems", "unevaluatedItems", "unevaluatedProperties", "dependentRequired", "dependentSchemas",
		"minContains", "maxContains", "$anchor", "$dynamicAnchor", "$dynamicRef", "$recursiveRef", "$id", "id",
	}
	annotations = []string{"$schema", "$comment", "title", "description", "default", "examples", "readOnly", "writeOnly", "deprecated"}

	// gojsonschema's formats are global, so ours go in under a prefix.
	registerFormats = sync.OnceFunc(func() {
		for name, f := range formats() {
			gojsonschema.FormatCheckers.Add(formatPrefix+name, classicFormat{f})
		}
	})
)

const formatPrefix = "mcpipe:"

type classicFormat struct{ *jsonschema.Format }

func (f classicFormat) IsFormat(v any) bool { return f.Validate(v) == nil }

// compileClassic returns nil for a schema that is beyond gojsonschema.
func compileClassic(raw jsontext.Value, version int) *gojsonschema.Schema {
	modern := false
	raw = visit(raw, "", func(_ jsontext.Pointer, o *object) bool {
		o.remove(annotations...)
		if name := unquote(o.get("format")); name != "" {
			registerFormats()
			o.set("format", quote(formatPrefix+name))
		}
		for _, m := range *o {
			sibling := o.get("$ref") != nil && m.name != "$ref" && m.name != "$defs" && m.name != "definitions"
			modern = modern || sibling || slices.Contains(modernKeywords, m.name)
		}
		return !modern
	})
	if modern {
		return nil
	}
	loader := gojsonschema.NewSchemaLoader()
	loader.AutoDetect, loader.Draft = false, gojsonschema.Draft(min(version, 7))
	s, _ := loader.Compile(localLoader{gojsonschema.NewBytesLoader(raw)}) // it refuses some valid schemas
	return s
}

// A localLoader refuses to follow a reference out of its document.
type localLoader struct{ gojsonschema.JSONLoader }

func (l localLoader) LoaderFactory() gojsonschema.JSONLoaderFactory { return l }

func (l localLoader) New(url string) gojsonschema.JSONLoader { return refusedLoader{l, url} }

type refusedLoader struct {
	localLoader
	url string
}

func (l refusedLoader) LoadJSON() (any, error) { return nil, outside(l.url) }

func (e *engine) validateClassic(doc any) *Violations {
	result, err := e.classic.Validate(gojsonschema.NewRawLoader(doc))
	if err != nil {
		return violation(err.Error())
	}
	if result.Valid() {
		return nil
	}
	v := new(Violations)
	for _, fault := range result.Errors() {
		text := strings.TrimPrefix(fault.Description(), fault.Field()+" ")
		steps := strings.Split(fault.Context().String("\x00"), "\x00")[1:]
		v.add(pathOf(steps), strings.Replace(text, "format '"+formatPrefix, "format '", 1))
	}
	return v.sorted()
}

// decodeTree decodes data as both libraries want it, and bounds its numbers. It
// is precise if one of them has more digits than a float64 keeps.
func decodeTree(data []byte) (doc any, precise bool, fault *Violations) {
	t := treeDecoders.Get().(*treeDecoder)
	t.src = *bytes.NewBuffer(data)
	t.dec.Reset(&t.src, trusted...)
	doc = t.value()
	precise, fault = t.precise, t.fault
	t.src, t.precise, t.fault = bytes.Buffer{}, false, nil
	t.dec.Reset(&t.src)
	treeDecoders.Put(t)
	return doc, precise, fault
}

type treeDecoder struct {
	precise bool
	dec     jsontext.Decoder
	src     bytes.Buffer
	fault   *Violations
}

var treeDecoders = sync.Pool{New: func() any { return new(treeDecoder) }}

func (t *treeDecoder) token() jsontext.Token {
	token, err := t.dec.ReadToken()
	if err != nil {
		t.fault = cmp.Or(t.fault, violation("not valid JSON: "+err.Error()))
	}
	return token
}

func (t *treeDecoder) value() any {
	switch token := t.token(); token.Kind() {
	case '{':
		members := map[string]any{}
		for t.fault == nil && t.dec.PeekKind() != '}' {
			name := t.token().String()
			members[name] = t.value()
		}
		t.token()
		return members
	case '[':
		items := []any{}
		for t.fault == nil && t.dec.PeekKind() != ']' {
			if len(items) == cap(items) {
				items = slices.Grow(items, max(len(items), 2)) // append's slower growth leaves more garbage
			}
			items = append(items, t.value())
		}
		t.token()
		return items
	case '"':
		return token.String()
	case '0':
		text := token.String()
		if !bounded([]byte(text)) {
			t.fault = new(Violations)
			t.fault.add(pathOf(slices.Collect(t.dec.StackPointer().Tokens())), "expected "+wantBounded)
		}
		t.precise = t.precise || len(text) > 15
		return stdjson.Number(text)
	case 't', 'f':
		return token.Bool()
	default:
		return nil
	}
}
