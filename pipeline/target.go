package pipeline

import (
	"context"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/wiring"
)

// Requested returns the kind and name of the item that the request asks for,
// whether or not that exists. Any other method asks for a [KindMethod].
func (r *Request) Requested() (Kind, string) { return r.route().Requested() }

// Target returns the item that the request addresses. It reports false if
// there is none, or if the filters that have run so far hide it.
//
// No middleware approves one thing while the handler gets another. If a later
// one changes the target, by setting the caller or with an [Edit], the request
// starts again at the top of the chain. Middleware inside [OnTarget] never causes that.
func (r *Request) Target() (Target, bool) { return r.route().Target() }

// Arguments returns the arguments of a tool call, prompt, template or custom
// method exactly as its handler gets them: checked, coerced and with defaults.
// They are nil if there is no [Request.Target] or it takes none.
func (r *Request) Arguments() (jsontext.Value, error) { return r.route().Arguments() }

// Source returns all the items that the request's server has for it, before any
// filter or edit. It is nil for a request that no server is serving.
func (r *Request) Source() Source { return r.route().Source() }

// Generation returns text for the key of a cache. The text changes when the
// target is replaced, when its resource or its list is announced on any replica,
// and when the result's _meta is set. It reports false once the outcome may depend
// on the client's answers or on [Once], and so must not be reused.
func (r *Request) Generation() (string, bool) {
	w := wiring.Of(r)
	metaChanges := 0
	if x := w.extraIfAny(); x != nil {
		x.mu.Lock()
		metaChanges = x.metaChanges
		x.mu.Unlock()
	}
	return r.route().Generation() + " " + strconv.Itoa(metaChanges), !w.Asked()
}

// Rewrite answers the request as if the client had sent another name or URI,
// and other arguments unless those are nil. The changed request starts at the
// top of the chain, so no middleware approves one thing while the handler gets
// another. Rewrite only what needs it, and early, so that little runs twice:
//
//	if req.Name() == "old_name" {
//		return req.Rewrite(ctx, "new_name", nil)
//	}
func (r *Request) Rewrite(ctx context.Context, name string, arguments jsontext.Value) (Result, error) {
	return r.route().Rewrite(ctx, name, arguments)
}

// Rewritten reports whether the request has started again at the top of the
// chain, as after [Request.Rewrite].
func (r *Request) Rewritten() bool { return wiring.Of(r).outermost().Rewrites > 0 }

func (r *Request) route() route {
	if route := wiring.Of(r).Route; route != nil {
		return route
	}
	return noRoute{}
}

// noRoute is the route of a request that no server is serving, as in a unit
// test. Such a request has no item to reach.
type noRoute struct{}

func (noRoute) BaseContext() context.Context                    { return context.Background() }
func (noRoute) Requested() (Kind, string)                       { return KindMethod, "" }
func (noRoute) Target() (Target, bool)                          { return Target{}, false }
func (noRoute) Arguments() (jsontext.Value, error)              { return nil, nil }
func (noRoute) Source() Source                                  { return nil }
func (noRoute) Generation() string                              { return "" }
func (noRoute) Narrow(context.Context, Filter) error            { return nil }
func (noRoute) Edit([]Edit)                                     {}
func (noRoute) KeepWhile(func(context.Context) error)           {}
func (noRoute) Identify(context.Context)                        {}
func (noRoute) Owner() string                                   { return "" }
func (noRoute) TaskOwner(context.Context) (string, error)       { return "", nil }
func (noRoute) KnownItem() *Item                                { return nil }
func (noRoute) SetContext(context.Context)                      {}
func (noRoute) HoldForEnd(Handler) bool                         { return false }
func (noRoute) Visible(context.Context, Kind) ([]*Entry, error) { return nil, nil }
func (noRoute) HoldForTarget(Handler) bool                      { return true }
func (noRoute) HoldForFunc(Handler)                             {}
func (noRoute) After(Handler) Handler                           { return nil }

func (noRoute) Rewrite(context.Context, string, jsontext.Value) (Result, error) {
	return nil, errors.New("only a request that a server is serving can be rewritten")
}
