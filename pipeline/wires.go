package pipeline

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/rounds"
	"github.com/mcpipe/mcpipe/internal/wiring"
)

// This file declares the parts of Request, Server and Entry that only the
// internal packages see. They get them from wiring.Of.
type (
	requestField = wiring.Field[requestWires]
	serverField  = wiring.Field[serverWires]
	entryField   = wiring.Field[entryWires]
)

var (
	_ wiring.Holder[requestWires] = &new(Request).requestField
	_ wiring.Holder[serverWires]  = &new(Server).serverField
	_ wiring.Holder[entryWires]   = &new(Entry).entryField
)

// requestWires connect a request to the layers around the middleware. The
// exported fields are set before the request is served.
type requestWires struct {
	Params jsonrpc.Params
	// Peer is nil if there is no client, and Sessions if there is no session layer.
	Peer     wiring.Peer
	Sessions sessions
	// Memory is nil if there is no session layer.
	Memory wiring.Memory
	// Route is nil if there is no server.
	Route route
	// Outer is the request that a mounted server's request stands for.
	Outer    *Request
	Preset   *preset
	Rewrites int32

	apart  atomic.Bool // see SetApart
	caller atomic.Pointer[Caller]
	extra  atomic.Pointer[extra]
	waiter atomic.Pointer[wiring.Waiter]
}

// sessions is the session layer, as one message sees it.
type sessions interface {
	// Session returns the message's session, or nil if it has none that the request may use.
	Session(*Request) Session
	// Claim gives a session that has no owner to the callers that mounted servers establish for the request.
	Claim(context.Context, *Request) error
}

// A route is a request's way to its item. Package internal/catalog implements
// it, and the methods of [Request] with the same names describe it.
type route interface {
	Requested() (Kind, string)
	Target() (Target, bool)
	Arguments() (jsontext.Value, error)
	Source() Source
	Generation() string
	Narrow(context.Context, Filter) error
	Edit([]Edit)
	KeepWhile(func(context.Context) error)
	Rewrite(ctx context.Context, name string, arguments jsontext.Value) (Result, error)

	// Identify has the mounted servers say who has sent an anonymous request.
	Identify(context.Context)
	// Owner returns the owner of what the request creates.
	Owner() string
	// TaskOwner returns the owner of the task that the request is about to become.
	TaskOwner(context.Context) (string, error)
	// KnownItem returns the requested item, seen or not, if no source has to be asked for it.
	KnownItem() *Item
	// BaseContext returns the context with which the request entered the middleware.
	BaseContext() context.Context
	// SetContext gives the context for a look-up, or with nil says that the request is on its way out.
	SetContext(context.Context)
	// Visible serves the function of that name.
	Visible(context.Context, Kind) ([]*Entry, error)
	// HoldForEnd keeps h until the request has passed the chain, and reports false if it has.
	HoldForEnd(h Handler) bool
	// HoldForTarget keeps h until the request has reached its item, and reports false if it has.
	HoldForTarget(h Handler) bool
	// HoldForFunc keeps h until the request has reached its item's function.
	HoldForFunc(h Handler)
	// After returns what follows h, or nil if h was not held.
	After(h Handler) Handler
}

// extra is the state that most requests never need. A mounted server's request
// shares it with the outer one, except for the metadata of one that is apart.
type extra struct {
	metadata Metadata
	rounds   rounds.Memory
	failedIn atomic.Pointer[context.Context]
	meta     atomic.Pointer[jsonrpc.RequestMeta]

	progressMu sync.Mutex
	progress   *float64

	mu           sync.Mutex
	resultMeta   []metaMember
	metaChanges  int
	interceptors []interceptor
}

// outermost returns the wires of the request that the client sent.
func (w *requestWires) outermost() *requestWires {
	for w.Outer != nil {
		w = wiring.Of(w.Outer)
	}
	return w
}

// SetApart says that a mounted server's request does not answer the client's, as
// when it gives one part of a list. Its interceptors, its _meta and its metadata
// then concern only itself and the requests within it.
func (w *requestWires) SetApart() { w.apart.Store(true) }

// nearestApart returns the wires of the nearest request that is apart, starting
// with this one, or else those of the request that the client sent.
func (w *requestWires) nearestApart() *requestWires {
	for w.Outer != nil && !w.apart.Load() {
		w = wiring.Of(w.Outer)
	}
	return w
}

// concerns reports whether what middleware has asked of w holds for the output of sender.
func (w *requestWires) concerns(sender *requestWires) bool {
	scope := w.nearestApart()
	for sender != scope && sender.Outer != nil {
		sender = wiring.Of(sender.Outer)
	}
	return sender == scope
}

// OutermostPeer returns the peer of the request that the client sent.
func (w *requestWires) OutermostPeer() wiring.Peer { return w.outermost().Peer }

// OutermostMemory returns the part of the budget that the request which the client sent has, or nil.
func (w *requestWires) OutermostMemory() wiring.Memory { return w.outermost().Memory }

// Waiter returns what takes the questions of the request's function, or nil if that cannot wait.
func (w *requestWires) Waiter() wiring.Waiter {
	if waiter := w.outermost().waiter.Load(); waiter != nil {
		return *waiter
	}
	return nil
}

// SetWaiter sets what [requestWires.Waiter] returns. It takes a pointer so that it allocates nothing.
func (w *requestWires) SetWaiter(waiter *wiring.Waiter) { w.outermost().waiter.Store(waiter) }

// extraIfAny returns nil if nothing has needed the extra state yet.
func (w *requestWires) extraIfAny() *extra { return w.outermost().extra.Load() }

func (w *requestWires) needExtra() *extra { return w.outermost().ownExtra() }

func (w *requestWires) ownExtra() *extra {
	if w.extra.Load() == nil {
		w.extra.CompareAndSwap(nil, new(extra))
	}
	return w.extra.Load()
}

var noMeta jsonrpc.RequestMeta

// meta returns the reserved members of the _meta that the client sent.
func (w *requestWires) meta() *jsonrpc.RequestMeta {
	w = w.outermost()
	if w.Params.Meta == nil {
		return &noMeta
	}
	x := w.needExtra()
	if x.meta.Load() == nil {
		x.meta.Store(new(w.Params.ReadMeta()))
	}
	return x.meta.Load()
}

// Adopt records what ctx has from [WithCaller] and [WithHandler], and returns that.
func (w *requestWires) Adopt(ctx context.Context) *preset {
	w.Preset = presetOf(ctx)
	return w.Preset
}

// PresetChanged reports whether either has been called for ctx since the request adopted it.
func (w *requestWires) PresetChanged(ctx context.Context) bool { return presetOf(ctx) != w.Preset }

type serverWires struct {
	Sealer rounds.Sealer
	// RevealErrors shows clients the text of errors not meant for them.
	RevealErrors bool
}

type entryWires struct {
	// Use is the item's own middleware around the way to its Handler, or nil.
	Use Handler
	// Serial tells apart the definitions that a Mux has had under one name. Others have 0.
	Serial uint64
	// Origin is the item as its source gave it, if Item is a changed copy.
	Origin *Item
	// App is the resource that a tool's Item.App names, if package handlers has built it.
	App *Entry
	// Lister is set for a listed resource that a more specific template serves than
	// the one which has listed it. It is that resource as the latter has it.
	Lister *Entry
	// Redacted says that Cursor has a name which an interceptor of a mounted server has changed in Listing.
	Redacted bool
	// Prefix is that of the last mount that the entry has come through.
	Prefix string
	// Variables and VariablesErr are the outcome of checking a template's
	// variables, which come from the URI in place of the request's arguments.
	Variables    jsontext.Value
	VariablesErr error
}
