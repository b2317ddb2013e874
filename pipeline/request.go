package pipeline

import (
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Request is one message from a client, or one event of its connection. Its
// fields are read-only, and its methods are safe for concurrent use. Middleware
// passes on the same Request that it was given.
type Request struct {
	Method       string
	ID           protocol.ID      // zero unless the client expects a response
	Version      protocol.Version // empty before a handshake
	Transport    string
	ConnectionID string // empty for a stateless HTTP request

	// OwnsProcess says that the client has started this process and is on its standard
	// input, so that the environment is the client's. Transport is only a name.
	OwnsProcess bool

	// HTTP is the request that carried this message, or that opened its
	// WebSocket. It is nil on other transports, and its body is spent.
	HTTP *http.Request

	Server *Server

	requestField
}

// A Server describes the server that a request has reached. It is read-only.
type Server struct {
	Info   protocol.Implementation
	Logger *zerolog.Logger

	serverField
}

// Params are a message's parameters as the client sent them. Each is nil if it
// is absent, and none may be changed.
type Params struct {
	Raw       jsontext.Value // the whole object
	Arguments jsontext.Value
	Meta      jsontext.Value

	parsed *jsonrpc.Params
}

// Rest returns the members other than "name", "uri", "arguments" and "_meta", for a
// handler that passes the request on. The map is the caller's, and may be nil.
func (p Params) Rest() map[string]jsontext.Value {
	if p.parsed == nil {
		return nil
	}
	return p.parsed.Rest()
}

// Name returns what the client says that the method acts on: the name of a tool
// or prompt, the URI of a resource, or the id of a task. It is empty for other
// methods. One item can go by several names, so base access on [Request.Target].
func (r *Request) Name() string { return wiring.Of(r).Params.Name }

// Params returns the parameters as received. Base decisions on
// [Request.Arguments], which is what the handler gets.
func (r *Request) Params() Params {
	p := &wiring.Of(r).Params
	return Params{Raw: p.Raw, Arguments: p.Arguments, Meta: p.Meta, parsed: p}
}

// IsControl reports whether the request only steers work that is under way: a
// cancellation, an answer to a question, a step in opening or closing a
// session, or [MethodIdentify]. Limits should never hold these up.
func (r *Request) IsControl() bool {
	switch r.Method {
	case MethodReply, MethodClose, MethodIdentify, protocol.NotifyCancelled, protocol.NotifyInitialized:
		return true
	}
	return false
}

// Header returns the HTTP request's headers, or nil, on which Get still works.
func (r *Request) Header() http.Header {
	if r.HTTP == nil {
		return nil
	}
	return r.HTTP.Header
}

// Query returns the HTTP request's query, or nil, on which Get still works.
func (r *Request) Query() url.Values {
	if r.HTTP == nil {
		return nil
	}
	return r.HTTP.URL.Query()
}

// PathValue returns a wildcard of the ServeMux pattern that matched, or "".
func (r *Request) PathValue(name string) string {
	if r.HTTP == nil {
		return ""
	}
	return r.HTTP.PathValue(name)
}

// RemoteAddr returns the HTTP request's remote address, or "".
func (r *Request) RemoteAddr() string {
	if r.HTTP == nil {
		return ""
	}
	return r.HTTP.RemoteAddr
}

// Caller returns who sent the request, or nil if nobody has established that.
func (r *Request) Caller() *Caller { return wiring.Of(r).caller.Load() }

// SetCaller records who sent the request.
func (r *Request) SetCaller(c *Caller) { wiring.Of(r).caller.Store(c) }

// Session returns the request's session. It is nil if there is none, and for
// as long as the request's caller is not the session's owner.
func (r *Request) Session() Session {
	w := wiring.Of(r).outermost()
	if w.Sessions == nil {
		return nil
	}
	return w.Sessions.Session(r)
}

// ClientInfo returns how the client describes itself, or nil.
func (r *Request) ClientInfo() *protocol.Implementation {
	var info *protocol.Implementation
	if json.Unmarshal(r.client().ClientInfo, &info) != nil {
		return nil
	}
	return info
}

// ClientCapabilities returns what the client says it can do.
func (r *Request) ClientCapabilities() protocol.ClientCapabilities {
	var capabilities protocol.ClientCapabilities
	_ = json.Unmarshal(r.client().Capabilities, &capabilities) // what is malformed is not declared
	return capabilities
}

// client returns what the client has said of itself, in this request or in its handshake.
func (r *Request) client() (said protocol.InitializeParams) {
	params := &wiring.Of(r).Params
	if r.Version.Stateless() {
		meta := wiring.Of(r).meta()
		said.ClientInfo, said.Capabilities = meta.ClientInfo, meta.ClientCapabilities
	} else if r.Method == protocol.MethodInitialize {
		_ = params.Decode(&said) // the session layer refuses a malformed handshake
	} else if s := r.Session(); s != nil {
		said = s.Handshake()
	}
	return said
}

// Metadata returns the map that this request's middleware and handler share.
func (r *Request) Metadata() *Metadata { return &wiring.Of(r).nearestApart().ownExtra().metadata }
