package middleware

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// AuthOptions configure [Auth].
type AuthOptions struct {
	// Verifier checks tokens. With none, only a caller that [pipeline.WithCaller]
	// or earlier middleware has established is let in.
	Verifier Verifier
	// Header names a header that may hold the token in place of
	// "Authorization: Bearer", such as "X-API-Key".
	Header string
	// Env names the variable that holds the token on stdio; MCP_TOKEN by default.
	Env string
	// Resource, if set, is named in every challenge, so that OAuth clients can
	// find out where to get a token.
	Resource *ProtectedResource

	// Implies lists, for a scope, the narrower ones that it includes.
	Implies map[string][]string

	// PublicMethods need no token. Nor do items with one of PublicTags, which are
	// then all that an anonymous client sees. Either also opens the handshake.
	PublicMethods []string
	PublicTags    []string
}

// BearerSubprotocol starts the WebSocket subprotocol in which a browser, which
// cannot set headers, sends its token. The token follows in unpadded base64url:
//
//	new WebSocket(url, ["mcp", "bearer." + base64url(token)])
const BearerSubprotocol = "bearer."

// Auth establishes the caller of every message, and refuses one that has none
// with 401. A session belongs to the caller that opened it. Its streams and
// sockets are closed when that caller's token expires, or when the verifier
// refuses it or takes away a role or scope, which is checked before each
// announcement. Auth panics on a faulty Resource.
func Auth(options AuthOptions) pipeline.Middleware {
	a := &authenticator{AuthOptions: options, publicView: OnlyTags(slices.Clone(options.PublicTags)...)}
	a.Header, a.Env, a.headerKey = http.CanonicalHeaderKey(a.Header), cmp.Or(a.Env, "MCP_TOKEN"), strings.ToLower(a.Header)
	if len(a.PublicTags) == 0 { // then this is only the view of an anonymous stream
		a.publicView = fixed(a.isAnnounced)
	}
	a.Resource.check()
	return func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			result, err := a.serve(ctx, req, next)
			return result, a.Resource.challenge(err)
		})
	}
}

type authenticator struct {
	AuthOptions
	headerKey  string
	publicView pipeline.Filter
}

var errTwoTokens = withChallenge(protocol.ErrInvalidRequest.Withf("the request has more than one token"), `Bearer error="invalid_request"`)

func (a *authenticator) serve(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
	if a.Header != "" {
		req.Metadata().Set(a.headerKey, "") // whatever Propagate was told
	}
	caller := req.Caller()
	if caller == nil {
		if h := req.Header(); len(h["Authorization"]) > 1 || len(a.headerTokens(h)) > 1 {
			return nil, errTwoTokens
		}
		token := a.token(req)
		if token == "" || a.Verifier == nil {
			return a.serveAnonymous(ctx, req, next)
		}
		var err error
		if caller, err = a.verify(ctx, token); err != nil {
			return nil, err
		}
		if req.Method == pipeline.MethodOpen || req.Method == protocol.MethodListen {
			req.KeepWhile(a.stillValid(token, caller))
		}
	}
	switch {
	case caller.Subject == "": // such callers would share sessions and tasks
		return nil, ErrInvalidToken.WithCause(errors.New("the caller has no subject"))
	case hasExpired(caller):
		return nil, errExpired
	}
	if len(a.Implies) > 0 {
		ctx, caller = withImplied(ctx, caller, a.Implies)
	}
	req.SetCaller(caller)
	return next.ServeMCP(ctx, req)
}

var errExpired = ErrInvalidToken.Withf("the token has expired")

func hasExpired(caller *pipeline.Caller) bool {
	return !caller.Expiry.IsZero() && !time.Now().Before(caller.Expiry)
}

func (a *authenticator) verify(ctx context.Context, token string) (*pipeline.Caller, error) {
	caller, err := a.Verifier.Verify(ctx, token)
	if _, meant := errors.AsType[*protocol.Error](err); !meant && (err != nil || caller == nil) {
		err = ErrInvalidToken.WithCause(err)
	}
	return caller, err
}

// stillValid returns the check that a stream must pass before each delivery: its
// token still gives the caller that opened it, with no less access. While the
// token cannot be checked, deliveries wait.
func (a *authenticator) stillValid(token string, opener *pipeline.Caller) func(context.Context) error {
	return func(ctx context.Context) error {
		caller, err := a.verify(ctx, token)
		if err != nil {
			return err
		}
		if hasExpired(caller) {
			return errExpired
		}
		if caller.Key() != opener.Key() || !includes(caller.Roles, opener.Roles) || !includes(caller.Scopes, opener.Scopes) {
			return ErrInvalidToken.Withf("the token's access has changed; connect again")
		}
		return nil
	}
}

func includes(all, some []string) bool {
	return !slices.ContainsFunc(some, func(element string) bool { return !slices.Contains(all, element) })
}

func (a *authenticator) token(req *pipeline.Request) string {
	if req.OwnsProcess {
		return strings.TrimSpace(os.Getenv(a.Env))
	}
	h := req.Header()
	if values := h["Authorization"]; len(values) == 1 {
		if scheme, token, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(token)
		}
	}
	if values := a.headerTokens(h); len(values) == 1 {
		return values[0]
	}
	if req.Transport == pipeline.TransportWebSocket && req.HTTP != nil {
		for _, offered := range websocket.Subprotocols(req.HTTP) {
			if encoded, ok := strings.CutPrefix(offered, BearerSubprotocol); ok {
				token, _ := base64.RawURLEncoding.DecodeString(encoded) // what is garbled fails to verify
				return string(token)
			}
		}
	}
	return ""
}

// headerTokens returns the values of the header named in the options, of which a repeated one counts once.
func (a *authenticator) headerTokens(h http.Header) []string {
	if value, same := jsonrpc.RepeatedValue(h[a.Header], 0); same {
		return []string{value}
	}
	return h[a.Header]
}

func (a *authenticator) serveAnonymous(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
	if len(a.PublicMethods)+len(a.PublicTags) == 0 {
		return nil, a.missingToken(req)
	}
	listed := slices.Contains(a.PublicMethods, req.Method)
	if !listed && len(a.PublicTags) == 0 && !isHandshake(req) {
		return nil, a.missingToken(req)
	}
	if !listed || len(a.PublicTags) > 0 {
		if err := req.Narrow(ctx, a.publicView); err != nil {
			return nil, err
		}
	}
	if listed || isHandshake(req) || addressesNoItem(req.Method) {
		return next.ServeMCP(ctx, req)
	}
	if _, public := req.Target(); !public {
		return nil, a.missingToken(req)
	}
	result, err := next.ServeMCP(ctx, req)
	if _, public := req.Target(); !public { // a later filter hid it, so it is as if absent
		return nil, a.missingToken(req)
	}
	return result, err
}

// isAnnounced reports whether PublicMethods let an anonymous client follow t.
func (a *authenticator) isAnnounced(t pipeline.Target) bool {
	switch t.Kind {
	case pipeline.KindTool:
		return slices.Contains(a.PublicMethods, protocol.MethodListTools)
	case pipeline.KindPrompt:
		return slices.Contains(a.PublicMethods, protocol.MethodListPrompts)
	}
	return slices.Contains(a.PublicMethods, protocol.MethodSubscribe)
}

func isHandshake(req *pipeline.Request) bool {
	switch req.Method {
	case pipeline.MethodOpen, protocol.MethodInitialize, protocol.MethodDiscover, protocol.MethodPing, protocol.MethodSetLevel:
		return true
	}
	return req.IsControl()
}

// addressesNoItem reports whether a method is a built-in one that names no item.
// Those reveal only what a request may see or owns.
func addressesNoItem(method string) bool {
	switch method {
	case protocol.MethodCallTool, protocol.MethodGetPrompt, protocol.MethodReadResource, protocol.MethodSubscribe, protocol.MethodComplete:
		return false
	}
	return protocol.Defined(method)
}

func (a *authenticator) missingToken(req *pipeline.Request) error {
	if req.OwnsProcess {
		return protocol.ErrUnauthorized.Withf("a token is required: set %s in the server's environment", a.Env)
	}
	return protocol.ErrUnauthorized.Withf("a token is required: send one %q header", cmp.Or(a.Header, "Authorization: Bearer"))
}
