package middleware

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/mcpipe/mcpipe/pipeline"
)

// Forward returns a transport that adds what [Propagate] took from an MCP request
// to the HTTP requests made with its context: the request id, trace context and
// listed headers as headers, and listed _meta keys as W3C baggage. A header that
// is already set stays. The caller's token is never added. A nil base is
// [http.DefaultTransport].
//
//	client := &http.Client{Transport: middleware.Forward(nil)}
func Forward(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	return forwarder{base}
}

type forwarder struct{ base http.RoundTripper }

func (f forwarder) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	propagations, _ := ctx.Value(propagationKey{}).([]*propagation)
	// These values are meant for the service that was called, not for wherever it redirects.
	if firstRequest(r).URL.Host != r.URL.Host {
		return f.base.RoundTrip(r)
	}
	r = r.Clone(ctx)
	metadata := pipeline.FromContext(ctx).Metadata()
	add := func(headers ...string) {
		for _, name := range headers {
			if value := metadata.Get(name); isPlain(value) && r.Header.Get(name) == "" {
				r.Header.Set(name, value)
			}
		}
	}
	if add(KeyRequestID); r.Header.Get(KeyTraceParent) == "" {
		add(KeyTraceParent, KeyTraceState)
	}
	for _, p := range propagations {
		add(p.headers...)
		for _, key := range p.meta {
			if value := metadata.Get(key); value != "" {
				r.Header.Add("Baggage", escapeBaggage(key)+"="+escapeBaggage(value))
			}
		}
	}
	return f.base.RoundTrip(r)
}

func firstRequest(r *http.Request) *http.Request {
	for r.Response != nil && r.Response.Request != nil {
		r = r.Response.Request
	}
	return r
}

func escapeBaggage(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
