package openapi

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpipe/mcpipe/handlers"
)

// typed translates the keywords of f that apply to one type. It returns nil if
// f's enum has no value of that type, or if f leaves the type to its union.
func (t *translator) typed(f *flat, name string, hasUnion bool) *node {
	s := ofType(name)
	values := f.values()
	t.spend(len(values))
	if len(values) > 0 && len(f.types()) > 1 {
		values = slices.DeleteFunc(slices.Clone(values), func(value *node) bool {
			return value.typeName() != strings.Replace(name, "integer", "number", 1)
		})
		if len(values) == 0 {
			return nil
		}
	}
	switch name {
	case "string":
		t.stringKeywords(s, f, values)
	case "integer", "number":
		numberKeywords(s, f, values)
	case "boolean":
		if len(values) == 1 && values[0].isTrue() {
			s.set("const", trueNode)
		} else if len(values) == 1 && values[0].isFalse() {
			s.set("const", falseNode)
		}
	case "array":
		if hasUnion && f.get("items") == nil {
			return nil
		}
		t.arrayKeywords(s, f)
	case "object":
		if hasUnion && f.get("properties").size() == 0 {
			return nil
		}
		t.objectKeywords(s, f, hasUnion)
	}
	return s
}

func copyCounts(s *node, f *flat, keywords ...string) {
	for _, keyword := range keywords {
		if count, ok := f.get(keyword).float(); ok && count >= 0 && count < math.MaxInt32 {
			s.set(keyword, newNumber(math.Floor(count)))
		}
	}
}

func (t *translator) stringKeywords(s *node, f *flat, values []*node) {
	if f.isBinary() || f.get("format").string() == "byte" || f.get("contentEncoding").string() == "base64" {
		s.set("contentEncoding", newString("base64"))
		return
	}
	texts := newObject()
	for _, value := range values {
		if value.isScalar() {
			texts.set(value.text, newString(value.text)) // YAML reads an unquoted 1.10 or true as no string
		}
	}
	if texts.size() > 0 {
		s.set("enum", newArray(texts.values...))
		return
	}
	if format := f.get("format"); format.is(kindString) {
		s.set("format", format)
	}
	copyCounts(s, f, "minLength", "maxLength")
	s.set("pattern", t.pattern(f.get("pattern").string()))
}

const maxPattern = 2000

// delimited matches a pattern that is written as a literal of JavaScript or PHP.
var delimited = regexp.MustCompile(`^/\^.*/[a-z]*$`)

// pattern returns nil for one that clients could not compile.
func (t *translator) pattern(source string) *node {
	if source == "" || len(source) > maxPattern || delimited.MatchString(source) {
		return nil
	}
	pattern, known := t.patterns[source]
	if !known {
		t.spend(len(source))
		if portable, ok := handlers.PortablePattern(source); ok && len(portable) <= maxPattern {
			pattern = newString(portable)
		}
		t.patterns[source] = pattern
	}
	return pattern
}

func (n *node) float() (float64, bool) {
	if !n.isScalar() {
		return 0, false
	}
	f, err := strconv.ParseFloat(n.text, 64)
	return f, err == nil && !math.IsInf(f, 0) && !math.IsNaN(f)
}

func newNumber(f float64) *node {
	format := byte('g')
	if f == math.Trunc(f) && math.Abs(f) < 1e21 {
		format = 'f'
	}
	return &node{kind: kindNumber, text: strconv.FormatFloat(f, format, -1, 64)}
}

// number returns n as a number, or nil. An integer keeps all its digits.
func (n *node) number() *node {
	f, ok := n.float()
	if !ok {
		return nil
	}
	if n.kind == kindNumber && !strings.ContainsAny(n.text, ".eE") {
		return n
	}
	return newNumber(f)
}

// numberKeywords states enums and exclusive bounds as ranges, which all hosts take.
func numberKeywords(s *node, f *flat, values []*node) {
	name := s.get("type").text
	if ranges := rangesOf(name, values); ranges != nil {
		s.set("minimum", ranges[0].get("minimum")).set("maximum", ranges[len(ranges)-1].get("maximum"))
		if len(ranges) > 1 {
			s.set("anyOf", newArray(ranges...))
		}
		return
	}
	s.set("minimum", bound(f.get("minimum"), f.get("exclusiveMinimum"), name, 1))
	s.set("maximum", bound(f.get("maximum"), f.get("exclusiveMaximum"), name, -1))
	if step, _ := f.get("multipleOf").float(); step > 0 {
		s.set("multipleOf", newNumber(step))
	}
}

// bound returns the inclusive bound on one side. The allowed values lie in that direction from it.
func bound(inclusive, exclusive *node, typeName string, direction float64) *node {
	if exclusive.isTrue() {
		inclusive, exclusive = nil, inclusive
	}
	limit, ok := exclusive.float()
	if !ok {
		return inclusive.number()
	}
	next := math.Nextafter(limit, direction*math.MaxFloat64)
	if typeName == "integer" {
		next = direction * (math.Floor(direction*limit) + 1)
	}
	if other, ok := inclusive.float(); ok && direction*other > direction*next {
		return inclusive.number()
	}
	return newNumber(next)
}

// rangesOf has one range for each run of consecutive integers, or for each other number.
func rangesOf(typeName string, values []*node) (ranges []*node) {
	values = slices.DeleteFunc(slices.Clone(values), func(value *node) bool { return value.number() == nil })
	float := func(n *node) float64 {
		f, _ := n.float()
		return f
	}
	slices.SortFunc(values, func(a, b *node) int { return cmp.Compare(float(a), float(b)) })
	for i, value := range values {
		if i == 0 || typeName != "integer" || float(value) > float(values[i-1])+1 {
			ranges = append(ranges, ofType(typeName).set("minimum", value.number()))
		}
		ranges[len(ranges)-1].set("maximum", value.number())
	}
	return ranges
}

func (t *translator) arrayKeywords(s *node, f *flat) {
	prefix, rest := f.get("prefixItems"), f.get("items")
	if rest.is(kindArray) {
		prefix, rest = rest, f.get("additionalItems")
	}
	var translated []*node
	for _, item := range prefix.list() {
		translated = append(translated, t.schema(item))
	}
	if translated != nil {
		s.set("prefixItems", newArray(translated...))
	}
	s.set("items", t.schema(rest))
	copyCounts(s, f, "minItems", "maxItems")
	if rest.isFalse() {
		s.set("maxItems", newNumber(float64(len(translated))))
	}
	if f.get("uniqueItems").isTrue() {
		s.set("uniqueItems", trueNode)
	}
}

func (t *translator) objectKeywords(s *node, f *flat, hasUnion bool) {
	properties, unusual := newObject(), newObject()
	var required, requiredUnusual []*node
	for _, p := range t.properties(f) {
		list := &required
		if portableArgument.MatchString(p.name) {
			properties.set(p.name, t.schema(p.schema))
		} else {
			// Some hosts refuse such a name as a property's, and none as a pattern.
			unusual.set("^"+regexp.QuoteMeta(p.name)+"$", t.schema(p.schema))
			list = &requiredUnusual
		}
		if p.required {
			*list = append(*list, newString(p.name))
		}
	}
	s.set("properties", properties)
	if unusual.size() > 0 {
		s.set("patternProperties", unusual)
	}
	if required != nil {
		s.set("required", newArray(required...))
	}
	if requiredUnusual != nil {
		s.set("allOf", newArray(newObject().set("required", newArray(requiredUnusual...))))
	}
	if !hasUnion {
		s.set("additionalProperties", t.otherProperties(f))
	}
	copyCounts(s, f, "minProperties", "maxProperties")
}

// presenceRule returns s if it only says which of f's properties must be there, and otherwise nil.
func presenceRule(s *node, f *flat) *node {
	if s.size() != 1 || !s.fits(maxInlineNamed) {
		return nil
	}
	var parts []*node
	for _, option := range cmp.Or(s.get("anyOf"), s.get("oneOf")).list() {
		parts = append(parts, presenceRule(option, f))
	}
	if parts != nil && !slices.Contains(parts, nil) {
		return anyOf(parts...)
	}
	names := newObject()
	for _, name := range s.get("required").list() {
		if f.get("properties").get(name.text) == nil {
			return nil
		}
		names.set(name.text, newString(name.text))
	}
	if names.size() == 0 {
		return nil
	}
	return newObject().set("required", newArray(names.values...))
}

// otherProperties returns the additionalProperties of f, or nil if they may be anything.
func (t *translator) otherProperties(f *flat) *node {
	others := f.get("additionalProperties")
	switch {
	case others == nil || f.get("patternProperties") != nil:
		return nil
	case others.isFalse():
		return falseNode
	}
	if translated := t.schema(others); !t.isAnything(translated) {
		return translated
	}
	return nil
}
