package client

import (
	"context"
	"time"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/protocol"
)

// handleWindow is how soon after a call its task handle is expected.
const handleWindow = 500 * time.Millisecond

// sendToolCall is [session.roundTrip] for a call that may become a task.
//
// Only its handle can cancel a task, and cancelling the request loses a handle
// that is on the way. So if ctx ends within handleWindow, the caller gets its
// error at once, but the request stays open for the rest of that time.
func (c *Client) sendToolCall(ctx context.Context, s *session, r request) (Response, error) {
	_, offersTasks := s.server.Capabilities.Extensions[protocol.ExtensionTasks]
	if !offersTasks || c.options.NoTasks || !s.version.Stateless() || ctx.Err() != nil {
		return s.roundTrip(ctx, r)
	}
	return c.sendOpenCall(ctx, s, r)
}

func (c *Client) sendOpenCall(ctx context.Context, s *session, r request) (Response, error) {
	if report := r.progress; report != nil {
		r.progress = func(p protocol.ProgressParams) {
			if ctx.Err() == nil {
				report(p)
			}
		}
	}
	call := &openCall{session: s, sent: time.Now(), done: make(chan struct{})}
	call.ctx, call.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(call.done)
		defer call.cancel()
		call.result, call.err = s.roundTrip(call.ctx, r)
	}()
	select {
	case <-call.done:
		return call.result, call.err
	case <-ctx.Done():
	}
	if time.Since(call.sent) > handleWindow || !c.goUnlessClosed(call.abandon) {
		call.abandon()
	}
	return Response{}, context.Cause(ctx)
}

// goUnlessClosed starts work that Close waits for, and reports whether it did.
func (c *Client) goUnlessClosed(work func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lifetime.Err() != nil {
		return false
	}
	c.background.Go(work)
	return true
}

// An openCall is a request that can outlast its caller.
type openCall struct {
	session *session
	sent    time.Time
	ctx     context.Context
	cancel  context.CancelFunc

	done   chan struct{}
	result Response
	err    error
}

// abandon cancels the request once no handle is expected, or the task if one has come.
func (call *openCall) abandon() {
	timer := time.AfterFunc(handleWindow-time.Since(call.sent), call.cancel)
	defer timer.Stop()
	<-call.done
	var head struct {
		Type   string `json:"resultType"`
		TaskID string `json:"taskId"`
	}
	if call.err == nil && decode.Unmarshal(call.result.Raw, &head) == nil && head.Type == "task" {
		cancelTask(call.ctx, call.session, head.TaskID)
	}
}
