package schema

import (
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A wireField is a struct field as encoding/json sees it.
type wireField struct {
	reflect.StructField
	owner      reflect.Type
	name       string
	options    []string
	depth      int
	named      bool // by its tag
	viaPointer bool // promoted through an embedded pointer, which may be nil
	unsettable bool
	rest       bool // a map or raw value tagged ",embed", which takes all other members
}

func (w wireField) label() string {
	if w.owner.Name() == "" {
		return w.Name
	}
	return w.owner.Name() + "." + w.Name
}

// has reports whether the json tag has the option, or one that starts with it
// if it ends in a colon.
func (w wireField) has(option string) bool {
	return slices.ContainsFunc(w.options, func(o string) bool {
		return o == option || strings.HasSuffix(option, ":") && strings.HasPrefix(o, option)
	})
}

// quotable reports whether the option ",string" is there and has an effect.
func (w wireField) quotable() bool {
	t := w.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return w.has("string") && scalar(t) != nil
}

// wireFields returns t's fields in order, with those of embedded structs
// promoted. Of fields that share a name the shallowest wins, then the tagged
// one; a tie removes them all.
func wireFields(t reflect.Type) []wireField {
	all := collectFields(t, wireField{}, nil)
	rivals := map[string][]int{}
	for i, w := range all {
		rivals[w.name] = append(rivals[w.name], i)
	}
	var kept []wireField
	for i, w := range all {
		if !slices.ContainsFunc(rivals[w.name], func(j int) bool {
			return j != i && (all[j].depth < w.depth || all[j].depth == w.depth && (all[j].named || !w.named))
		}) {
			kept = append(kept, w)
		}
	}
	return kept
}

func collectFields(t reflect.Type, via wireField, inside []reflect.Type) (all []wireField) {
	if slices.Contains(inside, t) {
		return nil
	}
	for sf := range t.Fields() {
		tag, target := sf.Tag.Get("json"), indirect(sf.Type)
		isStruct, pointer := target.Kind() == reflect.Struct, sf.Type.Kind() == reflect.Pointer
		if tag == "-" || !sf.IsExported() && (!sf.Anonymous || !isStruct) {
			continue
		}
		parts := strings.Split(tag, ",")
		w := wireField{
			StructField: sf, owner: t, name: parts[0], options: parts[1:], named: parts[0] != "",
			depth: len(inside), viaPointer: via.viaPointer, unsettable: via.unsettable || pointer && !sf.IsExported(),
		}
		switch {
		case w.named:
		case isStruct && (sf.Anonymous || w.has("embed")):
			w.viaPointer = w.viaPointer || pointer
			all = append(all, collectFields(target, w, append(inside, t))...)
			continue
		case w.has("embed") && (target == reflect.TypeFor[jsontext.Value]() ||
			target.Kind() == reflect.Map && target.Key().Kind() == reflect.String):
			w.rest = true
		default:
			w.name = sf.Name
		}
		all = append(all, w)
	}
	return all
}
