package handlers

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Completer suggests values for an argument, best first. typed is what the
// user has entered of it, and given holds the other arguments, unchecked. The
// client gets the first 100.
type Completer func(ctx context.Context, typed string, given map[string]string) ([]string, error)

const maxCompletions = 100

// takeArguments gives a prompt or a template its arguments and their completers.
func (e *entry) takeArguments(in *input, completers map[string]Completer) error {
	e.item.Input, e.fields, e.completers = in, in.schema.Fields(), map[string]Completer{}
	for _, f := range e.fields {
		if f.Type == "boolean" {
			e.completers[f.Name] = oneOf([]string{"true", "false"})
		} else if len(f.Enum) > 0 {
			e.completers[f.Name] = oneOf(f.Enum)
		}
	}
	for name, completer := range completers {
		if !e.hasField(name) || completer == nil {
			return fmt.Errorf("the completer of %q is nil, or there is no such argument", name)
		}
	}
	maps.Copy(e.completers, completers)
	return nil
}

func (e *entry) hasField(name string) bool {
	return slices.ContainsFunc(e.fields, func(f schema.Field) bool { return f.Name == name })
}

func oneOf(values []string) Completer {
	return func(_ context.Context, typed string, _ map[string]string) ([]string, error) {
		typed = strings.ToLower(typed)
		return slices.DeleteFunc(slices.Clone(values), func(v string) bool { return !strings.HasPrefix(strings.ToLower(v), typed) }), nil
	}
}

func (e *entry) complete(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	var params protocol.CompleteParams
	if err := req.Params().Decode(&params); err != nil {
		return nil, err
	}
	name, given := params.Argument.Name, params.Context.Arguments
	if !e.hasField(name) {
		return nil, protocol.ErrInvalidParams.Withf("%s %q has no argument %.100q", e.item.Kind, e.item.Name, name)
	}
	var values []string
	if completer := e.completers[name]; completer != nil {
		var err error
		if values, err = completer(ctx, params.Argument.Value, maps.Clone(given)); err != nil {
			return nil, err
		}
	}
	if e.template != nil && req.Narrowed() {
		values = slices.DeleteFunc(slices.Clone(values), func(value string) bool { return !e.leadsIntoView(req, given, name, value) })
	}
	return &protocol.CompleteResult{Completion: protocol.Completion{
		Values: values[:min(len(values), maxCompletions)], Total: len(values), HasMore: len(values) > maxCompletions,
	}}, nil
}

// leadsIntoView reports whether the request may see where a suggestion leads.
func (e *entry) leadsIntoView(req *pipeline.Request, given map[string]string, name, value string) bool {
	vars, expansion, whole := url.Values{}, uritemplate.Values{}, true
	for _, variable := range e.template.Names() {
		text, known := given[variable]
		if variable == name {
			text, known = value, true
		}
		if known {
			vars.Set(variable, text)
			expansion.Set(variable, uritemplate.String(text))
		}
		whole = whole && (known || e.template.Optional(variable))
	}
	if !req.Sees(pipeline.Target{Item: &e.item, Vars: vars}) {
		return false
	}
	parsed, err := uritemplate.New(e.item.Name)
	if !whole || err != nil {
		return true
	}
	uri, _ := parsed.Expand(expansion) // a failure gives no match
	route := req.Router().Route(pipeline.KindResource, uri)
	return route.Item == nil || req.Sees(route.Target)
}
