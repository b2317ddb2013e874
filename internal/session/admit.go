package session

import (
	"context"
	"errors"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/pipeline"
)

// Admit is the [pipeline.Middleware] that belongs inside all middleware that
// establishes the caller. It refuses a caller who does not own the session, and
// whatever else the session layer found wrong with the request. It also cancels a
// subscriptions/listen call, with [protocol.ErrUnauthorized] as the cause, when
// its caller's token expires.
func Admit(next pipeline.Handler) pipeline.Handler {
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		c, err := callFrom(ctx)
		if err != nil {
			return nil, err
		}
		if err := c.checkAdmission(ctx, req); err != nil {
			return nil, err
		}
		again := c.admitted.Swap(true) // Middleware may retry or rewrite a request.
		if !again && c.onAdmit != nil {
			c.onAdmit(ctx)
		}
		if !again {
			if err := c.memory.reserveResult(ctx); err != nil {
				return nil, err
			}
		}
		if c.IsListen() && c.session != nil {
			c.session.watchStream()
		}
		if c.IsListen() {
			stop := afterExpiry(req.Caller(), c.Cancel)
			defer stop()
		}
		result, err := next.ServeMCP(ctx, req)
		if !c.memory.keepTaskResult(ctx, result) {
			return nil, errResultDropped
		}
		return result, err
	})
}

func callFrom(ctx context.Context) (*Call, error) {
	c, ok := ctx.Value(callKey{}).(*Call)
	if !ok {
		return nil, errors.New("middleware passed on a context that is not derived from the one it was given")
	}
	return c, nil
}

// checkAdmission returns the error that refuses the call, now that its caller is
// known. A resumable session that began anonymously becomes that caller's own.
func (c *Call) checkAdmission(ctx context.Context, req *pipeline.Request) error {
	if c.needsOwner() {
		catalog.RouteOf(req).Identify(ctx)
	}
	if s := c.session; s != nil && !s.allows(req) {
		if s.Owner() != "" || !s.traits.Resumable {
			return catalog.RouteOf(req).NotOwned(ErrNotFound)
		}
		if err := s.claim(ctx, req); err != nil {
			return err
		}
	}
	return c.refusal
}

// needsOwner reports whether the call uses a session that has an owner, or opens one that may have.
func (c *Call) needsOwner() bool {
	if c.session != nil {
		return c.traits.Owned && c.req.Caller() == nil && c.session.Owner() != ""
	}
	return c.traits.Owned && (c.handshake != nil || c.req.Method == pipeline.MethodOpen)
}

// Claim admits the call again, because a mounted server has established a caller
// where the outer server has none. That caller then owns a session that had no owner.
func (c *Call) Claim(ctx context.Context, req *pipeline.Request) error {
	if c.session == nil || !c.traits.Owned {
		return nil
	}
	catalog.RouteOf(req).Identify(ctx)
	return c.checkAdmission(ctx, req)
}

// claim gives a session that has no owner to the caller of req.
func (s *Session) claim(ctx context.Context, req *pipeline.Request) error {
	err := s.setFields(ctx, map[string]string{fieldOwner: catalog.RouteOf(req).Owner()}, fieldOwner)
	if err == nil {
		// Anybody may have opened the stream while the session had no owner.
		s.closeStream(ctx, s.field(fieldStream))
		return nil
	}
	if !errors.Is(err, ErrNotFound) {
		return err
	}
	// Another request has claimed the session first, perhaps for the same caller.
	refreshErr := s.refresh(ctx)
	if refreshErr == nil && s.allows(req) {
		return nil
	}
	return err
}
