package client

import (
	"context"
	"reflect"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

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
	found, err := schema.FindHeaders(tool.InputSchema)
	var headers []protocol.ParamHeader
	for _, header := range found {
		headers = append(headers, protocol.ParamHeader(header))
	}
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
