package client

import (
	"context"
	"errors"
	"time"
)

// minRenewal is the shortest wait before an attempt to renew a socket, and the
// least that a new socket must last longer than the old one.
const minRenewal = 250 * time.Millisecond

var errReplaced = errors.New("a newer connection has replaced this one")

// usable reports whether the server would take a new call on s.
func (s *session) usable() bool {
	return s.lifetime.Err() == nil && !s.tokenRefused.Load() && (s.expiry.IsZero() || time.Now().Before(s.expiry))
}

// use makes s the session for new calls and for subscriptions. The one before it
// stays open for its running calls, until the server closes it.
func (c *Client) use(s *session) {
	old := c.current.Swap(s)
	if old != nil && old.lifetime.Err() == nil {
		old.retire(errReplaced)
		closeWithClient := func() {
			select {
			case <-old.lifetime.Done():
			case <-c.lifetime.Done():
				_ = old.close() // Only a child process has an error to report.
			}
		}
		if !c.goUnlessClosed(closeWithClient) {
			closeWithClient()
		}
	}
	tokenCanChange := c.options.Token != nil || c.options.HTTPClient != nil
	if c.options.Reconnect && tokenCanChange && !s.expiry.IsZero() {
		c.goUnlessClosed(func() { c.renewBeforeExpiry(s) })
	}
}

// renewBeforeExpiry tries to replace s when a fifth of its token's time is left,
// or 30 seconds if that is less, and then again at shorter intervals. If the token
// expires all the same, the next call dials, and reports the error.
func (c *Client) renewBeforeExpiry(s *session) {
	ctx, cancel := joinContext(s.inUse, c.lifetime)
	defer cancel()
	for s.usable() {
		left := time.Until(s.expiry)
		if sleep(ctx, max(left-min(left/5, 30*time.Second), minRenewal)) != nil {
			return
		}
		c.renew(ctx, s)
	}
}

// renew replaces s if it can open a socket that lasts longer.
func (c *Client) renew(ctx context.Context, s *session) {
	select {
	case c.dialing <- struct{}{}:
		defer func() { <-c.dialing }()
	case <-ctx.Done():
		return
	}
	if c.current.Load() != s {
		return
	}
	// Calls wait for this attempt once the token has expired, so it must not hang.
	ctx, cancel := context.WithDeadline(ctx, s.expiry.Add(maxBackoff))
	defer cancel()
	next, err := c.redial(ctx)
	if err != nil {
		return
	}
	if next.expiry.IsZero() || next.expiry.Sub(s.expiry) > minRenewal {
		c.use(next)
		return
	}
	_ = next.close() // It has the same token.
}
