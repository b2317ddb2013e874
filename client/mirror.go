package client

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/rs/zerolog"
	"golang.org/x/net/http/httpguts"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

const mirrorKeyword = "x-mcp-header"

// mirrors reports whether the session repeats marked arguments in headers.
func (s *session) mirrors() bool {
	return s.version.Stateless() && s.transport == pipeline.TransportHTTP
}

func (c *Client) mirrorsOf(tool string) []protocol.ParamHeader {
	stored, _ := c.mirrors.Load(tool)
	headers, _ := stored.([]protocol.ParamHeader)
	return headers
}

// learn notes which arguments of a tool to mirror, and reports whether it can be called.
func (c *Client) learn(ctx context.Context, tool protocol.Tool) bool {
	if !c.current.Load().mirrors() {
		return true
	}
	headers, err := findMirrors(tool.InputSchema)
	if err != nil {
		zerolog.Ctx(ctx).Warn().Str("tool", tool.Name).Err(err).Msg("left a tool out of the list")
	}
	if len(headers) > 0 {
		c.mirrors.Store(tool.Name, headers)
	} else {
		c.mirrors.Delete(tool.Name)
	}
	return err == nil
}

// relearn reads a tool's schema afresh, and reports whether that changed r.
func (c *Client) relearn(ctx context.Context, name string, r *request) bool {
	for tool, err := range c.Tools(ctx) {
		if err != nil || tool.Name == name {
			break
		}
	}
	used := r.mirrors
	r.mirrors = c.mirrorsOf(name)
	return !reflect.DeepEqual(used, r.mirrors)
}

// findMirrors reads only the marks of a schema. Compiling it would refuse one
// that merely has an outside reference, or a pattern that Go cannot run.
func findMirrors(schema jsontext.Value) ([]protocol.ParamHeader, error) {
	if !bytes.Contains(schema, []byte(mirrorKeyword)) {
		return nil, nil
	}
	var root any
	if err := json.Unmarshal(schema, &root); err != nil {
		return nil, err
	}
	f := mirrorFinder{taken: map[string]bool{}}
	if f.walk(root, nil, true); f.err != nil {
		return nil, f.err
	}
	return f.headers, nil
}

type mirrorFinder struct {
	headers []protocol.ParamHeader
	taken   map[string]bool
	err     error
}

// walk visits a subschema. It is direct if nothing but properties leads to it.
func (f *mirrorFinder) walk(node any, path []string, direct bool) {
	list, _ := node.([]any)
	for _, element := range list {
		f.walk(element, nil, false)
	}
	keywords, _ := node.(map[string]any)
	for _, keyword := range slices.Sorted(maps.Keys(keywords)) {
		switch value := keywords[keyword]; keyword {
		case mirrorKeyword:
			f.err = cmp.Or(f.err, f.add(value, keywords["type"], path, direct))
		case "const", "default", "enum", "examples": // data, not schemas
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			named, _ := value.(map[string]any)
			for _, name := range slices.Sorted(maps.Keys(named)) {
				f.walk(named[name], append(path, name), direct && keyword == "properties")
			}
		default:
			f.walk(value, nil, false)
		}
	}
}

func (f *mirrorFinder) add(mark, kind any, path []string, direct bool) error {
	if kinds, ok := kind.([]any); ok {
		if kinds = slices.DeleteFunc(kinds, func(k any) bool { return k == "null" }); len(kinds) == 1 {
			kind = kinds[0]
		}
	}
	name, _ := mark.(string)
	fault := ""
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		fault = "is no header name"
	case f.taken[strings.ToLower(name)]:
		fault = "is given twice"
	case !direct || len(path) == 0:
		fault = "is not reached through properties alone"
	case kind != "string" && kind != "integer" && kind != "boolean":
		fault = "is not on a string, integer or boolean"
	default:
		f.taken[strings.ToLower(name)] = true
		f.headers = append(f.headers, protocol.ParamHeader{Name: name, Path: slices.Clone(path)})
		return nil
	}
	return fmt.Errorf("the %s %.100q %s", mirrorKeyword, name, fault)
}
