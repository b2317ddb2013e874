package gen

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"strings"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"
)

// A described is a struct type with the comments on its fields.
type described struct {
	typ    types.Type
	fields [][2]string // name and comment
}

// A describer finds the commented structs that the items' types lead to.
type describer struct {
	pkg      *packages.Package
	comments map[token.Pos]string // by the place of a field's name
	seen     typeutil.Map
	found    []described
}

func describe(pkg *packages.Package, items []item) []described {
	d := &describer{pkg: pkg, comments: map[token.Pos]string{}}
	for p := range packages.Postorder([]*packages.Package{pkg}) {
		if p.Module != nil && p.Module.Main { // the comments of other modules were not written for a model
			for _, file := range p.Syntax {
				ast.Inspect(file, d.note)
			}
		}
	}
	for _, it := range items {
		if d.walk(it.in); it.kind == "tool" {
			d.walk(it.out)
		}
	}
	return d.found
}

func (d *describer) note(node ast.Node) bool {
	if field, ok := node.(*ast.Field); ok {
		for _, name := range field.Names {
			d.comments[name.Pos()] = strings.TrimSpace(cmp.Or(field.Doc.Text(), field.Comment.Text()))
		}
	}
	return true
}

func (d *describer) walk(t types.Type) {
	if t == nil || d.seen.Set(t, true) != nil {
		return
	}
	switch under := t.Underlying().(type) {
	case interface{ Elem() types.Type }:
		d.walk(under.Elem())
	case *types.Struct:
		own := described{typ: t}
		var inner []types.Type
		for i := range under.NumFields() {
			field, tag := under.Field(i), reflect.StructTag(under.Tag(i))
			if !field.Exported() && !field.Embedded() || tag.Get("json") == "-" {
				continue
			}
			if comment := d.comments[field.Pos()]; comment != "" && tag.Get("doc") == "" {
				own.fields = append(own.fields, [2]string{field.Name(), comment})
			}
			inner = append(inner, field.Type())
		}
		if len(own.fields) > 0 && d.canName(t) {
			d.found = append(d.found, own)
		}
		for _, t := range inner {
			d.walk(t)
		}
	}
}

// canName reports whether code in the package can spell t.
func (d *describer) canName(t types.Type) bool {
	switch t := t.(type) {
	case interface {
		Obj() *types.TypeName
		TypeArgs() *types.TypeList
	}:
		for argument := range t.TypeArgs().Types() {
			if !d.canName(argument) {
				return false
			}
		}
		home := t.Obj().Pkg()
		return home == nil || home == d.pkg.Types || t.Obj().Exported() && canImport(d.pkg.PkgPath, home.Path())
	case *types.Map:
		return d.canName(t.Key()) && d.canName(t.Elem())
	case interface{ Elem() types.Type }:
		return d.canName(t.Elem())
	case *types.Struct:
		for field := range t.Fields() {
			if !d.canName(field.Type()) {
				return false
			}
		}
	}
	return true
}

func canImport(from, path string) bool {
	i := strings.LastIndex(path+"/", "/internal/")
	return i < 0 || strings.HasPrefix(from+"/", path[:i+1])
}
