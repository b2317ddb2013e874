package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe/cmd/mcpipe/internal/hostconfig"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/handlers/openapi"
	"github.com/mcpipe/mcpipe/pipeline"
)

// errUnfetched is for a description at a URL, which may be there at the next try.
var errUnfetched = errors.New("a description could not be loaded")

// apis is the source of the tools of a gateway's API descriptions, which an edit can replace.
type apis struct {
	loaded atomic.Pointer[[]*api]
}

type api struct {
	*openapi.API
	prefix   string
	settings hostconfig.Server
	file     snapshot
	ownNames map[string]string // by the name of each tool
}

func newAPI(settings hostconfig.Server, keepNames bool) *api {
	a := &api{settings: settings, file: snapshotOf([]string{settings.OpenAPI}), ownNames: map[string]string{}}
	if !keepNames {
		a.prefix = handlers.PortableName(settings.Name, 32) + "_"
	}
	return a
}

// set loads those of wanted that are new, and reports whether the tools have changed.
// After errUnfetched the others are served, and after any other error nothing has changed.
func (a *apis) set(ctx context.Context, wanted []*api, logger *zerolog.Logger) (changed bool, unfetched error) {
	last := *a.loaded.Load()
	var next []*api
	for _, w := range wanted {
		same := slices.IndexFunc(last, func(l *api) bool {
			return l.prefix == w.prefix && reflect.DeepEqual(l.settings, w.settings) && reflect.DeepEqual(l.file, w.file)
		})
		if same >= 0 {
			next = append(next, last[same])
			continue
		}
		switch err := w.load(ctx, logger); {
		case err == nil:
			next = append(next, w)
		case hostconfig.IsURL(w.settings.OpenAPI):
			unfetched = errors.Join(unfetched, fmt.Errorf("%w: %w", errUnfetched, err))
		default:
			return false, err
		}
	}
	a.loaded.Store(&next)
	return !slices.Equal(last, next), unfetched
}

func (a *api) load(ctx context.Context, logger *zerolog.Logger) (err error) {
	s := a.settings
	a.API, err = openapi.Load(ctx, s.OpenAPI, openapi.Options{
		BaseURL: s.BaseURL, Header: s.Header, Credentials: s.Credentials,
		Rename: func(o openapi.Operation) string {
			name := a.prefix + handlers.PortableName(o.Name, handlers.MaxName-len(a.prefix))
			a.ownNames[name] = o.Name
			return name
		},
	})
	if errors.Is(err, openapi.ErrNoBaseURL) {
		return fmt.Errorf(`%w, with --base-url, or with "baseUrl" in a config`, err)
	}
	if err != nil {
		return err
	}
	for _, skipped := range a.Skipped {
		logger.Warn().Str("upstream", s.Name).Stringer("operation", skipped).Msg("an operation is left out")
	}
	return nil
}

// Find implements [pipeline.Source].
func (a *apis) Find(ctx context.Context, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	for _, api := range *a.loaded.Load() {
		if entry, err := api.Find(ctx, kind, name); entry != nil || err != nil {
			return entry, err
		}
	}
	return nil, nil
}

// List implements [pipeline.Source]. The tools are in the order of their names.
func (a *apis) List(ctx context.Context, kind pipeline.Kind, after string) iter.Seq2[*pipeline.Entry, error] {
	return func(yield func(*pipeline.Entry, error) bool) {
		var entries []*pipeline.Entry
		for _, api := range *a.loaded.Load() {
			for entry, err := range api.List(ctx, kind, after) {
				if err != nil {
					yield(nil, err)
					return
				}
				entries = append(entries, entry)
			}
		}
		slices.SortStableFunc(entries, func(a, b *pipeline.Entry) int { return strings.Compare(a.Name, b.Name) })
		for _, entry := range slices.CompactFunc(entries, func(a, b *pipeline.Entry) bool { return a.Name == b.Name }) {
			if !yield(entry, nil) {
				return
			}
		}
	}
}
