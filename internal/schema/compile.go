package schema

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpipe/mcpipe/internal/lru"
)

var dialects = []string{"draft/2020-12", "draft/2019-09", "draft-07", "draft-06", "draft-04"}

// Compile prepares a hand-written schema. Without $schema it is read as JSON
// Schema 2020-12. References must stay inside it.
func Compile(raw []byte) (*Schema, error) { return compileOnce(raw, false) }

// compileNow is [Compile] for a caller that reads the rules of the schema.
func compileNow(raw []byte) (*Schema, error) {
	s, err := Compile(raw)
	if err != nil {
		return nil, err
	}
	return s.compiled(), nil
}

func compileOnce(source []byte, imported bool) (*Schema, error) {
	key := compiledKey{sha256.Sum256(source), imported}
	s, ok := compiled.Get(key)
	if ok {
		return s, nil
	}
	raw, err := compact(source, maxDepth)
	if err == nil && !imported { // an imported schema is not prepared until it is needed
		s = deferIfRoutine(raw)
	}
	if err == nil && s == nil {
		s, err = compile(raw, imported)
	}
	if err != nil {
		return nil, fmt.Errorf("invalid schema: %w", err)
	}
	compiled.Put(key, s, compiledBase+compiledPerByte*len(s.raw), time.Time{})
	return s, nil
}

// A compiled schema holds about this much memory.
const (
	compiledBase    = 4 << 10
	compiledPerByte = 64
)

type compiledKey struct {
	digest   [sha256.Size]byte
	imported bool
}

// compiled spares the work when a source builds its tools for each request.
var compiled = lru.New[compiledKey, *Schema](64 << 20)

// compile takes what [compact] has returned.
func compile(raw jsontext.Value, imported bool) (*Schema, error) {
	if _, v := decodeTree(raw); v != nil {
		return nil, v
	}
	if dialect := parseObject(raw).get("$schema"); dialect != nil && !slices.ContainsFunc(dialects, func(d string) bool {
		_, address, _ := strings.Cut(strings.TrimSuffix(unquote(dialect), "#"), "://")
		return address == "json-schema.org/"+d+"/schema"
	}) {
		return nil, fmt.Errorf("unsupported dialect %s; the supported ones are json-schema.org's %s", dialect, strings.Join(dialects, ", "))
	}
	if raw.Kind() != '{' {
		return nil, errors.New("the root must be a JSON object")
	}
	if imported {
		return compileImported(raw)
	}
	return compileRules(raw)
}

// compileRules takes a valid, compact object of a dialect that is supported.
func compileRules(raw jsontext.Value) (*Schema, error) {
	g, err := newGraph(raw)
	if err != nil {
		return nil, err
	}
	var s *Schema
	if slow := catchSlowMatch(func() { s, err = plan(slices.Clip(raw), g) }); slow != nil {
		return nil, errors.New("a default is too costly to match against its pattern")
	}
	return s, err
}

func plan(raw jsontext.Value, g *graph) (*Schema, error) {
	p := &planner{nodes: map[*jsonschema.Schema]*node{}}
	s, err := newSchema(raw, p.node(g.root))
	if err != nil {
		return nil, err
	}
	if err := settleDefaults(p.defaults); err != nil {
		return nil, err
	}
	for _, v := range withInPlace([]*vertex{g.vertices[g.root]}) {
		for name := range v.properties {
			s.names[name] = true
		}
		for _, name := range v.Required {
			s.names[name] = true
		}
	}
	s.graph = func() (*graph, error) { return g, nil }
	s.engine, s.usesEngine = newEngine(raw, g, p), true
	return s, nil
}

// A planner makes nodes of what a hand-written schema plainly says. They
// normalise a document and find common faults early and in the words used for
// derived schemas. Whatever they refuse, the schema refuses; the engine then
// has the last word on the rest.
type planner struct {
	nodes    map[*jsonschema.Schema]*node
	defaults []pendingDefault
}

func (p *planner) node(s *jsonschema.Schema) *node {
	if s == nil {
		return anything
	}
	if n := p.nodes[s]; n != nil {
		return n
	}
	n := new(node)
	p.nodes[s] = n
	if same, nullable := standIn(s); same != nil {
		n.nullable = nullable
		n.ref = p.node(same)
		return n
	}
	n.kinds = typesOf(s)
	scalarRules(n, s)
	n.count = spanOf(s.MinItems, s.MaxItems)
	prefix, items := itemsOf(s)
	for _, item := range prefix {
		n.prefix = append(n.prefix, p.node(item))
	}
	n.items = p.node(items)
	p.members(n, s)
	return n
}

// standIn returns the one schema that s merely passes its value on to, and
// whether s takes null besides.
func standIn(s *jsonschema.Schema) (same *jsonschema.Schema, nullable bool) {
	options := s.AnyOf
	if options == nil {
		options = s.OneOf
	}
	switch {
	case s.Properties != nil:
	case s.Ref != nil && (s.Types == nil || s.Ref.Types != nil && *s.Types == *s.Ref.Types):
		return s.Ref, false
	case s.Types != nil:
	case len(s.AllOf) == 1:
		return s.AllOf[0], false
	case len(options) == 2 && typesOf(options[1]) == kindNull:
		return options[0], true
	case len(options) == 2 && typesOf(options[0]) == kindNull:
		return options[1], true
	}
	return nil, false
}

func typesOf(s *jsonschema.Schema) kinds {
	if s.Types == nil {
		return 0
	}
	return kindsNamed(s.Types.ToStrings())
}

func spanOf(low, high *int) (s span) {
	if low != nil {
		s.min = *low
	}
	if high != nil {
		s.max, s.capped = *high, true
	}
	return s
}

func scalarRules(n *node, s *jsonschema.Schema) {
	if s.Enum != nil {
		enumRules(n, slices.Collect(items(encoded(s.Enum.Values))))
	}
	for i, limit := range []*big.Rat{s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum} {
		if limit != nil {
			n.bounds = append(n.bounds, bound{numberOf(limit), i%2 == 1, i >= 2})
		}
	}
	n.length, n.format = spanOf(s.MinLength, s.MaxLength), s.Format
	if linear, ok := s.Pattern.(*regexp.Regexp); ok {
		n.setPattern(linear, linear.String())
	}
	n.textual = n.enumSet != nil || n.length != span{} || n.pattern != nil || n.format != nil
}

// enumRules enforces an enum of strings. Any other only words faults here, and
// is left to the engine.
func enumRules(n *node, values []jsontext.Value) {
	texts := slices.DeleteFunc(slices.Clone(values), func(v jsontext.Value) bool { return v.Kind() != '"' })
	if n.kinds == 0 && len(texts) == len(values) {
		n.kinds = kindString
	}
	if n.kinds == kindString {
		n.setEnum(texts)
	}
	n.enum = append([]jsontext.Value{}, values...)
}

func numberOf(r *big.Rat) *number {
	digits, _ := r.FloatPrec()
	f, _ := r.Float64()
	return &number{r.FloatString(digits), f, r}
}

// conjuncts adds to all s, and each subschema that always applies along with it.
func conjuncts(all []*jsonschema.Schema, s *jsonschema.Schema) []*jsonschema.Schema {
	if s == nil || slices.Contains(all, s) {
		return all
	}
	all = conjuncts(append(all, s), s.Ref)
	for _, branch := range s.AllOf {
		all = conjuncts(all, branch)
	}
	return all
}

// field takes every subschema that the property must satisfy.
func (p *planner) field(name string, subs []*jsonschema.Schema, required bool) *field {
	f := &field{name: name, node: p.node(subs[0]), required: required}
	if required {
		return f
	}
	refuses := func(value any) bool {
		return slices.ContainsFunc(subs, func(sub *jsonschema.Schema) bool { return sub.Validate(value) != nil })
	}
	f.dropNull, f.dropBlank = refuses(nil), refuses("")
	// JSON Schema allows a default that the schema refuses, and generators often
	// write null. Neither is filled in.
	if value := defaultOf(subs); value != nil && !refuses(value) {
		f.fill = encoded(value)
		p.defaults = append(p.defaults, pendingDefault{field: f})
	}
	return f
}

func (p *planner) members(n *node, s *jsonschema.Schema) {
	declared, required := map[string][]*jsonschema.Schema{}, map[string]bool{}
	for _, part := range conjuncts(nil, s) {
		for name, sub := range part.Properties {
			if s.Properties[name] != nil || s.AdditionalProperties == nil || s.AdditionalProperties == true {
				declared[name] = append(declared[name], sub)
			}
		}
		for _, name := range part.Required {
			required[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		n.addField(p.field(name, declared[name], required[name]))
	}
	if s.PatternProperties != nil {
		n.others = anything
	} else if s.AdditionalProperties != false {
		others, _ := s.AdditionalProperties.(*jsonschema.Schema)
		n.others = p.node(others)
	}
}

// defaultOf returns the first default that applies, or nil.
func defaultOf(subs []*jsonschema.Schema) any {
	for _, sub := range subs {
		for _, part := range conjuncts(nil, sub) {
			if part.Default != nil {
				return *part.Default
			}
		}
	}
	return nil
}
