package proxy

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// An item is a tool, a resource, a template or a prompt of an upstream. It is
// read-only, belongs to no connection, and is the Handler of its entry.
type item struct {
	upstream *upstream
	entry    *pipeline.Entry
	own      string // the name, URI or URI template that the server has for it
	listing  string // as it was sent; empty for a resource that is not listed
	digest   string // of a tool's definition, if the upstream has pins

	stateless bool // the server is of the stateless era
	needsTask bool // it is a tool that runs only as a task of revision 2025-11-25
}

func (u *upstream) newItem(kind pipeline.Kind, listing jsontext.Value, stateless bool) (*item, error) {
	it := &item{upstream: u, listing: string(listing), stateless: stateless}
	if kind == pipeline.KindTool {
		listing, it.needsTask = withoutTaskRequirement(listing)
	}
	entry, err := handlers.ParseListing(kind, listing)
	if err != nil {
		return nil, err
	}
	it.entry, it.own = entry, entry.Name
	entry.Handler = it
	if kind == pipeline.KindTool || kind == pipeline.KindPrompt {
		entry.Name = u.shownName(it.own)
		entry.Metadata = map[string]string{"upstream": u.Name, "name": it.own}
	}
	if entry.Name != it.own {
		entry.Listing = entry.Listing.WithName(entry.Name)
	}
	if kind == pipeline.KindPrompt || kind == pipeline.KindTemplate {
		entry.Complete = it.complete
	}
	if kind == pipeline.KindTool && u.Pins != nil {
		it.digest = digestOf(listing)
	}
	entry.Cursor = u.prefix + cursorMark + entry.Name
	// A server of the stateless era has rounds of its own. Any other waits for its answers within one call.
	entry.Rounds = pipeline.RoundsWait
	if stateless {
		entry.Rounds = pipeline.RoundsRepeat
	}
	return it, nil
}

// withoutTaskRequirement removes from a listing that the tool must be called as a
// task of revision 2025-11-25. The proxy does that, so its client must not.
func withoutTaskRequirement(listing jsontext.Value) (jsontext.Value, bool) {
	var tool struct {
		Execution struct {
			TaskSupport string `json:"taskSupport"`
		} `json:"execution"`
	}
	var members map[string]jsontext.Value
	if json.Unmarshal(listing, &tool) != nil || tool.Execution.TaskSupport != "required" || json.Unmarshal(listing, &members) != nil {
		return listing, false
	}
	delete(members, "execution")
	return encode(members), true
}

// encode is for values that cannot fail: strings, and maps and structs of what was decoded from JSON.
func encode(value any) jsontext.Value {
	data, _ := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return data
}

func (it *item) withheld() bool {
	u := it.upstream
	return it.digest != "" && !u.Pins.allows(u.label(), it.own, it.digest)
}

func (it *item) complete(ctx context.Context, argument, typed string, given map[string]string) (protocol.Completion, error) {
	var params protocol.CompleteParams
	params.Argument.Name, params.Argument.Value, params.Context.Arguments = argument, typed, given
	if it.entry.Kind == pipeline.KindPrompt {
		params.Ref.Type, params.Ref.Name = protocol.RefPrompt, it.own
	} else {
		params.Ref.Type, params.Ref.URI = protocol.RefResource, it.own
	}
	conn, err := it.upstream.acquire(ctx, pipeline.FromContext(ctx))
	if err != nil {
		if next := it.successor(ctx); next != nil {
			return next.complete(ctx, argument, typed, given)
		}
		return protocol.Completion{}, it.upstream.unavailable(ctx, err)
	}
	defer conn.release()
	if conn.server.Capabilities.Completions == nil && conn.version >= protocol.V20250326 {
		return protocol.Completion{}, nil
	}
	completion, err := conn.client.Complete(ctx, params)
	if err != nil {
		return protocol.Completion{}, conn.failure(ctx, err)
	}
	return completion, nil
}
