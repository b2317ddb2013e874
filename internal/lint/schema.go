package lint

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type object = map[string]any

var (
	// foreignSyntax finds what RE2, Python and PCRE have and ECMAScript lacks, unless it is escaped.
	foreignSyntax = regexp.MustCompile(`(?:^|[^\\])(?:\\\\)*(?:\(\?(?:[imsxU-]+\)|P<)|\\[AzZQ]|\[:[a-z]+:\])`)

	unions = []string{"anyOf", "oneOf", "allOf"}
	// The values of these keywords are a schema or a list of schemas.
	valueKeywords     = []string{"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"}
	conditionKeywords = []string{"if", "then", "else", "not", "contains", "propertyNames"}
	// The values of these are schemas by name.
	namedKeywords = []string{"properties", "patternProperties", "$defs", "definitions"}
)

// A walk checks one schema.
type walk struct {
	root object
	// forModel is set for an input schema, which a host passes on to a model's API.
	forModel bool
	path     []string
	typed    map[string]bool // by $ref
	findings []Finding
}

func checkInput(schema jsontext.Value) []Finding {
	w := walk{forModel: true, path: []string{"inputSchema"}}
	w.document(schema)
	return w.findings
}

func checkOutput(schema jsontext.Value) []Finding {
	if len(schema) == 0 {
		return nil
	}
	w := walk{path: []string{"outputSchema"}}
	w.document(schema)
	return w.findings
}

// report notes a finding at the current place, or at one below it.
func (w *walk) report(rule Rule, below ...string) {
	if len(w.findings) == maxFindings {
		return
	}
	var path strings.Builder
	for _, token := range slices.Concat(w.path, below) {
		path.WriteString(string(jsontext.Pointer("").AppendToken(token)))
	}
	w.findings = append(w.findings, Finding{Path: path.String(), Rule: rule})
}

func (w *walk) document(data jsontext.Value) {
	if err := json.Unmarshal(data, &w.root); err != nil || w.root == nil {
		w.report(unreadable)
		return
	}
	properties, _ := w.root["properties"].(object)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if _, ok := properties[name].(object); !ok {
			w.report(booleanProperty, "properties", name)
		}
	}
	if w.forModel {
		if w.root["type"] != "object" {
			w.report(rootType)
		}
		for _, keyword := range unions {
			if w.root[keyword] != nil {
				w.report(rootUnion, keyword)
			}
		}
	}
	w.schema(w.root, false)
}

// schema checks s and all schemas in it. A partial one only adds conditions to
// a value that another schema describes, so nothing is missing from it.
func (w *walk) schema(s object, partial bool) {
	if pattern, ok := s["pattern"].(string); ok && foreignSyntax.MatchString(pattern) {
		w.report(foreignPattern, "pattern")
	}
	if target, followed := w.resolve(s); followed && target == nil {
		w.report(brokenReference, "$ref")
	}
	if w.forModel {
		w.refusedKeywords(s)
	}
	if w.forModel && !partial && s["$ref"] == nil { // What a reference points to is checked in its own place.
		w.missingKeywords(s)
	}
	for _, keyword := range namedKeywords {
		named, _ := s[keyword].(object)
		for _, name := range slices.Sorted(maps.Keys(named)) {
			w.descend(named[name], partial, keyword, name)
		}
	}
	for _, keyword := range valueKeywords {
		refines := slices.Contains(unions, keyword) && s["type"] != nil && !w.isTyped(s[keyword])
		w.descend(s[keyword], partial || refines, keyword)
	}
	for _, keyword := range conditionKeywords {
		w.descend(s[keyword], true, keyword)
	}
}

// descend checks a schema, or a list of them, that lies at path below the current place.
func (w *walk) descend(value any, partial bool, path ...string) {
	w.path = append(w.path, path...)
	switch value := value.(type) {
	case object:
		w.schema(value, partial)
	case []any:
		for i, element := range value {
			w.descend(element, partial, strconv.Itoa(i))
		}
	}
	w.path = w.path[:len(w.path)-len(path)]
}

func (w *walk) refusedKeywords(s object) {
	if _, isList := s["type"].([]any); isList {
		w.report(typeList, "type")
	}
	values, _ := s["enum"].([]any)
	if slices.ContainsFunc(values, func(value any) bool { _, ok := value.(string); return !ok }) {
		w.report(enumValue, "enum")
	}
	for _, keyword := range []string{"exclusiveMinimum", "exclusiveMaximum"} {
		if s[keyword] != nil {
			w.report(exclusive, keyword)
		}
	}
	properties, _ := s["properties"].(object)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if !isPortablePropertyName(name) {
			w.report(propertyName, "properties", name)
		}
	}
}

func (w *walk) missingKeywords(s object) {
	properties, hasProperties := s["properties"].(object)
	if allowsType(s, "object") && !hasProperties {
		w.report(noProperties)
	}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if !w.isTyped(properties[name]) {
			w.report(noType, "properties", name)
		}
	}
	required, _ := s["required"].([]any)
	for i, name := range required {
		if name, _ := name.(string); allowsType(s, "object") && properties[name] == nil {
			w.report(undefined, "required", strconv.Itoa(i))
		}
	}
	if !allowsType(s, "array") {
		return
	}
	if s["items"] == nil {
		w.report(noItems)
	} else if !w.isTyped(s["items"]) {
		w.report(noType, "items")
	}
}

func allowsType(s object, name string) bool {
	list, _ := s["type"].([]any)
	return s["type"] == name || slices.Contains(list, any(name))
}

// isTyped reports whether a schema, or each of a list of them, gives its values a type.
func (w *walk) isTyped(value any) bool {
	if list, ok := value.([]any); ok {
		return len(list) > 0 && !slices.ContainsFunc(list, func(element any) bool { return !w.isTyped(element) })
	}
	s, ok := value.(object)
	if !ok {
		return false
	}
	if s["type"] != nil || w.refersToTyped(s) {
		return true
	}
	parts, _ := s["allOf"].([]any)
	return slices.ContainsFunc(parts, w.isTyped) || w.isTyped(s["anyOf"]) || w.isTyped(s["oneOf"])
}

func (w *walk) refersToTyped(s object) bool {
	ref, ok := s["$ref"].(string)
	if !ok {
		return false
	}
	if typed, known := w.typed[ref]; known {
		return typed
	}
	if w.typed == nil {
		w.typed = map[string]bool{}
	}
	w.typed[ref] = true // this ends a cycle, and stands for a target that cannot be found
	if target, _ := w.resolve(s); target != nil {
		w.typed[ref] = w.isTyped(target)
	}
	return w.typed[ref]
}

// resolve returns what the $ref of s points to. It follows only a JSON Pointer
// into the same document.
func (w *walk) resolve(s object) (target any, followed bool) {
	ref, _ := s["$ref"].(string)
	fragment, isLocal := strings.CutPrefix(ref, "#")
	pointer, err := url.PathUnescape(fragment)
	if !isLocal || err != nil || !jsontext.Pointer(pointer).IsValid() {
		return nil, false
	}
	target = w.root
	for token := range jsontext.Pointer(pointer).Tokens() {
		target = child(target, token)
	}
	return target, true
}

func child(parent any, token string) any {
	switch parent := parent.(type) {
	case object:
		return parent[token]
	case []any:
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(parent) {
			return parent[i]
		}
	}
	return nil
}
