package middleware

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/pipeline"
)

// The metadata keys that [Propagate] always fills in, where it can.
const (
	KeyRequestID   = "x-request-id"
	KeyTraceParent = "traceparent"
	KeyTraceState  = "tracestate"
)

// PropagateOptions say what [Propagate] takes from a client. Clients choose these
// values, so never base access on them.
type PropagateOptions struct {
	// Headers are HTTP headers, whose metadata keys are their names in lower case.
	Headers []string
	// Meta are keys of the request's _meta whose values are strings.
	Meta []string
	// Echo repeats the request id and the listed values in the result's _meta.
	Echo bool
}

// Propagate carries a request id, W3C trace context and the listed values into
// the request's [pipeline.Metadata], its log lines, and downstream calls made
// through [Forward]. It makes up a request id if the client sent none. What the
// server has set stays, and a value with control characters or over 1 KiB is ignored.
//
// It panics if asked to propagate a header that carries credentials.
func Propagate(options PropagateOptions) pipeline.Middleware {
	p := &propagation{meta: slices.Clone(options.Meta), echo: options.Echo}
	for _, header := range options.Headers {
		if header = strings.ToLower(header); credentialHeader.MatchString(header) {
			panic(fmt.Sprintf("middleware: the header %q carries credentials, which are never propagated", header))
		}
		p.headers = append(p.headers, header)
	}
	p.shown = slices.Concat([]string{KeyRequestID}, p.headers, p.meta)
	return func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			p.take(req)
			outer, _ := ctx.Value(propagationKey{}).([]*propagation)
			result, err := next.ServeMCP(context.WithValue(ctx, propagationKey{}, append(slices.Clip(outer), p)), req)
			for _, key := range p.shown {
				if value := req.Metadata().Get(key); p.echo && value != "" {
					req.SetResultMeta(key, value)
				}
			}
			return result, err
		})
	}
}

var (
	credentialHeader = regexp.MustCompile(`authorization$|^cookie$|api-?key$|token|secret|password|credential|assertion|jwt|^sec-websocket-|^mcp-session-id$`)
	traceParent      = regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)
)

type propagationKey struct{}

type propagation struct {
	headers, meta []string
	shown         []string // in logs and results
	echo          bool
}

func (p *propagation) take(req *pipeline.Request) {
	metadata := req.Metadata()
	_, token, _ := strings.Cut(req.Header().Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	offer := func(key, value string) {
		if isPlain(value) && (token == "" || !strings.Contains(value, token)) { // a proxy may have copied it
			metadata.SetDefault(key, value)
		}
	}
	meta := metaStrings(req)
	for _, key := range p.meta {
		offer(key, meta(key))
	}
	for _, header := range p.headers {
		offer(header, strings.Join(req.Header().Values(header), ", "))
	}
	if parent, state := TraceContext(req); parent != "" && metadata.Get(KeyTraceParent) == "" {
		offer(KeyTraceParent, parent)
		offer(KeyTraceState, state)
	}
	offer(KeyRequestID, meta(KeyRequestID))
	offer(KeyRequestID, ownHeader(req, KeyRequestID))
	offer(KeyRequestID, pipeline.NewID())
	req.LogMetadata(KeyTraceParent)
	for _, key := range p.shown {
		req.LogMetadata(key)
	}
}

// TraceContext returns the W3C traceparent and tracestate that a client sent in
// _meta or else in headers, or "" if it sent none that is well formed.
func TraceContext(req *pipeline.Request) (parent, state string) {
	get := func(key string) string { return ownHeader(req, key) }
	if strings.Contains(string(req.Params().Meta.Raw), KeyTraceParent) {
		get = metaStrings(req)
	}
	parent = get(KeyTraceParent)
	if !traceParent.MatchString(parent) || strings.Contains(parent, "-0000000000000000-") || strings.Trim(parent[:35], "0-") == "" {
		return "", ""
	}
	return parent, get(KeyTraceState)
}

// ownHeader returns a header that describes this one request, which those of a
// WebSocket's upgrade do not.
func ownHeader(req *pipeline.Request, name string) string {
	if req.Transport == pipeline.TransportWebSocket && req.Method != pipeline.MethodOpen {
		return ""
	}
	return req.Header().Get(name)
}

// metaStrings returns a look-up of the strings in the request's _meta.
func metaStrings(req *pipeline.Request) func(key string) string {
	var meta map[string]jsontext.Value
	_ = json.Unmarshal(req.Params().Meta.Raw, &meta) // it may be absent
	return func(key string) (text string) {
		if value := meta[key]; value != nil {
			_ = json.Unmarshal(value, &text) // only strings are taken
		}
		return text
	}
}

func isPlain(value string) bool {
	return value != "" && len(value) <= 1024 && !strings.ContainsFunc(value, unicode.IsControl)
}
