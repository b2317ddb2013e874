package main

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
)

// A sortedSource is a user's own source of tools, whose look-up costs next to nothing.
type sortedSource []*pipeline.Entry

func newSortedSource(definitions []handlers.Definition) (s sortedSource, err error) {
	s = make(sortedSource, len(definitions))
	for i, definition := range definitions {
		if s[i], err = handlers.NewEntry(context.Background(), definition); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(s, func(a, b *pipeline.Entry) int { return byName(a, b.Name) })
	return s, nil
}

func byName(entry *pipeline.Entry, name string) int { return strings.Compare(entry.Name, name) }

func (s sortedSource) Find(_ context.Context, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	i, found := slices.BinarySearchFunc(s, name, byName)
	if !found || kind != pipeline.KindTool {
		return nil, nil
	}
	return s[i], nil
}

func (s sortedSource) List(_ context.Context, kind pipeline.Kind, after string) iter.Seq2[*pipeline.Entry, error] {
	return func(yield func(*pipeline.Entry, error) bool) {
		first, _ := slices.BinarySearchFunc(s, after+"\x00", byName)
		for _, entry := range s[first:] {
			if kind != pipeline.KindTool || !yield(entry, nil) {
				return
			}
		}
	}
}
