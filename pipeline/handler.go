// Package pipeline defines the path that every MCP message takes: a [Request]
// passes through [Middleware] to a [Handler], as in net/http.
//
// A typed handler reaches its request with [FromContext], and talks to its
// client with [Progress], [Log] and [Notify]. All of these also work on a plain
// context, so a unit test can call the handler directly.
package pipeline

import (
	"context"

	"github.com/mcpipe/mcpipe/protocol"
)

// A Result is what a handler answers. Switch on its type, such as
// *[protocol.CallToolResult], to read or change it. Nil is the empty result.
type Result = protocol.Result

// A Handler answers a request. It is called concurrently. What it returns for
// a notification is not sent.
//
// The result is the caller's own, and middleware may change it.
//
// The client is shown an error only if it is, or wraps, a *[protocol.Error].
// Any other is logged under a reference, and the client gets that reference.
type Handler interface {
	ServeMCP(ctx context.Context, req *Request) (Result, error)
}

// HandlerFunc lets a function be a [Handler].
type HandlerFunc func(ctx context.Context, req *Request) (Result, error)

// ServeMCP calls f.
func (f HandlerFunc) ServeMCP(ctx context.Context, req *Request) (Result, error) { return f(ctx, req) }

// Middleware wraps a handler. It may work before and after the next one, or
// answer by itself.
type Middleware = func(Handler) Handler

// Events of a connection pass through the chain as requests with these methods,
// so that one middleware guards everything. No client can send them by name.
const (
	MethodOpen  = "mcpipe/open"  // a socket or an event stream opens
	MethodClose = "mcpipe/close" // a client deletes its HTTP session
	MethodReply = "mcpipe/reply" // a client answers a question from the server
	// MethodIdentify comes only to a mounted server. The outer server has established
	// no caller, and asks who it is that wants a session, a task or a question.
	MethodIdentify = "mcpipe/identify"
)

// The values of [Request.Transport] for the built-in transports.
const (
	TransportStdio     = "stdio"
	TransportHTTP      = "http"
	TransportSSE       = "sse"
	TransportWebSocket = "websocket"
	TransportMemory    = "memory"
)
