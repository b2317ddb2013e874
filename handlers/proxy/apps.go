package proxy

import (
	"context"
	"maps"
	"strings"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// This file ties the ui:// resources of an upstream to the tools that name them as their apps.

// toolsWithApp returns the tools whose app has that [uriKey].
func (u *upstream) toolsWithApp(ctx context.Context, key string) (tools []*item, err error) {
	err = u.search(ctx, pipeline.KindTool, func(l *list) bool {
		tools = l.byApp[key]
		return tools != nil
	})
	return tools, err
}

// withTools returns the entry of a resource. If that is an app, the entry is a copy that
// names its tools, so that it is hidden when they are. It is nil if the app must stay hidden.
func (u *upstream) withTools(ctx context.Context, entry *pipeline.Entry) (*pipeline.Entry, error) {
	if !strings.HasPrefix(entry.URI, protocol.AppScheme) {
		return entry, nil
	}
	alike, err := u.toolsWithApp(ctx, uriKey(entry.URI))
	if err != nil {
		return nil, err
	}
	item, named := *entry.Item, false
	for _, tool := range alike {
		if tool.entry.App != entry.URI {
			continue
		}
		named = true
		if !tool.withheld() {
			item.Tools = append(item.Tools, tool.entry.Item)
		}
	}
	if item.Tools != nil {
		app := *entry
		app.Item, app.Fallback = &item, false
		return &app, nil
	}
	otherSpelling := len(alike) > 0 && entry.Fallback
	if named || otherSpelling {
		return nil, nil
	}
	return entry, nil
}

// withShownApp returns the listing of a tool whose app clients reach under an alias, or else nil.
func (it *item) withShownApp(ctx context.Context, listing *protocol.Entry[protocol.Tool]) protocol.Listing {
	own := it.entry.App
	if own == "" {
		return nil
	}
	shown := it.upstream.shownURI(ctx, pipeline.KindResource, own, true)
	if shown == own {
		return nil
	}
	tool := listing.Value()
	tool.Meta = replaced(tool.Meta, "ui/resourceUri", shown) // the extension's earlier form
	if ui, ok := tool.Meta[protocol.MetaApp].(map[string]any); ok {
		tool.Meta[protocol.MetaApp] = replaced(ui, "resourceUri", shown)
	}
	changed, _ := listing.With(tool) // all of it was decoded from JSON
	return changed
}

// replaced returns a copy of object in which the member name, if there is one, has value.
func replaced(object map[string]any, name, value string) map[string]any {
	object = maps.Clone(object)
	if object[name] != nil {
		object[name] = value
	}
	return object
}
