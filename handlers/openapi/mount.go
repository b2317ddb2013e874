package openapi

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
)

var _ mcpipe.MountedSource = (*API)(nil)

// Mounted implements [mcpipe.MountedSource]. It shortens each name that would be
// too long for hosts behind prefix. An API that is mounted twice fits the longer prefix.
func (a *API) Mounted(_ *mcpipe.Server, prefix string) {
	a.mounting.Lock()
	defer a.mounting.Unlock()
	a.longestPrefix = max(a.longestPrefix, len(prefix))
	a.list(handlers.MaxName - a.longestPrefix)
}

// SessionClosed implements [mcpipe.MountedSource]. An API keeps nothing for a session.
func (*API) SessionClosed(pipeline.Session) {}

// Instructions implements [mcpipe.MountedSource]. An API has none.
func (*API) Instructions(context.Context) string { return "" }

// A namedTool is a tool under the name that it is served by.
type namedTool struct {
	*tool
	name   string
	served atomic.Pointer[served]
}

// list gives the tools names of at most limit characters, and puts them in the order of those.
func (a *API) list(limit int) {
	listed := make([]*namedTool, len(a.tools))
	for i, t := range a.tools {
		listed[i] = &namedTool{tool: t, name: handlers.PortableName(t.item.Name, limit)}
	}
	slices.SortFunc(listed, func(a, b *namedTool) int { return strings.Compare(a.name, b.name) })
	a.listed.Store(&listed)
}
