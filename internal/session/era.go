package session

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/protocol"
)

// headerVersion returns the revision that the headers name, or "".
func headerVersion(h http.Header) protocol.Version {
	if values := h[protocol.HeaderVersion]; len(values) > 0 {
		return protocol.Version(values[0])
	}
	return ""
}

// sessionlessVersion returns the revision of a message of the handshake era that has
// no session. MCP says to assume 2025-03-26, whose clients name none.
func sessionlessVersion(h http.Header) protocol.Version {
	return cmp.Or(headerVersion(h), protocol.V20250326)
}

// isStateless decides the era of a message. Here and below, h is [Origin.Header], and may be nil.
func isStateless(msg *jsonrpc.Message, h http.Header) bool {
	meta, named := &msg.Meta, headerVersion(h)
	switch {
	case meta.Version != "" && (meta.Version.Stateless() || !meta.Version.Supported()):
		return true
	case msg.Method == protocol.MethodInitialize:
		return false
	case named.Stateless() && named.Supported():
		return true
	}
	return meta.Version == "" && (meta.ClientCapabilities != nil || msg.Method == protocol.MethodDiscover)
}

// checkMessage settles the revision of a call, and refuses the call if that
// revision does not allow its message.
func (c *Call) checkMessage(msg *jsonrpc.Message, h http.Header) {
	if isStateless(msg, h) {
		c.req.Version = protocol.V20260728
		c.Refuse(checkStateless(msg, h))
	} else {
		c.Refuse(c.checkHandshake(msg, h))
	}
	notification := strings.HasPrefix(msg.Method, "notifications/")
	switch {
	case strings.HasPrefix(msg.Method, "mcpipe/") || notification && msg.IsRequest():
		c.invalid = protocol.ErrMethodNotFound.Withf("a client cannot call %.100q", msg.Method)
	case c.answer == nil && msg.ID.IsZero() && !notification:
		c.Refuse(protocol.ErrInvalidRequest.Withf("%.100q is a request, so it needs an id", msg.Method))
	case !c.req.Version.Has(msg.Method):
		c.Refuse(protocol.ErrMethodNotFound.Withf("revision %s has no method %q", c.req.Version, msg.Method))
	}
}

func checkStateless(msg *jsonrpc.Message, h http.Header) error {
	if !msg.IsRequest() {
		return nil
	}
	meta := &msg.Meta
	if h != nil && meta.Version != "" {
		if err := jsonrpc.CheckHeader(h, protocol.HeaderVersion, string(meta.Version)); err != nil {
			return err
		}
	}
	if fault := meta.Check(); fault != nil {
		return fault
	}
	return checkMirrors(msg, h, true)
}

// checkMirrors compares the headers that mirror the body. In the handshake era
// they are optional, but a proxy may still route by them.
func checkMirrors(msg *jsonrpc.Message, h http.Header, required bool) error {
	if h == nil {
		return nil
	}
	if required || h[protocol.HeaderMethod] != nil {
		if err := jsonrpc.CheckHeader(h, protocol.HeaderMethod, msg.Method); err != nil {
			return err
		}
	}
	if msg.Params.Name != "" && (required && protocol.V20260728.Has(msg.Method) || h[protocol.HeaderName] != nil) {
		return jsonrpc.CheckHeader(h, protocol.HeaderName, msg.Params.Name)
	}
	return nil
}

const maxHandshakeBytes = 64 << 10

func (c *Call) checkHandshake(msg *jsonrpc.Message, h http.Header) error {
	if msg.Method == protocol.MethodInitialize {
		return c.negotiate(msg)
	}
	if err := checkHeaderVersion(h); err != nil {
		return err
	}
	if c.traits.Sessionless {
		c.req.Version = sessionlessVersion(h)
	}
	if c.req.Version == "" && msg.Method != protocol.MethodPing && (msg.IsRequest() || c.session == nil) {
		how := "send initialize first"
		if h != nil {
			how += " and repeat the Mcp-Session-Id header of its response"
		}
		return protocol.ErrInvalidRequest.Withf("the session is not initialized: %s, or put %q in params._meta", how, protocol.MetaVersion)
	}
	if c.answer != nil {
		return nil
	}
	return checkMirrors(msg, h, false)
}

func checkHeaderVersion(h http.Header) error {
	if named := headerVersion(h); named != "" && !named.Supported() {
		return jsonrpc.UnsupportedVersion(named)
	}
	return nil
}

// negotiate reads an initialize request, and chooses the revision of its session.
// Nothing is recorded until the middleware has accepted the request. A host that
// reconnects may send another on the same connection, which then takes its place.
func (c *Call) negotiate(msg *jsonrpc.Message) error {
	params := new(protocol.InitializeParams)
	err := msg.Params.Decode(params)
	c.handshake = params
	c.req.Version = params.Version.Negotiate()
	if c.session == nil && !c.traits.Sessionless {
		c.req.ConnectionID = c.layer.replicas.newID()
	}
	switch {
	case err != nil:
		return err
	case params.Version == "":
		return protocol.ErrInvalidParams.Withf("initialize needs a protocolVersion")
	case len(params.ClientInfo)+len(params.Capabilities) > maxHandshakeBytes:
		return protocol.ErrTooLarge.Withf("clientInfo and capabilities may take %d bytes at most", maxHandshakeBytes)
	}
	return nil
}
