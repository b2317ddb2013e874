package catalog

import (
	"maps"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// An Offer is a set of capabilities.
type Offer uint8

// The capabilities that follow from items. The first three each stand for a list.
const (
	OfferTools Offer = 1 << iota
	OfferResources
	OfferPrompts
	offerCompletions
	offerTasks
	offerApps
	OfferAll Offer = 1<<iota - 1
)

// OfferOfKind returns the list that holds items of a kind, or 0 if none does.
func OfferOfKind(kind pipeline.Kind) Offer {
	switch kind {
	case pipeline.KindTool:
		return OfferTools
	case pipeline.KindResource, pipeline.KindTemplate:
		return OfferResources
	case pipeline.KindPrompt:
		return OfferPrompts
	}
	return 0
}

func offerOf(entry *pipeline.Entry) Offer {
	offer := OfferOfKind(entry.Kind)
	if entry.Complete != nil {
		offer |= offerCompletions
	}
	if entry.Task != wiring.TaskNever {
		offer |= offerTasks
	}
	if entry.App != "" || entry.Visibility != "" {
		offer |= offerApps
	}
	return offer
}

// Offered returns what has ever been registered where the request is headed.
// Behind a filter that is everything, which says nothing of what is hidden. With
// a mount it is everything too, since a source may have any item at any time.
func (r *Route) Offered() Offer {
	if r.Judges() {
		return OfferAll
	}
	return Offer(r.catalog.offered.Load())
}

// Capabilities returns a copy of declared, with those added that follow from the request's items.
func (r *Route) Capabilities(declared protocol.ServerCapabilities) protocol.ServerCapabilities {
	offered := r.Offered()
	c := protocol.ServerCapabilities{
		Logging: &protocol.Supported{}, Completions: declared.Completions,
		Extensions: maps.Clone(declared.Extensions), Experimental: maps.Clone(declared.Experimental),
	}
	if offered&OfferTools != 0 || declared.Tools != nil {
		c.Tools = &protocol.ListCapability{ListChanged: true}
	}
	if offered&OfferResources != 0 || declared.Resources != nil {
		c.Resources = &protocol.ListCapability{ListChanged: true, Subscribe: true}
	}
	if offered&OfferPrompts != 0 || declared.Prompts != nil {
		c.Prompts = &protocol.ListCapability{ListChanged: true}
	}
	if offered&offerCompletions != 0 {
		c.Completions = &protocol.Supported{}
	}
	if offered&offerTasks != 0 && r.req.Version.Stateless() {
		declareExtension(&c, protocol.ExtensionTasks)
	}
	if offered&offerApps != 0 && r.req.Version >= protocol.V20250618 { // earlier tools have no _meta
		declareExtension(&c, protocol.ExtensionApps)
	}
	return c
}

// declareExtension adds an extension without settings, unless c has it.
func declareExtension(c *protocol.ServerCapabilities, name string) {
	extensions := map[string]jsontext.Value{name: jsontext.Value("{}")}
	maps.Copy(extensions, c.Extensions)
	c.Extensions = extensions
}
