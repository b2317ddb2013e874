package catalog

import (
	"hash/maphash"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// markPrivate notes that the request's result may be another for another caller.
func (r *Route) markPrivate() { r.outermost().private.Store(true) }

// notePublic remembers a result that shared caches may keep, before middleware gets it.
func (r *Route) notePublic(result pipeline.Result) {
	if hint := hintOf(result); hint != nil && hint.Public {
		sum := r.fingerprint(result)
		r.withNotes(func(n *notes) { n.public = sum })
	}
}

// RestrictCache takes back a result's cache hint where the result may not be the
// same for everyone: behind a filter, an edit or an interceptor, from a mounted
// source, after a question, or if middleware has changed it.
func (r *Route) RestrictCache(result pipeline.Result) {
	hint := hintOf(result)
	if hint == nil || *hint == (protocol.CacheHint{}) {
		return
	}
	w := wiring.Of(&r.req)
	if w.Asked() {
		*hint = protocol.CacheHint{}
	}
	if hint.Public && (r.private.Load() || r.fromMount() || w.Intercepted() || len(w.ResultMeta()) > 0 || r.changed(result)) {
		hint.Public = false
	}
}

func (r *Route) fromMount() bool {
	if r.kind == pipeline.KindMethod { // a list
		return len(r.mounts) > 0
	}
	l := r.found.Load()
	return l != nil && l.mounted
}

func (r *Route) changed(result pipeline.Result) bool {
	var before uint64
	r.withNotes(func(n *notes) { before = n.public })
	return before != 0 && before != r.fingerprint(result)
}

var fingerprintSeed = maphash.MakeSeed()

func (r *Route) fingerprint(result pipeline.Result) uint64 {
	data, _ := result.AppendJSON(nil, r.req.Version) // the session layer reports a result that cannot be encoded
	return maphash.Bytes(fingerprintSeed, data) | 1
}

func hintOf(result pipeline.Result) *protocol.CacheHint {
	switch r := result.(type) {
	case *protocol.ReadResourceResult:
		return &r.Cache
	case *protocol.ListResult[protocol.Tool]:
		return &r.Cache
	case *protocol.ListResult[protocol.Resource]:
		return &r.Cache
	case *protocol.ListResult[protocol.Template]:
		return &r.Cache
	case *protocol.ListResult[protocol.Prompt]:
		return &r.Cache
	}
	return nil
}
