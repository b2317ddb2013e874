package schema

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// publish writes derived nodes as JSON Schema. The root is never a reference,
// since MCP wants to see its type.
func publish(root *node, defs []*node) jsontext.Value {
	o := root.keywords()
	var named object
	for _, def := range defs {
		named.set(def.name, def.keywords().json())
	}
	if named != nil {
		o.set("$defs", named.json())
	}
	return o.json()
}

// element returns the schema of n as an item or a map's value.
func (n *node) element() jsontext.Value {
	v := n.keywords().json()
	if n.nullable && !n.opaque {
		return object{{"anyOf", array([]jsontext.Value{v, jsontext.Value(`{"type":"null"}`)})}}.json()
	}
	return v
}

func (n *node) keywords() (o object) {
	if n.ref != nil {
		return object{{"$ref", quote("#/$defs/" + n.ref.name)}}
	}
	if n.kinds == 0 {
		return nil
	}
	o.set("type", quote(n.kinds.String()))
	if n.enum != nil {
		o.set("enum", array(n.enum))
	}
	switch n.kinds {
	case kindString:
		n.stringKeywords(&o)
	case kindInteger, kindNumber:
		n.numberKeywords(&o)
	case kindArray:
		o.set("items", n.items.element())
		n.count.keywords(&o, "minItems", "maxItems")
		if n.unique {
			o.set("uniqueItems", jsontext.Value("true"))
		}
	case kindObject:
		n.objectKeywords(&o)
	default:
	}
	return o
}

func (s span) keywords(o *object, low, high string) {
	if s.min > 0 {
		o.set(low, integer(s.min))
	}
	if s.capped {
		o.set(high, integer(s.max))
	}
}

func (n *node) stringKeywords(o *object) {
	n.length.keywords(o, "minLength", "maxLength")
	if n.pattern != nil {
		o.set("pattern", quote(n.pattern.String()))
	}
	if n.encoding == encodingBase64 {
		o.set("contentEncoding", quote("base64"))
	}
	if n.format != nil {
		o.set("format", quote(n.format.Name))
	} else if n.encoding == encodingTime {
		o.set("format", quote("date-time"))
	}
	if n.quoted == nil {
		return
	}
	if inner := n.quoted.keywords(); len(inner) > 1 {
		o.set("contentMediaType", quote("application/json"))
		o.set("contentSchema", inner.json())
	}
}

func (n *node) numberKeywords(o *object) {
	// The range of 64 bits is left out: it is noise to a model, and JavaScript
	// would round it.
	if n.kinds == kindInteger && n.enum == nil {
		low, high := n.limits()
		if (n.bits < 64 || n.unsigned) && !slices.ContainsFunc(n.bounds, func(b bound) bool { return !b.upper }) {
			o.set("minimum", jsontext.Value(low))
		}
		if n.bits < 64 && !slices.ContainsFunc(n.bounds, func(b bound) bool { return b.upper }) {
			o.set("maximum", jsontext.Value(high))
		}
	}
	for _, b := range n.bounds {
		keyword, _ := b.keyword()
		o.set(keyword, jsontext.Value(b.text))
	}
	if n.multipleOf != nil {
		o.set("multipleOf", jsontext.Value(n.multipleOf.text))
	}
}

func (n *node) objectKeywords(o *object) {
	var properties object
	var required []jsontext.Value
	for _, f := range n.fields {
		p := append(f.node.keywords(), f.notes...)
		if f.fill != nil {
			p.set("default", f.fill)
		}
		properties = append(properties, member{f.name, p.json()})
		if f.required {
			required = append(required, quote(f.name))
		}
	}
	if properties != nil || n.others == nil || n.others == anything {
		o.set("properties", properties.json())
	}
	if required != nil {
		o.set("required", array(required))
	}
	if n.keys != nil && n.keys.integer != nil {
		o.set("propertyNames", object{{"pattern", quote(n.keys.integer.spelling().String())}}.json())
	}
	if n.others == nil {
		o.set("additionalProperties", jsontext.Value("false"))
	} else if n.others != anything {
		o.set("additionalProperties", n.others.element())
	}
}
