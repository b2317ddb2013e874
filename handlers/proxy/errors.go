package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/protocol"
)

// errUpstream has no HTTP status, since the gateway and the client's session are in order.
var errUpstream = protocol.ErrUnavailable.WithStatus(0)

func (u *upstream) describe() string {
	if u.label() == "" {
		return "the upstream server"
	}
	return fmt.Sprintf("the upstream server %q", u.label())
}

// unavailable returns the error of a request that was not sent. Its cause is only logged, since it may hold an address.
func (u *upstream) unavailable(ctx context.Context, cause error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(cause, errFull), errors.Is(cause, errSlow):
		return errUpstream.Withf("%s is unavailable: %v; try again", u.describe(), cause)
	case errors.Is(cause, errNoCredentials):
		return errUpstream.Withf("the gateway has no credentials for you at %s", u.describe()).WithCause(cause)
	case refusesCredentials(cause):
		return errUpstream.Withf("%s does not accept the gateway's credentials", u.describe()).WithCause(cause)
	}
	return errUpstream.Withf("%s is unavailable; try again", u.describe()).WithCause(cause)
}

// refusesCredentials reports whether err is a challenge. That is for the gateway: its client would sign in to the wrong server.
func refusesCredentials(err error) bool {
	e, ok := errors.AsType[*protocol.Error](err)
	return ok && (e.Status == http.StatusUnauthorized || e.Is(protocol.ErrUnauthorized))
}

// failure returns what the client gets for the error of a request that was sent.
func (c *connection) failure(ctx context.Context, err error) error {
	u := c.session.upstream
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c.failIfLost(err)
	e, refused := errors.AsType[*protocol.Error](err)
	switch {
	case c.wasNotRun(err), refusesCredentials(err):
		return u.unavailable(ctx, err)
	case errors.Is(err, client.ErrDisconnected), errors.Is(err, client.ErrClosed):
		return protocol.ErrTransport.Withf("the connection to %s was lost; the request was not repeated, and may have been carried out", u.describe()).WithCause(err)
	case errors.Is(err, client.ErrTaskCancelled):
		return protocol.ErrFailed.Withf("%s has cancelled the task", u.describe())
	case refused && !e.Remote():
		return e
	case !refused:
		return protocol.ErrTransport.Withf("the answer of %s cannot be used: %.300v", u.describe(), err)
	}
	forwarded := e.Forward()
	if c.version.Stateless() && e.Is(protocol.ErrResourceNotFound) {
		forwarded.Code = protocol.ErrResourceNotFound.Code // the server gives it the code of the client's era
	}
	if e.Status == http.StatusTooManyRequests {
		forwarded.Status, forwarded.RetryAfter = e.Status, e.RetryAfter
	}
	return forwarded
}

// wasNotRun reports whether the server turned a request away because it no longer knows the session or the revision.
func (c *connection) wasNotRun(err error) bool {
	e, refused := errors.AsType[*protocol.Error](err)
	// Servers that follow the TypeScript SDK's examples answer an unknown session so, and not with 404.
	unknownSession := refused && e.Status == http.StatusBadRequest && e.Code == protocol.ErrServer.Code
	return errors.Is(err, client.ErrNotRun) || unknownSession || errors.Is(err, protocol.ErrUnsupportedVersion)
}

// failIfLost has the session connect again if err says that the connection is of no more use.
func (c *connection) failIfLost(err error) {
	// Over HTTP one broken response says nothing of the session, which may hold state.
	if c.wasNotRun(err) || errors.Is(err, client.ErrDisconnected) && (c.version.Stateless() || isClosed(c.client.Done())) {
		c.fail(err)
	}
}

// request sends a request of the proxy's own.
func (c *connection) request(ctx context.Context, method string, params map[string]jsontext.Value) (jsontext.Value, error) {
	response, err := c.client.Send(ctx, &client.Request{Method: method, Params: params})
	return response.Raw, err
}
