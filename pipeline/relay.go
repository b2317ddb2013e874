package pipeline

import (
	"context"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/protocol"
)

// This file takes what a function sends, once its own request has ended with a
// question, to the request that has brought the answer.

// detachedWaiter returns nil unless the request has ended while its function goes on.
func (w *requestWires) detachedWaiter() wiring.Waiter {
	if waiter := w.Waiter(); waiter != nil && waiter.Detached() {
		return waiter
	}
	return nil
}

func relay(ctx context.Context, waiter wiring.Waiter, notice *wiring.Notice, body any) (err error) {
	if body != nil {
		notice.Body, err = encode.Marshal(body)
	}
	if err != nil {
		return err
	}
	return waiter.Relay(ctx, notice)
}

// Send sends a relayed notice as part of the request that ctx serves.
func (w *requestWires) Send(ctx context.Context, notice *wiring.Notice) error {
	r := FromContext(ctx)
	var body any
	if notice.Body != nil {
		body = notice.Body
	}
	switch p, token := notice.Progress, w.meta().ProgressToken; {
	case notice.Method != "":
		return r.notify(ctx, notice.Method, body)
	case p == nil:
		return r.sendLog(ctx, notice.Level, body)
	case token.IsZero():
		return ErrNoListener
	default:
		return r.sendProgress(ctx, protocol.ProgressParams{Token: token, Progress: p.Done, Total: p.Total, Message: p.Message})
	}
}
