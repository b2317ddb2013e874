package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// maxHintCandidates bounds how many items are read to find a name like an unknown one.
const maxHintCandidates = 10_000

// notFound returns the error for a request that sees no item. It says the same
// of a hidden item as of one that does not exist.
func (r *Route) notFound(ctx context.Context) error {
	for route := r; route != nil; route = route.outer {
		if err := route.state().failure; err != nil {
			return err
		}
	}
	if r.dispatching.Load() {
		r.req.LogFields(r.req.Server.Logger.Warn()).Msg("a filter among an item's own middleware cannot hide it from lists; give the filter to the server")
	}
	if err := r.askRest(ctx); err != nil {
		return err
	}
	err := r.wordNotFound(ctx)
	if err != nil && r.outer != nil {
		return missing{err}
	}
	return err
}

func (r *Route) wordNotFound(ctx context.Context) error {
	method, kind, name := r.req.Method, r.kind, r.name
	switch {
	case strings.HasPrefix(method, notificationPrefix): // one that nobody handles is ignored
		return nil
	case kind == pipeline.KindMethod:
		return protocol.ErrMethodNotFound.Withf("method not found: %.100q", name)
	case name == "" && method == protocol.MethodComplete:
		return protocol.ErrInvalidParams.Withf("%s needs a ref to a prompt or a template, and an argument", method)
	case name == "" && kind == pipeline.KindResource:
		return protocol.ErrInvalidParams.Withf(`%s needs a "uri" that is a string`, method)
	case name == "":
		return protocol.ErrInvalidParams.Withf(`%s needs a "name" that is a string`, method)
	case kind == pipeline.KindTool:
		return protocol.ErrToolNotFound.Withf("unknown tool %.200q%s", name, r.hint(ctx))
	case kind == pipeline.KindPrompt:
		return protocol.ErrPromptNotFound.Withf("unknown prompt %.200q%s", name, r.hint(ctx))
	}
	// Behind a filter, the reason why a template refused the URI would show that the template is there.
	if kind == pipeline.KindResource && !r.narrowed() {
		if reason := r.catalog.Explain(name); reason != nil {
			return protocol.ResourceNotFound(name).Withf("resource not found: %.200q: %.200v", name, reason)
		}
	}
	return protocol.ResourceNotFound(name)
}

// askRest returns the error that the remaining sources would have given, had the
// search not ended at a hidden item. Without it, hidden items could be told from
// absent ones for as long as a source is down.
func (r *Route) askRest(ctx context.Context) error {
	l := r.found.Load()
	for _, m := range r.mountsAfter(l) {
		if _, err := m.find(ctx, r.kind, l.name); err != nil {
			return failure(ctx, theSource, err)
		}
	}
	return nil
}

func (r *Route) hint(ctx context.Context) string {
	if r.outer != nil { // the outermost server gives the hint
		return ""
	}
	var names []string
	// If a source fails, the hint makes do with the names so far.
	_ = r.eachVisible(ctx, r.kind, "", func(entry *pipeline.Entry) bool {
		if entry.Listing != nil && entry.Visibility != protocol.AppOnly { // the model reads the hint
			names = append(names, entry.Listing.Address())
		}
		return len(names) < maxHintCandidates
	})
	nearest := schema.Nearest(r.name, slices.Values(names))
	if nearest == "" || nearest == r.name {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", nearest)
}
