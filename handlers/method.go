package handlers

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Method is a JSON-RPC method of your own, such as "acme/reindex". Its params
// are checked against In as a tool's arguments are, and Out encodes to a JSON
// object. A name that starts with "notifications/" handles that notification.
type Method[In, Out any] struct {
	Name string

	Tags     []string
	Metadata map[string]string
	Use      []pipeline.Middleware

	Func Func[In, Out]
}

func (m Method[In, Out]) ownName() string { return m.Name }

func (m Method[In, Out]) build(s scope) ([]*entry, error) {
	return s.buildOne(pipeline.KindMethod, m.Name, m.entry)
}

func (m Method[In, Out]) entry(s scope) (*entry, error) {
	call, name := m.Func, s.name(pipeline.KindMethod, m.Name)
	if m.Name == "" || catalog.IsBuiltIn(name) {
		return nil, errors.New("that name is empty or built in; to change a built-in method, use middleware")
	}
	if m.Func == nil {
		return nil, errNoFunc
	}
	in, err := newInput[In](nil, !s.options.StrictArguments)
	if err != nil {
		return nil, err
	}
	out, err := outputSchema[Out]()
	if err != nil {
		return nil, err
	}
	if t := rootType(out); t != "" && t != "object" {
		return nil, fmt.Errorf("a result must be an object, not of type %s: use a struct (struct{} for none) or a map", t)
	}
	marshal := marshalerOf[Out]()
	e := s.newEntry(pipeline.KindMethod, name, common{m.Tags, m.Metadata, m.Use},
		func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			params, err := decode[In](req)
			if err != nil {
				return nil, err
			}
			value, err := call(ctx, params)
			if err != nil {
				return nil, err
			}
			data, err := marshal(value)
			if string(data) == "null" {
				return nil, err
			}
			return protocol.RawResult(data), err
		})
	in.withMeta, e.item.Input = true, in
	return e, nil
}
