package proxy

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// This file decides which upstream a URI belongs to. A URI is left as it is if it
// leads to its own upstream. Otherwise clients get it under an alias, which names
// that upstream. Filters and guards see the upstream's own URI either way.

// findResource finds a resource by its URI, or a template by its URI template.
func (p *Proxy) findResource(ctx context.Context, kind pipeline.Kind, uri string) *pipeline.Entry {
	upstreams := p.all()
	for _, u := range upstreams {
		if own, ok := u.unalias(uri); ok {
			entry := u.findResource(ctx, kind, own)
			if entry != nil {
				entry.Fallback = false
			}
			return entry
		}
	}
	var fallbacks []*pipeline.Entry
	for _, entry := range gather(upstreams, func(u *upstream) *pipeline.Entry { return u.findResource(ctx, kind, uri) }) {
		if entry != nil && !entry.Fallback {
			return entry
		}
		if entry != nil {
			fallbacks = append(fallbacks, entry)
		}
	}
	if len(fallbacks) == 0 {
		return nil
	}
	if it, ok := fallbacks[0].Handler.(*item); ok && len(fallbacks) > 1 {
		fallbacks[0].Handler = &unlisted{it, fallbacks[1:]}
	}
	return fallbacks[0]
}

// findResource returns an entry that is the caller's own, or nil.
func (u *upstream) findResource(ctx context.Context, kind pipeline.Kind, uri string) *pipeline.Entry {
	var entry *pipeline.Entry
	var refusal error
	var isOtherSpelling bool
	for _, maxAge := range [...]time.Duration{maxAgeIfFound, maxAgeIfMissing} {
		resources, errResources := u.list(ctx, pipeline.KindResource, maxAge)
		templates, errTemplates := u.list(ctx, pipeline.KindTemplate, maxAge)
		entry, refusal = match(resources, templates, kind, uri)
		if entry == nil && errTemplates != nil {
			// No other source may answer for what was this upstream's when it was last up.
			known, _ := match(u.latest[pipeline.KindResource].Load(), u.latest[pipeline.KindTemplate].Load(), kind, uri)
			entry = u.downEntry(kind, uri, cmp.Or(errResources, errTemplates))
			entry.Fallback = known == nil
			return entry
		}
		if entry != nil {
			break
		}
		isOtherSpelling = resemblesListed(resources, templates, uri)
	}
	if entry == nil && kind == pipeline.KindResource && refusal == nil && !isOtherSpelling && isPlain(uri) && u.hasResources(ctx) {
		it := &item{upstream: u, own: uri}
		it.entry = &pipeline.Entry{Target: pipeline.Target{Item: &pipeline.Item{Kind: kind, Name: uri}, URI: uri}, Handler: it, Fallback: true}
		entry = it.entry
	}
	if entry == nil || kind != pipeline.KindResource {
		return entry
	}
	own := entry.URI
	entry.Watch = func(ctx context.Context, changed func()) (func(), error) { return u.watch(ctx, own, changed) }
	entry, err := u.withTools(ctx, entry)
	if err != nil {
		return u.downEntry(kind, uri, err)
	}
	return entry
}

// match returns a copy of the entry for uri in those lists, which may be nil.
func match(resources, templates *list, kind pipeline.Kind, uri string) (*pipeline.Entry, error) {
	named := resources
	if kind == pipeline.KindTemplate {
		named = templates
	}
	if named != nil && named.find(uri) != nil {
		return new(*named.find(uri).entry), nil
	}
	if kind == pipeline.KindTemplate || templates == nil {
		return nil, nil
	}
	entry, err := templates.templates.Find(uri)
	if entry != nil && resources != nil && resources.find(entry.URI) != nil { // uri has needless escapes
		return new(*resources.find(entry.URI).entry), nil
	}
	return entry, err
}

func (u *upstream) hasResources(ctx context.Context) bool {
	conn, err := u.acquire(ctx, pipeline.FromContext(ctx))
	if err != nil {
		return false
	}
	defer conn.release()
	return conn.offers(pipeline.KindResource)
}

// unlisted reads a resource that no list covers from the first upstream that has it.
type unlisted struct {
	*item
	others []*pipeline.Entry
}

func (r *unlisted) ServeMCP(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	result, err := r.item.ServeMCP(ctx, req)
	for _, other := range r.others {
		if !errors.Is(err, protocol.ErrResourceNotFound) {
			break
		}
		result, err = other.Handler.ServeMCP(ctx, req)
	}
	return result, err
}

// shownURI returns the URI or URI template under which the request's client reaches the upstream's own.
// One that no source is sure of gets an alias only if it must be readable.
func (u *upstream) shownURI(ctx context.Context, kind pipeline.Kind, own string, readable bool) string {
	source := pipeline.FromContext(ctx).Source()
	if source == nil {
		return own
	}
	entry, err := source.Find(ctx, kind, own)
	if err == nil && (entry == nil || entry.Fallback && !readable) {
		return own
	}
	if err == nil {
		if handler, ok := entry.Handler.(interface{ belongsTo(*upstream) bool }); ok && handler.belongsTo(u) {
			return own
		}
	}
	return u.alias(own)
}

func (it *item) belongsTo(u *upstream) bool { return it.upstream == u }

// listed returns the item's entry for a list, or nil if it is left out.
func (it *item) listed(ctx context.Context) *pipeline.Entry {
	if it.withheld() {
		return nil
	}
	entry := it.entry
	var listing protocol.Listing
	switch own := it.entry.Listing.(type) {
	case *protocol.Entry[protocol.Tool]:
		listing = it.withShownApp(ctx, own)
	case *protocol.Entry[protocol.Resource]:
		entry, _ = it.upstream.withTools(ctx, entry) // the session logs why there is no list of tools
		if entry == nil {
			return nil
		}
		resource := own.Value()
		resource.URI = it.upstream.shownURI(ctx, pipeline.KindResource, it.own, true)
		if resource.URI != it.own {
			listing, _ = own.With(resource) // all of it was decoded from JSON
		}
	case *protocol.Entry[protocol.Template]:
		template := own.Value()
		template.URITemplate = it.shownTemplate(ctx)
		if template.URITemplate != it.own {
			listing, _ = own.With(template)
		}
	}
	if listing != nil {
		entry = new(*entry)
		entry.Listing = listing
	}
	return entry
}

var templateVariable = regexp.MustCompile(`\{[^}]*\}`)

// shownTemplate gives an alias also to a template whose URIs another source has under other variable names.
func (it *item) shownTemplate(ctx context.Context) string {
	u := it.upstream
	example := templateVariable.ReplaceAllString(it.own, "1")
	if u.shownURI(ctx, pipeline.KindResource, example, false) != example {
		return u.alias(it.own)
	}
	return u.shownURI(ctx, pipeline.KindTemplate, it.own, true)
}

// keepLinksWorking gives an alias to each URI in a result that would lead to another source.
func (u *upstream) keepLinksWorking(ctx context.Context, req *pipeline.Request, result pipeline.Result) {
	switch result := result.(type) {
	case *protocol.CallToolResult:
		for i := range result.Content {
			u.keepLinkWorking(ctx, &result.Content[i])
		}
	case *protocol.GetPromptResult:
		for i := range result.Messages {
			u.keepLinkWorking(ctx, &result.Messages[i].Content)
		}
	case *protocol.ReadResourceResult:
		if _, aliased := u.unalias(req.Name()); aliased {
			for i := range result.Contents {
				result.Contents[i].URI = u.alias(result.Contents[i].URI)
			}
		}
	}
}

func (u *upstream) keepLinkWorking(ctx context.Context, block *protocol.Content) {
	if link := block.Link; link != nil {
		web := strings.HasPrefix(link.URI, "https:") || strings.HasPrefix(link.URI, "http:") // a client may fetch it by itself
		link.URI = u.shownURI(ctx, pipeline.KindResource, link.URI, !web)
	}
	if embedded := block.Resource; embedded != nil {
		embedded.URI = u.shownURI(ctx, pipeline.KindResource, embedded.URI, false)
	}
}
