package schema

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// tagKinds lists our tags, each with the types that it constrains.
var tagKinds = map[string]kinds{
	"doc": 0, "title": 0, "default": 0, "secret": 0, "mcpHeader": 0,

	"enum":    kindString | kindInteger | kindNumber | kindBoolean,
	"minimum": kindInteger | kindNumber, "exclusiveMinimum": kindInteger | kindNumber,
	"maximum": kindInteger | kindNumber, "exclusiveMaximum": kindInteger | kindNumber,
	"multipleOf": kindInteger | kindNumber,
	"minLength":  kindString, "maxLength": kindString, "pattern": kindString, "format": kindString,
	"minItems": kindArray, "maxItems": kindArray, "uniqueItems": kindArray,
}

// shortTags are guesses at our tags that are too far off to look like typos.
var shortTags = map[string]string{
	"min": "minimum", "max": "maximum", "minlen": "minLength", "maxlen": "maxLength",
	"exclusivemin": "exclusiveMinimum", "exclusivemax": "exclusiveMaximum", "x-mcp-header": "mcpHeader",
}

// foreignTags are those of other MCP libraries, with what to write instead.
var foreignTags = map[string]string{
	"jsonschema":             `write doc:"..." for a description, and each constraint as its own tag, such as minimum:"1" or enum:"a,b"`,
	"jsonschema_description": `write doc:"..."`,
	"description":            `write doc:"..."`,
	"required":               "remove it: a field is required unless it is a pointer, or has omitempty, omitzero or a default",
}

var tagSyntax = regexp.MustCompile(`^\s*([^\s:"]+):("(?:[^"\\]|\\.)*")`)

// parseTags returns our tags, with their values as plain text.
func parseTags(tag reflect.StructTag) (tags object, err error) {
	foreign := ""
	for rest := string(tag); strings.TrimSpace(rest) != ""; {
		m := tagSyntax.FindStringSubmatch(rest)
		if m == nil {
			return nil, fmt.Errorf(`malformed tag %#q: write key:"value", with spaces between tags`, strings.TrimSpace(rest))
		}
		rest = rest[len(m[0]):]
		key := m[1]
		if _, ours := tagKinds[key]; !ours {
			if meant := meantTag(key); meant != "" {
				return nil, fmt.Errorf("unknown tag %s; did you mean %s?", key, meant)
			}
			if foreignTags[key] != "" {
				foreign = cmp.Or(foreign, key)
			}
			continue
		}
		value, err := strconv.Unquote(m[2])
		if err != nil {
			return nil, fmt.Errorf("tag %s is not a valid Go string; double each backslash", key)
		}
		if tags.get(key) != nil {
			return nil, fmt.Errorf("tag %s appears twice", key)
		}
		tags.set(key, append(jsontext.Value{}, value...))
	}
	if foreign != "" && len(tags) == 0 { // beside one of ours, the struct is shared on purpose
		return nil, fmt.Errorf("tag %s is another library's and has no effect; %s", foreign, foreignTags[foreign])
	}
	return tags, nil
}

// meantTag returns the tag of ours that key misspells, or "" when key is
// likely another library's.
func meantTag(key string) string {
	if meant := shortTags[strings.ToLower(key)]; meant != "" {
		return meant
	}
	edits := 0
	if len(key) >= 8 {
		edits = 2
	} else if len(key) >= 4 {
		edits = 1
	}
	return nearest(key, maps.Keys(tagKinds), edits)
}

// constrain applies the constraint tags to n, the node of type t.
func (d *deriver) constrain(n *node, t reflect.Type, tags object) error {
	for _, tag := range tags {
		applies, value := tagKinds[tag.name], string(tag.value)
		if applies == 0 {
			continue
		}
		d.needsCheck = true
		target, typ := n, t
		for tag.name == "enum" && target.kinds == kindArray {
			target, typ = target.items, indirect(typ.Elem())
		}
		if target.opaque && typ.Kind() != reflect.Interface && applies != kindArray {
			// A type with its own JSON methods is what its tags take it for.
			target.opaque, target.kinds = false, kindString
			if first, _, _ := strings.Cut(value, ","); applies&kindNumber != 0 && numberPattern.MatchString(first) {
				target.kinds = kindNumber
			}
		}
		if target.kinds&applies == 0 || t.Kind() == reflect.Array && (tag.name == "minItems" || tag.name == "maxItems") {
			return fmt.Errorf("tag %s does not apply to %v", tag.name, t)
		}
		if err := target.setRule(tag.name, value); err != nil {
			return fmt.Errorf("tag %s: %w", tag.name, err)
		}
		target.textual = target.textual || target.kinds == kindString
	}
	return n.satisfiable()
}

func (n *node) setRule(name, value string) (err error) {
	switch name {
	case "enum":
		return n.setEnumTag(value)
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		b := bound{upper: strings.HasSuffix(name, "aximum"), exclusive: strings.HasPrefix(name, "exclusive")}
		if b.number, err = parseNumber(value); err != nil {
			return err
		}
		if n.kinds == kindInteger && (!b.exact.IsInt() || !n.holds([]byte(b.exact.RatString()))) {
			return fmt.Errorf("%s is not an integer that the field can hold", value)
		}
		n.bounds = append(n.bounds, b)
	case "multipleOf":
		if n.multipleOf, err = parseNumber(value); err == nil && n.multipleOf.float <= 0 {
			return errors.New("must be more than 0")
		}
	case "minLength":
		n.length.min, err = parseCount(value)
	case "maxLength":
		n.length.max, err = parseCount(value)
		n.length.capped = true
	case "minItems":
		n.count.min, err = parseCount(value)
	case "maxItems":
		n.count.max, err = parseCount(value)
		n.count.capped = true
	case "uniqueItems":
		n.unique, err = parseFlag(value)
	case "pattern":
		n.pattern, err = regexp.Compile(value)
	case "format":
		n.format, err = formatNamed(value)
	}
	return err
}

func parseCount(value string) (int, error) {
	count, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not a count", value)
	}
	return int(count), nil
}

func parseFlag(value string) (bool, error) {
	if value != "true" && value != "false" {
		return false, fmt.Errorf("%q is neither true nor false", value)
	}
	return value == "true", nil
}

func (n *node) setEnumTag(list string) error {
	var values []jsontext.Value
	for text := range strings.SplitSeq(list, ",") {
		v, err := n.literal(strings.TrimSpace(text))
		if err != nil {
			return err
		}
		if v, faults := check(&node{kinds: n.kinds, bits: n.bits, unsigned: n.unsigned}, v, mode{}); faults == nil {
			values = append(values, v)
		} else {
			return faults
		}
	}
	if n.setEnum(values); list == "" || len(n.enumSet) != len(values) {
		return errors.New("list each value once, separated by commas")
	}
	return nil
}

func (n *node) setEnum(values []jsontext.Value) {
	n.enum, n.enumSet = values, map[string]bool{}
	for _, v := range values {
		switch v.Kind() {
		case '"':
			n.enumSet[unquote(v)] = true
		case '0':
			n.enumSet[numberKey(v)] = true
		default:
			n.enumSet[string(v)] = true
		}
	}
}

// literal reads a value in a tag: a string as it is, anything else as JSON.
func (n *node) literal(text string) (jsontext.Value, error) {
	if n.quoted != nil {
		v, err := n.quoted.literal(text)
		return quote(string(v)), err
	}
	v, err := jsontext.AppendFormat(nil, text)
	if n.kinds == kindString || err != nil && n.kinds == 0 && n.ref == nil {
		return quote(text), nil
	}
	if err != nil {
		return nil, fmt.Errorf("%q is not valid JSON", text)
	}
	return v, nil
}

// satisfiable catches limits that are the wrong way round.
func (n *node) satisfiable() error {
	for _, s := range []span{n.length, n.count} {
		if s.capped && s.min > s.max {
			return fmt.Errorf("no length is at least %d and at most %d", s.min, s.max)
		}
	}
	for _, low := range n.bounds {
		for _, high := range n.bounds {
			order := low.exact.Cmp(high.exact)
			if !low.upper && high.upper && (order > 0 || order == 0 && (low.exclusive || high.exclusive)) {
				return fmt.Errorf("no number is between the lower bound %s and the upper bound %s", low.text, high.text)
			}
		}
	}
	return nil
}

// annotate applies the tags that are not constraints.
func (d *deriver) annotate(f *field, w wireField, tags object) error {
	if title := tags.get("title"); len(title) > 0 {
		f.notes.set("title", quote(string(title)))
	}
	registered, _ := descriptions.Load(w.owner)
	docs, _ := registered.(map[string]string)
	doc := cmp.Or(string(tags.get("doc")), docs[w.Name])
	if indirect(w.Type) == durationType && !strings.Contains(strings.ToLower(doc), "nanosecond") {
		doc = strings.TrimSpace(doc + " (in nanoseconds)")
	}
	if doc != "" {
		f.notes.set("description", quote(doc))
	}
	if value := tags.get("secret"); value != nil {
		secret, err := parseFlag(string(value))
		if err != nil {
			return fmt.Errorf("tag secret: %w", err)
		}
		if secret {
			f.notes.set("writeOnly", jsontext.Value("true"))
		}
	}
	if d.output {
		return nil
	}
	if name := tags.get("mcpHeader"); name != nil {
		if err := checkHeader(string(name), f.node.kinds.String()); err != nil {
			return fmt.Errorf("tag mcpHeader: %w", err)
		}
		f.notes.set("x-mcp-header", quote(string(name)))
	}
	if value := tags.get("default"); value != nil {
		fill, err := f.node.literal(string(value))
		if err != nil || string(fill) == "null" {
			return fmt.Errorf("tag default: expected %s, got %q", f.node.expected(), string(value))
		}
		f.fill, f.required = slices.Clip(fill), false
		d.defaults = append(d.defaults, pendingDefault{f, &w})
	}
	return nil
}
