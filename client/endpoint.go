package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/yield"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

const (
	typeJSON   = "application/json"
	typeEvents = "text/event-stream"
)

// All requests share these header values, which are read-only.
var (
	onlyJSON     = []string{typeJSON}
	jsonOrEvents = []string{typeJSON + ", " + typeEvents}
)

var errOrigin = errors.New("the client sends nothing to another origin")

// An endpoint makes the HTTP requests of all three transports, to one origin.
type endpoint struct {
	url            *url.URL // http or https
	options        *Options
	calls, streams *http.Client
}

// newEndpoint also returns the transport that the URL and options call for, if any.
func newEndpoint(address string, o *Options) (*endpoint, string, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, "", fmt.Errorf("the server's URL is not valid: %w", errors.Unwrap(err))
	}
	kind := o.Transport
	kinds := []string{"", pipeline.TransportHTTP, pipeline.TransportSSE, pipeline.TransportWebSocket}
	if u.Scheme == "ws" || u.Scheme == "wss" {
		u.Scheme, kind, kinds = "http"+u.Scheme[2:], cmp.Or(kind, pipeline.TransportWebSocket), kinds[3:]
	}
	if u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, "", errors.New("the server's URL must start with http://, https://, ws:// or wss:// and a host")
	}
	if !slices.Contains(kinds, kind) {
		return nil, "", fmt.Errorf("the transport for this URL is one of %q, not %q", slices.DeleteFunc(kinds, func(k string) bool { return k == "" }), kind)
	}
	given := cmp.Or(o.HTTPClient, defaultHTTPClient())
	e := &endpoint{url: u, options: o, calls: new(*given)}
	e.calls.CheckRedirect = func(r *http.Request, via []*http.Request) error {
		switch {
		case !e.hasOrigin(r.URL):
			return fmt.Errorf("the server redirects to %s: %w", redactURL(r.URL), errOrigin)
		case r.Method != via[0].Method || len(via) >= 10:
			return http.ErrUseLastResponse // a 301 or 302 would drop the message
		case given.CheckRedirect != nil:
			return given.CheckRedirect(r, via)
		}
		return nil
	}
	e.streams = new(*e.calls)
	e.streams.Timeout = 0
	return e, kind, nil
}

// hasOrigin reports whether u has the endpoint's origin.
func (e *endpoint) hasOrigin(u *url.URL) bool {
	port := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	return u.Scheme == e.url.Scheme && strings.EqualFold(u.Hostname(), e.url.Hostname()) && cmp.Or(u.Port(), port) == cmp.Or(e.url.Port(), port)
}

func (e *endpoint) dial(ctx context.Context, kind string, pin protocol.Version) (*session, error) {
	switch kind {
	case pipeline.TransportWebSocket:
		return e.openWebSocket(ctx, pin)
	case pipeline.TransportSSE:
		return e.openSSE(ctx, pin)
	}
	s, err := e.openStreamable(ctx, pin)
	refusal, ok := errors.AsType[*protocol.Error](err)
	if kind != "" || pin.Stateless() || !ok || refusal.Is(protocol.ErrUnsupportedVersion) ||
		!slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, refusal.Status) {
		return s, err
	}
	s, older := e.openSSE(ctx, pin)
	if older != nil {
		return nil, fmt.Errorf("%w; and by legacy SSE: %w", err, older)
	}
	return s, nil
}

// do makes a request, and returns the response unless that is a refusal. h holds
// the protocol's headers, and gets the others.
func (e *endpoint) do(ctx context.Context, via *http.Client, method string, u *url.URL, h http.Header, body []byte) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, method, "", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if e.options.Token != nil {
		token, err := e.options.Token(ctx)
		if err != nil {
			return nil, unreachable{fmt.Errorf("getting a token: %w", err)}
		}
		h.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	}
	for name, values := range e.options.Header {
		if name = http.CanonicalHeaderKey(name); h[name] == nil {
			h[name] = values
		}
	}
	*r.URL, r.Header, r.Host = *u, h, cmp.Or(h.Get("Host"), u.Host)
	yield.IfBusy()
	resp, err := via.Do(r)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // its text has the query, where a token may be
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, errOrigin) || errors.As(err, new(*protocol.Error)): // the latter is a RoundTripper's refusal, such as a failed login
		return nil, err
	case err != nil:
		return nil, unreachable{err}
	case resp.StatusCode < http.StatusMultipleChoices:
		return resp, nil
	}
	defer closeBody(resp)
	return nil, refusal(resp)
}

// An unreachable is an [ErrDisconnected] that says only its cause, since there
// may never have been a connection.
type unreachable struct{ error }

func (u unreachable) Unwrap() []error { return []error{u.error, ErrDisconnected} }

// stream opens an event stream by GET.
func (e *endpoint) stream(ctx context.Context, h http.Header) (*http.Response, error) {
	h.Set("Accept", typeEvents)
	resp, err := e.do(ctx, e.streams, http.MethodGet, e.url, h, nil)
	if err == nil && mediaType(resp) != typeEvents {
		closeBody(resp)
		return nil, fmt.Errorf("the server answered GET with status %d and %.100q, not with an event stream", resp.StatusCode, mediaType(resp))
	}
	return resp, err
}

func closeBody(resp *http.Response) { _ = resp.Body.Close() }

func mediaType(resp *http.Response) string {
	name, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(name))
}

// refusal returns the error in a response's body, or else one for its status.
func refusal(resp *http.Response) *protocol.Error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20)) // the status says enough without it
	var msg jsonrpc.Message
	_ = msg.Parse(body, limits.Nesting) // any other body leaves it without an error
	e := msg.Error
	if e == nil {
		e = statusError(resp, bytes.TrimSpace(body))
	}
	e.Status, e.Challenge = resp.StatusCode, resp.Header.Get("WWW-Authenticate")
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 31); err == nil {
		e.RetryAfter = time.Duration(seconds) * time.Second
	}
	return e
}

// statusError describes a refusal whose body is not JSON-RPC.
func statusError(resp *http.Response, body []byte) *protocol.Error {
	kind := protocol.ErrTransport
	for _, known := range []*protocol.Error{protocol.ErrUnauthorized, protocol.ErrForbidden, protocol.ErrTooManyRequests, protocol.ErrUnavailable} {
		if known.Status == resp.StatusCode {
			kind = known
		}
	}
	text := fmt.Sprintf("HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	if to, err := resp.Location(); err == nil {
		text += ", to " + redactURL(to)
	} else if len(body) > 0 && mediaType(resp) != "text/html" {
		text += fmt.Sprintf(": %.200q", body)
	}
	encoded, _ := encode.Marshal(kind.Withf("%s", text)) // it holds only a code and a message
	return protocol.RemoteError(encoded)
}
