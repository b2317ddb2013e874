package schema

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// maxVariants is how many results of [Schema.Without] a schema remembers.
const maxVariants = 16

// Has reports whether name is a top-level property, also where only a branch of
// allOf or the like declares it.
func (s *Schema) Has(name string) bool { return s.compiled().names[name] }

// Without returns the schema as if it had never had these top-level properties.
// Names that it does not have are ignored. A rule that hangs on one of them, such
// as an "if", is left out, so the whole arguments must still be checked against s.
func (s *Schema) Without(names ...string) (*Schema, error) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !s.Has(name) })
	if len(names) == 0 {
		return s, nil
	}
	s = s.compiled()
	slices.Sort(names)
	names = slices.Compact(names)
	key := string(stringArray(names))
	if variant, ok := s.variants.Get(key); ok {
		return variant, nil
	}
	variant, err := s.without(names)
	if err != nil {
		return nil, fmt.Errorf("removing properties from a schema: %w", err)
	}
	s.variants.Put(key, variant, 1, time.Time{})
	return variant, nil
}

func (s *Schema) without(names []string) (*Schema, error) {
	if s.engine == nil {
		return s.derivedWithout(names)
	}
	source, err := withPlainReferences(s.raw, s.engine.graph)
	if err != nil {
		return nil, err
	}
	raw, err := compact(remover{source, names}.document(), maxDepth)
	if err != nil {
		return nil, err
	}
	variant, err := compile(raw, s.imported)
	if err != nil {
		return nil, err
	}
	variant.secrets = s.secrets // an unknown name may be the removed secret
	return variant, nil
}

func (s *Schema) derivedWithout(names []string) (*Schema, error) {
	if s.root.branches != nil && slices.Contains(names, s.root.fields[0].name) {
		return nil, fmt.Errorf("%q tells the branches of a union apart", s.root.fields[0].name)
	}
	// The nodes below the root are shared with s, so newSchema must not edit them.
	variant, err := newSchema(remover{s.raw, names}.document(), nil)
	if err != nil {
		return nil, err
	}
	variant.setDerivedRoot(s.root.without(names))
	variant.output, variant.secrets, variant.usesEngine = s.output, s.secrets, s.usesEngine
	return variant, nil
}

// without returns a copy of the object n that lacks those fields.
func (n *node) without(names []string) *node {
	rest := *n
	rest.fields, rest.byName, rest.wanted = nil, nil, 0
	for _, f := range n.fields {
		if !slices.Contains(names, f.name) {
			rest.addField(new(*f))
		}
	}
	rest.branches = maps.Clone(n.branches)
	for name, branch := range n.branches {
		rest.branches[name] = branch.without(names)
	}
	return &rest
}

// withPlainReferences rewrites every reference as a pointer from the root, so
// that a subschema means the same wherever it is copied to.
func withPlainReferences(raw jsontext.Value, g *graph) (jsontext.Value, error) {
	targets := map[jsontext.Pointer]jsontext.Pointer{}
	for s := range g.vertices {
		if s.DynamicRef != nil || s.RecursiveRef != nil {
			return nil, errors.New("it has a dynamic reference")
		}
		if s.Ref != nil {
			targets[pointerOf(s.Location)] = pointerOf(s.Ref.Location)
		}
	}
	return visit(raw, "", func(at jsontext.Pointer, o *object) bool {
		o.remove("$id", "id", "$anchor", "$dynamicAnchor")
		if target, ok := targets[at]; ok {
			o.set("$ref", quote("#"+fragment(target)))
		}
		return true
	}), nil
}

// pointerOf returns the pointer in the fragment of a reference.
func pointerOf(ref string) jsontext.Pointer {
	_, escaped, _ := strings.Cut(ref, "#")
	plain, _ := url.PathUnescape(escaped) // the compiler has accepted it
	return jsontext.Pointer(plain)
}

// valueAt returns the value at p, or nil.
func valueAt(v jsontext.Value, p jsontext.Pointer) jsontext.Value {
	for token := range p.Tokens() {
		next := parseObject(v).get(token)
		for i, item := range elements(v) {
			if strconv.Itoa(i) == token {
				next = item
			}
		}
		v = next
	}
	return v
}

// A remover takes top-level properties out of a schema's JSON.
type remover struct {
	source jsontext.Value
	names  []string
}

func (r remover) document() jsontext.Value {
	return withoutUnusedDefinitions(r.keepReferences(r.schema(r.source)))
}

func (r remover) mentions(v jsontext.Value) bool { return !bytes.Equal(r.schema(v), v) }

func (r remover) isRemoved(name string) bool { return slices.Contains(r.names, name) }

// schema edits a subschema that applies to the whole document, or a list of them.
func (r remover) schema(v jsontext.Value) jsontext.Value {
	if v.Kind() == '[' {
		return mapItems(v, r.schema)
	}
	if v.Kind() != '{' {
		return v
	}
	o := parseObject(v)
	r.dropConditions(&o)
	for i, m := range o {
		switch m.name {
		case "properties", "default", "const", "example":
			o[i].value = r.members(m.value)
		case "examples", "enum":
			o[i].value = mapItems(m.value, r.members)
		case "required":
			o[i].value = r.nameList(m.value)
		case "propertyNames":
			o[i].value = r.propertyNames(m.value)
		case "dependentRequired", "dependentSchemas", "dependencies":
			o[i].value = r.dependencies(m.value)
		case "allOf", "anyOf", "oneOf", "then", "else":
			o[i].value = r.schema(m.value)
		}
	}
	o = slices.DeleteFunc(o, func(m member) bool { return m.value == nil })
	r.inlineReference(&o)
	return o.json()
}

// dropConditions removes the rules that would refuse too much once they can no
// longer see the properties.
func (r remover) dropConditions(o *object) {
	if r.mentions(o.get("not")) {
		o.remove("not")
	}
	if r.mentions(o.get("if")) {
		o.remove("if", "then", "else")
	}
	if r.isRemoved(unquote(valueAt(o.get("discriminator"), "/propertyName"))) {
		o.remove("discriminator")
	}
	if least, err := strconv.Atoi(string(o.get("minProperties"))); err == nil {
		o.set("minProperties", integer(max(least-len(r.names), 0)))
	}
	// The removed properties may be all that tells the branches apart.
	if branches := o.get("oneOf"); r.mentions(branches) {
		o.remove("oneOf")
		o.require(object{{"anyOf", branches}})
	}
}

// inlineReference replaces a reference by an edited copy of its target. The
// target itself stays, since a nested value may use it too.
func (r remover) inlineReference(o *object) {
	ref := o.get("$ref")
	if ref.Kind() != '"' {
		return
	}
	target := valueAt(r.source, pointerOf(unquote(ref)))
	if edited := r.schema(target); !bytes.Equal(edited, target) {
		o.remove("$ref")
		o.require(parseObject(edited))
	}
}

// require makes the schema o also ask for everything that other does.
func (o *object) require(other object) {
	clash := slices.ContainsFunc(other, func(m member) bool {
		return o.get(m.name) != nil && !bytes.Equal(o.get(m.name), m.value)
	})
	// These keywords depend on their neighbours, so two sets of them cannot be merged.
	hasMembers := func(o object) bool {
		return o.hasAny("properties", "patternProperties", "additionalProperties", "unevaluatedProperties")
	}
	if !clash && (!hasMembers(*o) || !hasMembers(other)) {
		for _, m := range other {
			o.set(m.name, m.value)
		}
		return
	}
	all := slices.Collect(items(o.get("allOf")))
	o.set("allOf", array(append(all, other.json())))
}

func (r remover) members(v jsontext.Value) jsontext.Value {
	if v.Kind() != '{' {
		return v
	}
	o := parseObject(v)
	o.remove(r.names...)
	return o.json()
}

// nameList edits a list of property names, and returns nil if that empties it.
func (r remover) nameList(v jsontext.Value) jsontext.Value {
	names := texts(v)
	if !slices.ContainsFunc(names, r.isRemoved) {
		return v
	}
	names = slices.DeleteFunc(names, r.isRemoved)
	if len(names) == 0 {
		return nil
	}
	return stringArray(names)
}

func (r remover) propertyNames(v jsontext.Value) jsontext.Value {
	o := parseObject(v)
	if o.get("enum") == nil {
		return v
	}
	allowed := r.nameList(o.get("enum"))
	if allowed == nil {
		return jsontext.Value("false")
	}
	o.set("enum", allowed)
	return o.json()
}

// dependencies edits a keyword that maps names to lists of names or to schemas.
func (r remover) dependencies(v jsontext.Value) jsontext.Value {
	var kept object
	for _, m := range parseObject(r.members(v)) {
		if m.value.Kind() == '[' {
			m.value = r.nameList(m.value)
		} else {
			m.value = r.schema(m.value)
		}
		if m.value != nil {
			kept = append(kept, m)
		}
	}
	if kept == nil {
		return nil
	}
	return kept.json()
}

// keepReferences gives each reference whose target was edited or removed a copy
// of the original in $defs.
func (r remover) keepReferences(edited jsontext.Value) jsontext.Value {
	var copies object
	moved := map[jsontext.Pointer]string{}
	repoint := func(_ jsontext.Pointer, o *object) bool {
		if o.get("$ref").Kind() != '"' {
			return true
		}
		at := pointerOf(unquote(o.get("$ref")))
		original := valueAt(r.source, at)
		if definitionOf(at) != "" || at != "" && !bytes.Contains(original, []byte(`"$ref"`)) && bytes.Equal(valueAt(edited, at), original) {
			return true
		}
		if moved[at] == "" {
			moved[at] = r.unusedName(copies)
			if keywords := parseObject(original); keywords != nil {
				keywords.remove("$schema", "$defs", "definitions")
				original = keywords.json()
			}
			copies = append(copies, member{moved[at], original})
		}
		o.set("$ref", quote("#/$defs/"+moved[at]))
		return true
	}
	top := parseObject(visit(edited, "", repoint))
	definitions := parseObject(top.get("$defs"))
	for i := 0; i < len(copies); i++ { // visiting a copy may add another
		definitions.set(copies[i].name, visit(copies[i].value, "", repoint))
	}
	if definitions != nil {
		top.set("$defs", definitions.json())
	}
	return top.json()
}

func (r remover) unusedName(copies object) string {
	taken := append(parseObject(valueAt(r.source, "/$defs")), copies...)
	for i := 1; ; i++ {
		if name := "shared" + strconv.Itoa(i); taken.get(name) == nil {
			return name
		}
	}
}

// definitionOf returns the entry of $defs or definitions that holds p, or "".
func definitionOf(p jsontext.Pointer) jsontext.Pointer {
	tokens := slices.Collect(p.Tokens())
	if len(tokens) < 2 || tokens[0] != "$defs" && tokens[0] != "definitions" {
		return ""
	}
	return jsontext.Pointer("").AppendToken(tokens[0]).AppendToken(tokens[1])
}

func withoutUnusedDefinitions(raw jsontext.Value) jsontext.Value {
	// Both sides are definitions, and "" stands for the rest of the schema.
	uses := map[jsontext.Pointer][]jsontext.Pointer{}
	visit(raw, "", func(at jsontext.Pointer, o *object) bool {
		from := definitionOf(at)
		uses[from] = append(uses[from], definitionOf(pointerOf(unquote(o.get("$ref")))))
		return true
	})
	used := map[jsontext.Pointer]bool{}
	for queue := []jsontext.Pointer{""}; len(queue) > 0; queue = queue[1:] {
		if !used[queue[0]] {
			used[queue[0]] = true
			queue = append(queue, uses[queue[0]]...)
		}
	}
	top := parseObject(raw)
	for _, keyword := range []string{"$defs", "definitions"} {
		kept := slices.DeleteFunc(parseObject(top.get(keyword)), func(m member) bool {
			return !used[jsontext.Pointer("/"+keyword).AppendToken(m.name)]
		})
		if len(kept) == 0 {
			top.remove(keyword)
		} else {
			top.set(keyword, kept.json())
		}
	}
	return top.json()
}
