package handlers

import (
	"maps"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// An offer is a set of capabilities.
type offer uint8

const (
	offerTools offer = 1 << iota
	offerResources
	offerPrompts
	offerCompletions
	offerTasks
	offerAll offer = 1<<iota - 1
)

func offerOfKind(kind pipeline.Kind) offer {
	switch kind {
	case pipeline.KindTool:
		return offerTools
	case pipeline.KindResource, pipeline.KindTemplate:
		return offerResources
	case pipeline.KindPrompt:
		return offerPrompts
	}
	return 0
}

func offerOf(e *entry) offer {
	o := offerOfKind(e.item.Kind)
	if len(e.fields) > 0 {
		o |= offerCompletions
	}
	if e.item.Task {
		o |= offerTasks
	}
	return o
}

// offeredTo returns what has ever been registered where req is headed. Behind a
// filter that is everything, which says nothing of what is hidden.
func offeredTo(req *pipeline.Request) offer {
	m, ok := req.Router().(*Mux)
	if !ok || req.Narrowed() {
		return offerAll
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.offered
}

// Capabilities returns declared, with those added that follow from the items
// that req is headed for.
func Capabilities(req *pipeline.Request, declared protocol.ServerCapabilities) protocol.ServerCapabilities {
	c, offered := declared, offeredTo(req)
	c.Logging = &protocol.Supported{}
	if offered&offerTools != 0 || c.Tools != nil {
		c.Tools = &protocol.ListCapability{ListChanged: true}
	}
	if offered&offerResources != 0 || c.Resources != nil {
		c.Resources = &protocol.ListCapability{ListChanged: true, Subscribe: true}
	}
	if offered&offerPrompts != 0 || c.Prompts != nil {
		c.Prompts = &protocol.ListCapability{ListChanged: true}
	}
	if offered&offerCompletions != 0 {
		c.Completions = &protocol.Supported{}
	}
	if offered&offerTasks != 0 {
		c.Extensions = map[string]jsontext.Value{protocol.ExtensionTasks: jsontext.Value("{}")}
		maps.Copy(c.Extensions, declared.Extensions)
	}
	return c
}
