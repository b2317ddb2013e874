package handlers

import (
	"encoding/base64"
	"sort"
	"strings"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A cursor holds the last name of its page, so it stays right whatever is added
// or removed, and on any replica.
func cursorPrefix(kind pipeline.Kind) string { return "1:" + string(kind) + ":" }

func encodeCursor(kind pipeline.Kind, last string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(cursorPrefix(kind) + last))
}

func decodeCursor(kind pipeline.Kind, cursor string) (last string, err error) {
	if cursor == "" {
		return "", nil
	}
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	last, ok := strings.CutPrefix(string(text), cursorPrefix(kind))
	if err != nil || !ok {
		return "", protocol.ErrInvalidParams.Withf("the cursor is not one from this list; start again without one")
	}
	return last, nil
}

func page[T protocol.Listed[T]](m *Mux, req *pipeline.Request, kind pipeline.Kind) (pipeline.Result, error) {
	var params struct {
		Cursor string `json:"cursor"`
	}
	if err := req.Params().Decode(&params); err != nil {
		return nil, err
	}
	after, err := decodeCursor(kind, params.Cursor)
	if err != nil {
		return nil, err
	}
	entries := m.read(kind).sorted()
	entries = entries[sort.Search(len(entries), func(i int) bool { return entries[i].item.Name > after }):]
	result := &protocol.ListResult[T]{Entries: make([]*protocol.Entry[T], 0, min(len(entries), m.options.PageSize)), Cache: m.options.ListCache}
	result.Cache.Public = result.Cache.Public && !req.Narrowed()
	var last *entry
	for _, e := range entries {
		if !req.Sees(e.target()) {
			continue
		}
		if len(result.Entries) == m.options.PageSize {
			result.NextCursor = encodeCursor(kind, last.item.Name)
			break
		}
		result.Entries, last = append(result.Entries, e.listed.(*protocol.Entry[T])), e
	}
	if last != nil && !req.Sees(last.target()) { // a view has panicked since
		result.Entries, result.NextCursor = nil, ""
	}
	return result, nil
}

// target returns e as a list shows it.
func (e *entry) target() pipeline.Target { return listedTarget(&e.item) }

// listedTarget gives a fixed resource its URI, so that a filter on URIs treats
// listing it as it does reading it.
func listedTarget(item *pipeline.Item) pipeline.Target {
	if item.Kind == pipeline.KindResource {
		return pipeline.Target{Item: item, URI: item.Name}
	}
	return pipeline.Target{Item: item}
}
