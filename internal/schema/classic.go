package schema

import (
	stdjson "encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/xeipuuv/gojsonschema"
)

// maxFallibleSteps bounds the errors that gojsonschema may build. It cannot stop
// at the first few, and a megabyte of wrong items costs it over a second.
const maxFallibleSteps = 10_000

// A classic is a schema as gojsonschema, which stops at draft-07, reads it.
type classic struct {
	schema *gojsonschema.Schema
	// comparesNumbers is set by const, enum and uniqueItems, for which the library
	// turns numbers into floats.
	comparesNumbers bool
}

// newClassic returns a function that compiles the schema for gojsonschema when it
// is first called. That returns nil for a schema that the library would misjudge.
func newClassic(raw jsontext.Value, g *graph) func() *classic {
	comparesNumbers := false
	for _, v := range g.vertices {
		numbers := numbersIn(v.constants())
		if v.isModern() || slices.ContainsFunc(numbers, isInexact) {
			return func() *classic { return nil }
		}
		comparesNumbers = comparesNumbers || v.UniqueItems || len(numbers) > 0
	}
	return sync.OnceValue(func() *classic { return compileClassic(raw, g, comparesNumbers) })
}

func compileClassic(raw jsontext.Value, g *graph, comparesNumbers bool) *classic {
	c := &classic{comparesNumbers: comparesNumbers}
	raw, err := withPlainReferences(raw, g)
	if err != nil {
		return nil
	}
	loader := gojsonschema.NewSchemaLoader()
	loader.AutoDetect = false
	loader.Draft = gojsonschema.Draft(min(g.root.DraftVersion, 7))
	c.schema, err = loader.Compile(localLoader{gojsonschema.NewBytesLoader(visit(raw, "", adaptToClassic))})
	if err != nil {
		return nil // it refuses some valid schemas, such as those with patterns beyond RE2
	}
	return c
}

// canJudge takes the number of steps that may fail, from [measure].
func (c *classic) canJudge(doc tree, fallible int) bool {
	return c != nil && fallible <= maxFallibleSteps && (!doc.inexact || !c.comparesNumbers)
}

func (c *classic) accepts(doc tree) bool {
	result, err := c.schema.Validate(gojsonschema.NewRawLoader(doc.root))
	return err == nil && result.Valid()
}

// isModern reports whether v has a keyword that gojsonschema ignores or misreads.
func (v *vertex) isModern() bool {
	return v.PrefixItems != nil || v.UnevaluatedItems != nil || v.UnevaluatedProperties != nil ||
		v.DependentRequired != nil || v.DependentSchemas != nil || v.MinContains != nil || v.MaxContains != nil ||
		v.Anchor != "" || v.DynamicAnchor != "" || v.hasRulesBesideRef()
}

func (v *vertex) hasRulesBesideRef() bool {
	return v.Ref != nil && (v.hasPlainRules() || v.hasOtherRules())
}

// constants returns the values of const and enum.
func (v *vertex) constants() (values []any) {
	if v.Const != nil {
		values = append(values, *v.Const)
	}
	if v.Enum != nil {
		values = append(values, v.Enum.Values...)
	}
	return values
}

func numbersIn(values []any) (numbers []string) {
	for _, value := range values {
		switch value := value.(type) {
		case stdjson.Number:
			numbers = append(numbers, string(value))
		case []any:
			numbers = append(numbers, numbersIn(value)...)
		case map[string]any:
			numbers = append(numbers, numbersIn(slices.Collect(maps.Values(value)))...)
		}
	}
	return numbers
}

// adaptToClassic rewrites a subschema so that gojsonschema reads it rightly.
func adaptToClassic(_ jsontext.Pointer, o *object) bool {
	o.remove("$schema", "$comment", "title", "description", "default", "examples")
	if name := unquote(o.get("format")); name != "" {
		registerFormats()
		o.set("format", quote(formatPrefix+name))
	}
	if string(o.get("enum")) == "[]" { // the library takes it for no enum at all
		o.set("not", emptyObject)
	}
	return true
}

// gojsonschema's formats are global, so ours go in under a prefix.
const formatPrefix = "mcpipe:"

var registerFormats = sync.OnceFunc(func() {
	for name, f := range formats() {
		gojsonschema.FormatCheckers.Add(formatPrefix+name, classicFormat{f})
	}
})

type classicFormat struct{ *jsonschema.Format }

func (f classicFormat) IsFormat(v any) bool { return f.Validate(v) == nil }

// A localLoader refuses to follow a reference out of its document.
type localLoader struct{ gojsonschema.JSONLoader }

func (l localLoader) LoaderFactory() gojsonschema.JSONLoaderFactory { return l }

func (l localLoader) New(url string) gojsonschema.JSONLoader { return refusedLoader{l, url} }

type refusedLoader struct {
	localLoader
	url string
}

func (l refusedLoader) LoadJSON() (any, error) { return nil, outside(l.url) }
