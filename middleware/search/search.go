// Package search replaces a long list of tools with two: search_tools finds a
// tool by what it does, and call_tool calls it.
//
//	srv.Use(search.New(search.Options{Keep: []string{"whoami"}}))
//
// A search finds only what its caller may see, and a call through call_tool
// passes every guard as a direct one does. Neither reaches a tool that only apps may
// call. A host that shows apps gets the tools that concern them in its list.
package search

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// The names of the two tools.
const (
	SearchTool = "search_tools"
	CallTool   = "call_tool"
)

// A Tool is a tool as the caller would see it in a list. Its Value method returns the description.
type Tool = *protocol.Entry[protocol.Tool]

// A Ranker returns the indexes in tools of those that fit query, best first. Any
// past limit are ignored. It gets only the tools that the caller may see.
type Ranker func(ctx context.Context, query string, tools []Tool, limit int) ([]int, error)

// Options configure [New].
type Options struct {
	// Keep names the tools that stay in the list, for the callers who may see them.
	Keep []string
	// Rank orders the tools for a query. By default that is by their words: those
	// of the name count most, then the description's, then those of the parameters.
	Rank Ranker
}

// New returns the middleware. It may stand anywhere in the chain. Middleware
// before it sees a call twice, as call_tool and then as the tool itself, so put it first.
func New(options Options) pipeline.Middleware {
	s := &searcher{keep: slices.Clone(options.Keep), rank: options.Rank,
		searchTool: describe[searchIn](SearchTool, searchDescription, protocol.ToolAnnotations{ReadOnly: true}),
		callTool:   describe[callIn](CallTool, callDescription, protocol.ToolAnnotations{}),
	}
	if s.rank == nil {
		s.rank = newLexical().rank
	}
	return pipeline.Chain(s.unwrapCalls, pipeline.Innermost(s.answer))
}

const (
	searchDescription = "Finds tools by what they do. This server has many more tools than it lists, so search before you decide that " +
		"something cannot be done. Each result has the tool's name, description and input schema. Run one with " + CallTool + "."
	callDescription = "Calls a tool that " + SearchTool + " has found, and returns that tool's result."
)

type searchIn struct {
	Query string `json:"query" minLength:"1" maxLength:"2000" doc:"What you want to do, in a few words"`
	Limit int    `json:"limit" minimum:"1" maximum:"50" default:"5" doc:"The most tools to return"`
}

type callIn struct {
	Name      string                    `json:"name" minLength:"1" doc:"The name of the tool"`
	Arguments map[string]jsontext.Value `json:"arguments,omitzero" doc:"Its arguments, as its input schema has them"`
}

// describe returns an entry for its listing and its schema. The middleware answers the calls.
func describe[In any](name, description string, annotations protocol.ToolAnnotations) *pipeline.Entry {
	entry, err := handlers.NewEntry(context.Background(), handlers.Tool[In, string]{
		Name: name, Description: description, Annotations: annotations,
		Visibility: handlers.ModelOnly, // or an app could get round another tool's visibility
		Func:       func(context.Context, In) (string, error) { return "", protocol.ErrToolNotFound },
	})
	if err != nil {
		panic(err)
	}
	return entry
}

// decodeArguments checks the request's arguments against the schema of tool, and decodes them.
func decodeArguments(req *pipeline.Request, tool *pipeline.Entry, into any) error {
	checked, err := tool.Input.Check(req.Params().Arguments)
	if err != nil {
		return err
	}
	return json.Unmarshal(checked, into)
}

type searcher struct {
	keep                 []string
	rank                 Ranker
	searchTool, callTool *pipeline.Entry
}

// isOurs reports whether req calls one of the two tools. A request that came out
// of call_tool does not, so a real tool of either name can still be reached.
func (s *searcher) isOurs(ctx context.Context, req *pipeline.Request, name string) bool {
	return req.Method == protocol.MethodCallTool && req.Name() == name && ctx.Value(s) == nil
}

// unwrapCalls serves a call of call_tool as the call that it names.
func (s *searcher) unwrapCalls(next pipeline.Handler) pipeline.Handler {
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		if !s.isOurs(ctx, req, CallTool) {
			return next.ServeMCP(ctx, req)
		}
		var in struct {
			Name      string         `json:"name"`
			Arguments jsontext.Value `json:"arguments"`
		}
		if err := decodeArguments(req, s.callTool, &in); err != nil {
			return nil, err
		}
		if in.Arguments == nil {
			in.Arguments = jsontext.Value("{}")
		}
		return req.Rewrite(context.WithValue(ctx, s, true), in.Name, in.Arguments)
	})
}

// answer serves the list and the search, once every filter has had its say.
func (s *searcher) answer(next pipeline.Handler) pipeline.Handler {
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		switch {
		case req.Method == protocol.MethodListTools:
			return s.list(ctx, req)
		case s.isOurs(ctx, req, SearchTool):
			return s.search(ctx, req)
		case ctx.Value(s) != nil: // the call has come out of call_tool
			if err := req.Narrow(ctx, forModel); err != nil {
				return nil, err
			}
		}
		return next.ServeMCP(ctx, req)
	})
}

// forModel is a [pipeline.Filter] that hides the tools which only apps may call.
func forModel(context.Context, *pipeline.Request) (pipeline.View, error) { return isForModel, nil }

func isForModel(t pipeline.Target) bool { return t.Visibility != protocol.AppOnly }

// visibleTools returns the tools that the request may see and that wanted accepts.
func visibleTools(ctx context.Context, wanted func(*pipeline.Entry) bool) ([]Tool, error) {
	entries, err := pipeline.Visible(ctx, pipeline.KindTool)
	tools := make([]Tool, 0, len(entries))
	for _, entry := range entries {
		if tool, ok := entry.Listing.(Tool); ok && wanted(entry) {
			tools = append(tools, tool)
		}
	}
	return tools, err
}

func (s *searcher) list(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	result := &protocol.ListResult[protocol.Tool]{Entries: []Tool{s.searchTool.Listing.(Tool), s.callTool.Listing.(Tool)}}
	showsApps := req.ClientCapabilities().ShowsApps()
	if len(s.keep) == 0 && !showsApps {
		return result, nil
	}
	kept, err := visibleTools(ctx, func(entry *pipeline.Entry) bool {
		name := entry.Listing.Address()
		// A host learns of a tool's app and of its visibility only from the list.
		concernsApps := showsApps && (entry.App != "" || entry.Visibility != "")
		return (concernsApps || slices.Contains(s.keep, name)) && name != SearchTool && name != CallTool
	})
	if err != nil {
		return nil, err
	}
	result.Entries = append(result.Entries, kept...)
	return result, nil
}

func (s *searcher) search(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	var in searchIn
	if err := decodeArguments(req, s.searchTool, &in); err != nil {
		return nil, err
	}
	tools, err := visibleTools(ctx, func(entry *pipeline.Entry) bool { return isForModel(entry.Target) })
	if err != nil {
		return nil, err
	}
	best, err := s.rank(ctx, in.Query, tools, in.Limit)
	if err != nil {
		return nil, err
	}
	var found protocol.ListResult[protocol.Tool]
	size := len(`{"tools":[]}`)
	for _, i := range best[:min(len(best), in.Limit)] {
		if i < 0 || i >= len(tools) {
			return nil, fmt.Errorf("the ranker returned the index %d among %d tools", i, len(tools))
		}
		found.Entries = append(found.Entries, tools[i])
		size += tools[i].Size() + len(",")
	}
	// A list of the handshake era is {"tools": […]} and nothing more.
	structured, err := found.AppendJSON(make([]byte, 0, size), protocol.V20251125)
	if err != nil {
		return nil, err
	}
	return &protocol.CallToolResult{Content: []protocol.Content{protocol.Text(string(structured))}, StructuredContent: structured}, nil
}
