package proxy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// These end a list that would never end.
const (
	maxPages     = 10_000
	maxItems     = 100_000
	maxListBytes = 64 << 20
	listTimeout  = time.Minute
)

// A client's request for a list always reads it afresh. These say how old a list
// may be for any other request, in case the server has not announced a change.
const (
	maxAgeIfFound   = time.Minute
	maxAgeIfMissing = time.Second
)

// listedKinds are the kinds whose lists are announced. Templates count as resources there.
var listedKinds = []pipeline.Kind{pipeline.KindTool, pipeline.KindResource, pipeline.KindPrompt}

var listMethods = map[pipeline.Kind]struct{ method, member string }{
	pipeline.KindTool:     {protocol.MethodListTools, "tools"},
	pipeline.KindResource: {protocol.MethodListResources, "resources"},
	pipeline.KindTemplate: {protocol.MethodListTemplates, "resourceTemplates"},
	pipeline.KindPrompt:   {protocol.MethodListPrompts, "prompts"},
}

// A list is all the items of one kind that a server had at one time. It is read-only.
type list struct {
	items     []*item
	byName    map[string]int // the index of each item, by the name of its entry
	byListing map[string]*item
	byApp     map[string][]*item // the tools that have an app, by its uriKey
	uriKeys   map[string]bool    // the uriKey of each resource
	templates handlers.Templates
}

func (l *list) find(name string) *item {
	if i, ok := l.byName[name]; ok {
		return l.items[i]
	}
	return nil
}

// A fetch is one reading of a list. list and err are set before done is closed.
type fetch struct {
	started  time.Time
	deadline time.Time // until which requests wait for it
	done     chan struct{}
	list     *list
	err      error
	late     bool // it failed after its deadline
}

// list returns a list that is no older than maxAge, and reads it first if need be.
func (c *connection) list(ctx context.Context, kind pipeline.Kind, maxAge time.Duration) (*list, error) {
	f := c.lists[kind].Load()
	for f == nil || f.olderThan(maxAge) {
		fresh := &fetch{started: time.Now(), done: make(chan struct{})}
		if f == nil || !f.late { // otherwise nobody waits until the server has answered once
			fresh.deadline = fresh.started.Add(c.session.upstream.Timeout)
		}
		if c.lists[kind].CompareAndSwap(f, fresh) {
			go c.fetch(kind, fresh)
			f = fresh
			break
		}
		if f = c.lists[kind].Load(); f != nil {
			break
		}
	}
	if err := await(ctx, f.done, f.deadline); err != nil {
		return nil, err
	}
	return f.list, f.err
}

func (f *fetch) olderThan(maxAge time.Duration) bool {
	if !isClosed(f.done) {
		return false
	}
	if f.err != nil {
		maxAge = min(maxAge, maxAgeIfMissing)
	}
	return time.Since(f.started) > maxAge
}

func (c *connection) fetch(kind pipeline.Kind, f *fetch) {
	u := c.session.upstream
	ctx, cancel := context.WithTimeout(c.lifetime, max(listTimeout, u.Timeout))
	defer cancel()
	listings, err := c.readPages(ctx, kind)
	if err == nil {
		f.list = c.newList(kind, listings)
		u.latest[kind].Store(f.list)
	}
	if err == nil && kind == pipeline.KindTool && u.Pins != nil {
		c.pin(f.list)
	}
	missed := time.Now().After(f.deadline)
	f.err, f.late = err, missed && err != nil
	if err != nil && c.lifetime.Err() == nil {
		c.session.warn(err).Str("kind", string(kind)).Msg("could not read a list of an upstream server")
	}
	c.failIfLost(err)
	close(f.done)
	if missed && err == nil {
		c.session.announce(kind)
	}
}

func (c *connection) offers(kind pipeline.Kind) bool {
	switch offers := c.server.Capabilities; kind {
	case pipeline.KindTool:
		return true // some servers forget to declare these
	case pipeline.KindPrompt:
		return offers.Prompts != nil
	default:
		return offers.Resources != nil
	}
}

func (c *connection) readPages(ctx context.Context, kind pipeline.Kind) ([]jsontext.Value, error) {
	if !c.offers(kind) {
		return nil, nil
	}
	method, member := listMethods[kind].method, listMethods[kind].member
	var listings []jsontext.Value
	params, seen, size := map[string]jsontext.Value{}, map[string]bool{}, 0
	for {
		data, err := c.request(ctx, method, params)
		if errors.Is(err, protocol.ErrMethodNotFound) && len(seen) == 0 {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		var page map[string]jsontext.Value
		var items []jsontext.Value
		err = json.Unmarshal(data, &page)
		if err == nil && page[member] != nil {
			err = json.Unmarshal(page[member], &items)
		}
		if err != nil {
			return nil, fmt.Errorf("the result of %s is malformed: %w", method, err)
		}
		listings, size = append(listings, items...), size+len(data)
		if len(listings) > maxItems || size > maxListBytes || len(seen) == maxPages {
			return nil, fmt.Errorf("%s has more than %d items, %d bytes or %d pages", method, maxItems, maxListBytes, maxPages)
		}
		cursor := page["nextCursor"]
		if cursor.Kind() != jsontext.KindString || seen[string(cursor)] { // from a cursor that has been used, pages only repeat
			return listings, nil
		}
		params["cursor"], seen[string(cursor)] = cursor, true
	}
}

// newList reuses the items that the upstream's latest list has too, so that
// sessions share their memory and their compiled schemas.
func (c *connection) newList(kind pipeline.Kind, listings []jsontext.Value) *list {
	u := c.session.upstream
	var known map[string]*item
	if latest := u.latest[kind].Load(); latest != nil {
		known = latest.byListing
	}
	l := &list{byName: make(map[string]int, len(listings)), byListing: make(map[string]*item, len(listings)), byApp: map[string][]*item{}, uriKeys: map[string]bool{}}
	for _, listing := range listings {
		it := known[string(listing)]
		if it == nil || it.stateless != c.version.Stateless() {
			var err error
			it, err = u.newItem(kind, listing, c.version.Stateless())
			if err != nil {
				c.session.warn(err).Str("kind", string(kind)).Msg("left out an item of an upstream server")
				continue
			}
		}
		if l.find(it.entry.Name) != nil {
			continue
		}
		l.byName[it.entry.Name], l.byListing[it.listing] = len(l.items), it
		l.items = append(l.items, it)
		if it.entry.App != "" {
			key := uriKey(it.entry.App)
			l.byApp[key] = append(l.byApp[key], it)
		}
		if kind == pipeline.KindResource {
			l.uriKeys[uriKey(it.own)] = true
		}
		if kind == pipeline.KindTemplate {
			_ = l.templates.Add(it.entry) // the URIs of one that is refused are read as unlisted ones
		}
	}
	return l
}
