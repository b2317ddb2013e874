package schema

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"github.com/mcpipe/mcpipe/internal/lru"
)

// A Field is a top-level property of a schema.
type Field struct {
	Name, Title, Description string
	// Type is the JSON Schema type besides null, or "" unless there is just one.
	Type     string
	Required bool
	// Enum holds the allowed values as text; for an array, those of its items.
	Enum []string
}

// A Header is a property that clients mirror into the header Mcp-Param-{Name}.
type Header struct {
	Name string
	// Path is the chain of property names that leads to the value.
	Path []string
}

// FindHeaders returns the headers of someone else's schema, which is valid JSON.
// Compiling it would refuse one that merely has an outside reference.
func FindHeaders(raw jsontext.Value) ([]Header, error) {
	if !bytes.Contains(raw, []byte("x-mcp-header")) {
		return nil, nil
	}
	s, err := newSchema(raw, nil)
	if err != nil {
		return nil, err
	}
	return s.headers, nil
}

// newSchema reads what derived and hand-written schemas alike say in their JSON.
func newSchema(raw jsontext.Value, root *node) (*Schema, error) {
	top := parseObject(raw)
	s := &Schema{raw: raw, root: root, isObject: unquote(top.get("type")) == "object", needsCheck: true}
	s.names, s.variants = map[string]bool{}, lru.New[string, *Schema](maxVariants)
	var err error
	visit(raw, "", func(at jsontext.Pointer, o *object) bool {
		s.secrets = s.secrets || o.get("writeOnly").Kind() == 't'
		s.uniqueItems = s.uniqueItems || o.get("uniqueItems").Kind() == 't'
		if o.get("x-mcp-header") != nil {
			err = cmp.Or(err, s.addHeader(at, *o))
		}
		return true
	})
	top = s.resolve(top)
	required := texts(top.get("required"))
	for _, m := range parseObject(top.get("properties")) {
		s.names[m.name] = true
		o := s.resolve(parseObject(m.value))
		enum := o.get("enum")
		if enum == nil {
			enum = s.resolve(parseObject(o.get("items"))).get("enum")
		}
		s.fields = append(s.fields, Field{
			Name: m.name, Title: unquote(o.get("title")), Description: unquote(o.get("description")),
			Type: soleType(o), Required: slices.Contains(required, m.name), Enum: texts(enum),
		})
	}
	return s, err
}

// resolve adds to o the keywords of what it refers to, or of its one
// alternative to null.
func (s *Schema) resolve(o object) object {
	for next, hops := o, 0; next != nil && hops < maxDepth; hops++ {
		var target jsontext.Value
		if ref, err := url.PathUnescape(unquote(next.get("$ref"))); err == nil && strings.HasPrefix(ref, "#/") {
			target = s.raw
			for name := range jsontext.Pointer(ref[1:]).Tokens() {
				target = parseObject(target).get(name)
			}
		}
		for _, option := range elements(next.get("anyOf")) {
			if unquote(parseObject(option).get("type")) == "null" {
				continue
			}
			if target != nil {
				return o
			}
			target = option
		}
		next = parseObject(target)
		o = append(o, next...) // get finds the outermost
	}
	return o
}

func soleType(o object) string {
	types := slices.DeleteFunc(texts(o.get("type")), func(t string) bool { return t == "null" })
	if len(types) == 1 {
		return types[0]
	}
	return unquote(o.get("type"))
}

func texts(list jsontext.Value) (all []string) {
	for _, v := range elements(list) {
		if v.Kind() == '"' {
			all = append(all, unquote(v))
		} else if v.Kind() != 'n' {
			all = append(all, string(v))
		}
	}
	return all
}

func (s *Schema) addHeader(at jsontext.Pointer, o object) error {
	h := Header{Name: unquote(o.get("x-mcp-header"))}
	steps := slices.Collect(at.Tokens())
	for ; len(steps) >= 2 && steps[0] == "properties"; steps = steps[2:] {
		h.Path = append(h.Path, steps[1])
	}
	err := checkHeader(h.Name, soleType(o))
	switch {
	case len(steps) > 0 || h.Path == nil:
		err = errors.New("only a property reached from the root through properties alone can be a header")
	case slices.ContainsFunc(s.headers, func(other Header) bool { return strings.EqualFold(other.Name, h.Name) }):
		err = fmt.Errorf("another property is already the header %q", h.Name)
	}
	if err != nil {
		return fmt.Errorf("x-mcp-header at %q: %w", at, err)
	}
	s.headers = append(s.headers, h)
	if soleType(o) == "integer" && s.root != nil {
		s.root.limitToSafeIntegers(h.Path)
	}
	return nil
}

func checkHeader(name, typ string) error {
	if !httpguts.ValidHeaderFieldName(name) {
		return fmt.Errorf("%q is not a valid header name", name)
	}
	if typ != "string" && typ != "integer" && typ != "boolean" {
		return errors.New("only a string, integer or boolean can be a header")
	}
	return nil
}

// limitToSafeIntegers holds the property at path to JavaScript's exact range,
// as MCP asks of an integer that is mirrored into a header.
func (n *node) limitToSafeIntegers(path []string) {
	for _, name := range path {
		f := n.target().byName[name]
		if f == nil {
			return
		}
		n = f.node
	}
	for _, text := range []string{"-9007199254740991", "9007199254740991"} {
		limit, _ := parseNumber(text)
		n.bounds = append(n.bounds, bound{number: limit, upper: text[0] != '-'})
	}
}

// Wrapped returns the schema of an object whose one required member, name,
// satisfies s.
func (s *Schema) Wrapped(name string) jsontext.Value {
	var hoisted object
	moved := "#" + fragment(jsontext.Pointer("/properties").AppendToken(name))
	inner := visit(s.raw, "", func(at jsontext.Pointer, o *object) bool {
		// References below an id are relative to it, and move with it.
		id := cmp.Or(unquote(o.get("$id")), unquote(o.get("id")))
		scoped := id != "" && id[0] != '#'
		for _, keyword := range []string{"$schema", "$defs", "definitions"} {
			if v := o.get(keyword); at == "" && v != nil && (!scoped || keyword == "$schema") {
				hoisted.set(keyword, nil)
			}
		}
		for _, keyword := range []string{"$ref", "$dynamicRef"} {
			ref := unquote(o.get(keyword))
			plain, _ := url.PathUnescape(ref)
			defined := strings.HasPrefix(plain, "#/$defs/") || strings.HasPrefix(plain, "#/definitions/")
			if !scoped && !defined && (ref == "#" || strings.HasPrefix(ref, "#/")) {
				o.set(keyword, quote(moved+ref[1:]))
			}
		}
		return !scoped
	})
	if hoisted != nil {
		o := parseObject(inner)
		for i, m := range hoisted {
			hoisted[i].value = o.get(m.name)
			o.remove(m.name)
		}
		inner = o.json()
	}
	return append(object{
		{"type", quote("object")},
		{"properties", object{{name, inner}}.json()},
		{"required", array([]jsontext.Value{quote(name)})},
	}, hoisted...).json()
}

// fragment escapes a pointer for use in a URL.
func fragment(p jsontext.Pointer) string { return (&url.URL{Fragment: string(p)}).EscapedFragment() }
