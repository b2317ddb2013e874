package schema

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// constrain applies the constraint tags to n, the node of type t.
func (d *deriver) constrain(n *node, t reflect.Type, tags tagList) error {
	for _, rule := range tags {
		if !rule.isConstraint() {
			continue
		}
		d.needsCheck = true
		target, typ := n, t
		for (rule.name == "enum" || rule.name == "format") && target.kinds == kindArray && !target.guessed {
			target, typ = target.items, d.valueType(typ.Elem())
		}
		if typ == durationType && target.encoding != encodingDuration {
			rule.text = inNanoseconds(rule.text)
		}
		if typ.Kind() != reflect.Interface {
			target = target.prepareFor(rule)
		}
		fixedLength := t.Kind() == reflect.Array && (rule.name == "minItems" || rule.name == "maxItems")
		if !target.takes(rule) || fixedLength {
			return fmt.Errorf("tag %s does not apply to %v", rule.name, t)
		}
		if err := target.setRule(rule); err != nil {
			return fmt.Errorf("tag %s: %w", rule.name, err)
		}
	}
	return n.satisfiable()
}

// prepareFor makes a type with its own JSON methods what its tags take it for,
// and returns the node that the rule goes on.
func (n *node) prepareFor(rule tag) *node {
	applies := tagKinds[rule.name]
	if n.encoding == encodingDecimal && applies&kindString == 0 {
		n.opaque, n.textual = false, true
		if n.quoted == nil {
			n.quoted = &node{kinds: kindNumber}
		}
		return n.quoted
	}
	if (n.guessed || n.opaque) && n.kinds&applies == 0 && applies != kindArray {
		n.kinds = kindString
		if first, _, _ := strings.Cut(rule.text, ","); applies&kindNumber != 0 && numberPattern.MatchString(first) {
			n.kinds = kindNumber
		}
	}
	n.opaque, n.lenient = n.opaque && n.kinds == 0, false
	return n
}

// valueKinds is n.kinds, also where n has a hand-written schema.
func (n *node) valueKinds() kinds {
	if n.written != nil {
		return n.written.root.target().kinds
	}
	return n.kinds
}

func isBound(name string) bool { return strings.HasSuffix(name, "imum") }

func (n *node) takes(rule tag) bool {
	if n.encoding == encodingDuration {
		return rule.name == "enum" || isBound(rule.name)
	}
	return n.valueKinds()&tagKinds[rule.name] != 0
}

func (n *node) setRule(rule tag) (err error) {
	if n.written != nil {
		return n.addToWritten(rule)
	}
	n.textual = n.textual || n.kinds == kindString
	switch rule.name {
	case "enum":
		return n.setEnumTag(rule)
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		return n.addBound(rule)
	case "multipleOf":
		n.multipleOf, err = parseNumber(rule.text)
		if err == nil && n.multipleOf.float <= 0 {
			return errors.New("must be more than 0")
		}
	case "minLength":
		n.length.min, err = parseCount(rule.text)
	case "maxLength":
		n.length.max, err = parseCount(rule.text)
		n.length.capped = true
	case "minItems":
		n.count.min, err = parseCount(rule.text)
	case "maxItems":
		n.count.max, err = parseCount(rule.text)
		n.count.capped = true
	case "uniqueItems":
		n.unique, err = parseFlag(rule.text)
	case "pattern":
		return n.setPatternTag(rule.text)
	case "format":
		return n.setFormat(rule.text)
	}
	return err
}

// addToWritten makes a tag one more keyword of a type's hand-written schema.
func (n *node) addToWritten(rule tag) (err error) {
	value := jsontext.Value(rule.text)
	switch rule.name {
	case "enum", "pattern", "format":
		plain := &node{kinds: n.valueKinds()}
		if err := plain.setRule(rule); err != nil {
			return err
		}
		value = publisher{output: true}.keywords(plain).get(rule.name)
	}
	n.published.require(object{{rule.name, value}})
	n.written, err = compileNow(n.published.json())
	return err
}

func (n *node) addBound(rule tag) (err error) {
	b := bound{upper: strings.HasSuffix(rule.name, "aximum"), exclusive: strings.HasPrefix(rule.name, "exclusive")}
	if n.encoding == encodingDuration {
		b.number, err = parseDurationBound(rule.text)
	} else {
		b.number, err = parseNumber(rule.text)
	}
	if err != nil {
		return err
	}
	if n.kinds == kindInteger && (!b.exact.IsInt() || !n.holds([]byte(b.exact.RatString()))) {
		return fmt.Errorf("%s is not an integer that the field can hold", rule.text)
	}
	n.bounds = append(n.bounds, b)
	return nil
}

func (n *node) setPatternTag(source string) error {
	re, err := regexp.Compile(source)
	if err != nil {
		return err
	}
	n.setPattern(re, ecmaScript(re))
	return nil
}

func (n *node) setFormat(name string) (err error) {
	switch {
	case n.encoding == encodingTime && name == "date":
		n.encoding = encodingDate
	case n.encoding == encodingTime && name != "date-time":
		return fmt.Errorf("a time.Time is a date or a date-time, never a %q", name)
	}
	n.format, err = formatNamed(name)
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

// setEnumTag can only narrow the values that the type itself names.
func (n *node) setEnumTag(rule tag) error {
	values, err := n.enumValues(rule)
	if err != nil {
		return err
	}
	unconstrained := &node{kinds: n.kinds, bits: n.bits, unsigned: n.unsigned, enum: n.enum, enumSet: n.enumSet, encoding: n.encoding, textual: true}
	for i, v := range values {
		checked, faults := check(unconstrained, v, mode{})
		if faults != nil {
			return faults
		}
		values[i] = checked
	}
	n.setEnum(values)
	if len(n.enumSet) != len(values) || rule.text == "" {
		return errors.New("list each value once, separated by commas")
	}
	return nil
}

func (n *node) enumValues(rule tag) (values []jsontext.Value, err error) {
	if rule.json != nil {
		if rule.json.Kind() != '[' {
			return nil, fmt.Errorf("expected a slice, got %s", rule.json)
		}
		return withoutRepeatedValues(slices.Collect(items(rule.json))), nil // those from a database may well repeat
	}
	for text := range strings.SplitSeq(rule.text, ",") {
		v, err := n.literal(tag{text: strings.TrimSpace(text)})
		if err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	return values, nil
}

// literal reads a value in a tag: a string as it is, anything else as JSON.
func (n *node) literal(value tag) (jsontext.Value, error) {
	if n.quoted != nil {
		v, err := n.quoted.literal(tag{text: value.text})
		return quote(string(v)), err
	}
	if value.json != nil {
		return value.json, nil
	}
	v, err := jsontext.AppendFormat(nil, value.text)
	if k := n.valueKinds() &^ kindNull; k == kindString || err != nil && k == 0 && n.ref == nil {
		return quote(value.text), nil
	}
	if err != nil {
		return nil, fmt.Errorf("%q is not valid JSON", value.text)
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
