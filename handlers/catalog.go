package handlers

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/mcpipe/mcpipe/internal/uritemplate"
	"github.com/mcpipe/mcpipe/pipeline"
)

// A shelf holds the items of one kind.
type shelf struct {
	byName    map[string]*entry
	byURI     map[string]*entry          // only of KindResource, by plainURI
	templates *uritemplate.Index[*entry] // only of KindTemplate
}

// plainURI undoes percent-encoding, in which clients and servers differ, and
// drops an empty query.
func plainURI(uri string) string {
	if path, query, _ := strings.Cut(uri, "?"); strings.Trim(query, "&") == "" {
		uri = path
	}
	if plain, err := url.PathUnescape(uri); err == nil {
		return plain
	}
	return uri
}

func (s *shelf) add(e *entry) error {
	if s.byName[e.item.Name] != nil {
		return fmt.Errorf("%s %q is already registered", e.item.Kind, e.item.Name)
	}
	if e.item.Kind == pipeline.KindResource {
		uri := plainURI(e.item.Name)
		if other := s.byURI[uri]; other != nil {
			return fmt.Errorf("resource %q is already registered, as %q", e.item.Name, other.item.Name)
		}
		if s.byURI == nil {
			s.byURI = map[string]*entry{}
		}
		s.byURI[uri] = e
	}
	if e.template != nil {
		if s.templates == nil {
			s.templates = new(uritemplate.Index[*entry])
		}
		if err := s.templates.Add(e.template, e); err != nil {
			return err
		}
	}
	if s.byName == nil {
		s.byName = map[string]*entry{}
	}
	s.byName[e.item.Name] = e
	return nil
}

func (s *shelf) remove(e *entry) {
	delete(s.byName, e.item.Name)
	delete(s.byURI, plainURI(e.item.Name))
	if e.template != nil {
		s.templates.Remove(e.template)
	}
}

// A snapshot is an immutable copy of a shelf.
type snapshot struct {
	shelf
	sorted func() []*entry
}

func (s *shelf) snapshot() *snapshot {
	frozen := &snapshot{shelf: shelf{byName: maps.Clone(s.byName), byURI: maps.Clone(s.byURI)}}
	if s.templates != nil {
		frozen.templates = s.templates.Clone()
	}
	frozen.sorted = sync.OnceValue(func() []*entry {
		return slices.SortedFunc(maps.Values(frozen.byName), func(a, b *entry) int { return strings.Compare(a.item.Name, b.item.Name) })
	})
	return frozen
}

var kinds = [...]pipeline.Kind{pipeline.KindTool, pipeline.KindResource, pipeline.KindTemplate, pipeline.KindPrompt, pipeline.KindMethod}

// shelfOf returns the index of a kind. An unknown kind gets a shelf that stays empty.
func shelfOf(kind pipeline.Kind) int { return slices.Index(kinds[:], kind) + 1 }
