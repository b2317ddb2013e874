package pipeline

import (
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/protocol"
)

// An Outgoing is a message on its way to the client.
type Outgoing struct {
	// Method is that of a notification or a question. It is empty for the response.
	Method string
	// IsError says that the response is an error.
	IsError bool
	// Body is the JSON object that the client gets: the params, the result with
	// its _meta, or the error. To change it, put other bytes in its place.
	Body jsontext.Value
}

// Intercept has f see, and perhaps change, everything that goes out for the
// request from now on: progress, logs, other notifications, questions and the
// response. For a request that opens a stream, that includes what the stream
// delivers. The function that was added last runs first. In a mounted server, f
// gets only what concerns that server's items.
//
// If f returns an error, the message is not sent. Whoever was sending it gets the
// error, and in place of a response the client does.
func (r *Request) Intercept(f func(*Outgoing) error) {
	x := wiring.Of(r).needExtra()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.interceptors = append(x.interceptors, interceptor{f, wiring.Of(r)})
}

type interceptor struct {
	f  func(*Outgoing) error
	of *requestWires
}

type metaMember struct {
	key   string
	value any
	of    *requestWires
}

// SetResultMeta adds a member to the _meta of the request's result, of whatever kind that is.
func (r *Request) SetResultMeta(key string, value any) {
	w := wiring.Of(r)
	x := w.needExtra()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.resultMeta = slices.DeleteFunc(x.resultMeta, func(m metaMember) bool { return m.key == key && m.of == w })
	x.resultMeta = append(x.resultMeta, metaMember{key, value, w})
	x.metaChanges++
}

// ResultMeta returns a copy of what [Request.SetResultMeta] has set.
func (w *requestWires) ResultMeta() protocol.Meta {
	x := w.extraIfAny()
	if x == nil {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	var meta protocol.Meta
	for _, m := range x.resultMeta {
		if !m.of.concerns(w) {
			continue
		}
		if meta == nil {
			meta = protocol.Meta{}
		}
		meta[m.key] = m.value
	}
	return meta
}

// allInterceptors returns what [Request.Intercept] has been given, in every server on the request's way.
func (w *requestWires) allInterceptors() []interceptor {
	x := w.extraIfAny()
	if x == nil {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.interceptors
}

func (w *requestWires) passesThrough(i interceptor) bool { return i.of.concerns(w) }
func (w *requestWires) keepsApart(i interceptor) bool    { return i.of.nearestApart() == w }

// Interceptors returns the functions that the request's output passes through.
func (w *requestWires) Interceptors() (functions []func(*Outgoing) error) {
	for _, i := range w.allInterceptors() {
		if w.passesThrough(i) {
			functions = append(functions, i.f)
		}
	}
	return functions
}

// Intercepted reports whether any function wants to see what goes out.
func (w *requestWires) Intercepted() bool {
	return slices.ContainsFunc(w.allInterceptors(), w.passesThrough)
}

// Intercept passes out through the request's interceptors.
func (w *requestWires) Intercept(out *Outgoing) error { return w.intercept(out, w.passesThrough) }

// InterceptedApart reports whether a request that is apart has interceptors that the outer request lacks.
func (w *requestWires) InterceptedApart() bool {
	return slices.ContainsFunc(w.allInterceptors(), w.keepsApart)
}

// InterceptApart passes out through those interceptors alone.
func (w *requestWires) InterceptApart(out *Outgoing) error { return w.intercept(out, w.keepsApart) }

func (w *requestWires) intercept(out *Outgoing, applies func(interceptor) bool) (err error) {
	defer wiring.Recover(&err)
	for _, i := range slices.Backward(w.allInterceptors()) {
		if !applies(i) {
			continue
		}
		if err := i.f(out); err != nil {
			return err
		}
		if out.Body.Kind() != jsontext.KindBeginObject || !out.Body.IsValid() {
			return errors.New("an interceptor left a Body that is not a JSON object")
		}
	}
	return nil
}

// InterceptParams returns the params of a notification or a question as the
// request's interceptors leave them.
func (w *requestWires) InterceptParams(method string, params any) (any, error) {
	if !w.Intercepted() {
		return params, nil
	}
	body, err := encode.Marshal(params)
	if err != nil {
		return nil, err
	}
	if encode.OrNil(body) == nil {
		body = []byte("{}")
	}
	out := Outgoing{Method: method, Body: body}
	err = w.Intercept(&out)
	return out.Body, err
}
