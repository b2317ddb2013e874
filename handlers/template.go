package handlers

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/internal/uritemplate"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Template is a family of resources. The variables of its URI, such as
// "config://{section}/{key}{?format}", bind to the fields of the struct Vars by
// their JSON names. Out is as for [Resource].
//
// A variable matches one segment, except {+name} and the last one of a file:
// URI. A value with a ".." segment never reaches Func. Of two templates that
// match a URI the more specific wins, and adding them fails if neither is.
type Template[Vars, Out any] struct {
	URI         string
	Name        string // the URI by default
	Title       string
	Description string
	MIMEType    string // follows from Out by default
	Annotations *protocol.Annotations
	Icons       []protocol.Icon
	Meta        protocol.Meta      // sent as _meta, in the list of templates and with the contents
	Cache       protocol.CacheHint // never public behind a filter

	Tags     []string
	Metadata map[string]string
	Use      []pipeline.Middleware // also wraps resources/subscribe, completion/complete and each resource of List

	// Complete suggests values, by variable. An enum needs no Completer.
	Complete map[string]Completer

	// List, if set, puts the template's resources in resources/list. It returns the
	// next of them, in an order that stays the same, and none at the end. Filters and
	// guards judge each as they do a read, but it is quicker to leave out what the
	// caller may not see.
	List func(ctx context.Context, page Page[Vars]) ([]Listed[Vars], error)

	Func Func[Vars, Out]
}

func (t Template[Vars, Out]) ownName() string { return t.URI }

func (t Template[Vars, Out]) build(s scope) ([]*entry, error) {
	return s.buildOne(pipeline.KindTemplate, t.URI, t.entry)
}

func (t Template[Vars, Out]) entry(s scope) (*entry, error) {
	if t.Func == nil {
		return nil, errNoFunc
	}
	template, err := uritemplate.Parse(t.URI)
	if err != nil {
		return nil, err
	}
	in, err := newInput[Vars](nil, true)
	if err == nil {
		err = checkBinding(template, in.schema.Fields())
	}
	if err != nil {
		return nil, err
	}
	read, err := newReader[Out](s, t.MIMEType, t.Meta, t.Cache)
	if err != nil {
		return nil, err
	}
	get := t.Func
	e := s.newEntry(pipeline.KindTemplate, t.URI, common{t.Tags, t.Metadata, t.Use},
		func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			vars, err := decode[Vars](req)
			if err != nil {
				return nil, err
			}
			value, err := get(ctx, vars)
			return read.result(req, value, err)
		})
	e.template = template
	if err := e.takeArguments(in, t.Complete); err != nil {
		return nil, err
	}
	if t.List != nil {
		for _, f := range e.fields {
			if !slices.Contains(template.Names(), f.Name) {
				return nil, fmt.Errorf("the field %q is no variable, so List would not get it back in Page.After", f.Name)
			}
		}
		e.rows = &templateRows[Vars]{entry: e, list: t.List, mimeType: read.mimeType, limit: s.options.PageSize + 1}
	}
	return e, list(e, protocol.Template{
		URITemplate: t.URI, Name: s.prefix + cmp.Or(t.Name, t.URI), Title: t.Title, Description: t.Description,
		MIMEType: read.mimeType, Annotations: t.Annotations, Icons: t.Icons, Meta: t.Meta,
	})
}

// checkBinding reports a variable or a field that lacks its counterpart.
func checkBinding(template *uritemplate.Template, fields []schema.Field) error {
	names := template.Names()
	for _, name := range names {
		i := slices.IndexFunc(fields, func(f schema.Field) bool { return f.Name == name })
		switch {
		case i < 0:
			return fmt.Errorf("the variable %q needs a field tagged `json:%q`", name, name)
		case fields[i].Required && template.Optional(name):
			return fmt.Errorf("the variable %q can be left out, so its field must be optional", name)
		case template.Exploded(name) && fields[i].Type != "array":
			return fmt.Errorf("the variable %q is a list, so its field must be a slice", name)
		case !template.Exploded(name) && (fields[i].Type == "array" || fields[i].Type == "object"):
			return fmt.Errorf("the variable %q is one value, so its field cannot be a slice, map or struct; a list is written {/%[1]s*} or {?%[1]s*}", name)
		}
	}
	for _, f := range fields {
		if f.Required && !slices.Contains(names, f.Name) {
			return fmt.Errorf("the field %q is required, but is no variable", f.Name)
		}
	}
	return nil
}

// bind returns the entry for a URI that gave a template's variables these values,
// or nil if it is no resource of the template.
func (e *entry) bind(uri string, vars url.Values) *pipeline.Entry {
	given := append(make([]byte, 0, len(uri)+64), '{')
	for _, f := range e.fields {
		values := vars[f.Name]
		if len(values) == 0 {
			continue
		}
		if len(given) > 1 {
			given = append(given, ',')
		}
		given, _ = jsontext.AppendQuote(given, f.Name)
		var err error
		given = append(given, ':')
		if e.template.Exploded(f.Name) {
			var list []byte
			list, err = json.Marshal(values)
			given = append(given, list...)
		} else {
			given, err = jsontext.AppendQuote(given, values[0])
		}
		if err != nil { // not UTF-8
			return nil
		}
	}
	given = append(given, '}')
	// A filter must judge what the handler will get, defaults included.
	checked, err := e.item.Input.Check(given)
	if err == nil && !bytes.Equal(checked, given) {
		meant := varsOf(checked)
		for _, f := range e.fields {
			// Another spelling, such as 7.0, would get past a more specific item at 7.
			if f.Type == "integer" && vars.Has(f.Name) && vars.Get(f.Name) != meant.Get(f.Name) {
				return nil
			}
		}
		vars = meant
	}
	bound := e.Entry
	bound.URI, bound.Vars = uri, vars
	w := wiring.Of(&bound)
	w.Variables, w.VariablesErr = checked, err
	return &bound
}

func varsOf(checked jsontext.Value) url.Values {
	var members map[string]jsontext.Value
	_ = json.Unmarshal(checked, &members) // it is an object
	vars := url.Values{}
	for name, member := range members {
		var values []jsontext.Value
		if json.Unmarshal(member, &values) != nil {
			values = []jsontext.Value{member}
		}
		for _, value := range values {
			if value.Kind() == jsontext.KindNull {
				continue
			}
			if value.Kind() == jsontext.KindString {
				value, _ = jsontext.AppendUnquote(nil, value)
			}
			vars.Add(name, string(value))
		}
	}
	return vars
}
