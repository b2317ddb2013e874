package session

import (
	"context"
	"time"
)

// A call may send progressBurst reports at once, and earns another in each progressInterval.
const (
	progressBurst    = 100
	progressInterval = 10 * time.Millisecond
)

// A progressQueue keeps a call that reports faster than anybody could watch from
// flooding its client. It holds one report, which the next replaces. That is sent
// within the progressInterval, and before anything else of the call. Call.sendMu guards it.
type progressQueue struct {
	repaid time.Time // when the call will have earned all the reports that it has sent
	held   *Buffer
	timer  *time.Timer // sends held
}

// allow reports whether the call may send a report now, and if so counts it.
func (q *progressQueue) allow() bool {
	owed := max(time.Until(q.repaid), 0) + progressInterval
	if owed > progressBurst*progressInterval {
		return false
	}
	q.repaid = time.Now().Add(owed)
	return true
}

// take returns the report that is held, and holds it no longer. A nil queue has none.
func (q *progressQueue) take() *Buffer {
	if q == nil || q.held == nil {
		return nil
	}
	q.timer.Stop()
	report := q.held
	q.held = nil
	return report
}

// sendProgress sends a report, or queues it if the call has sent too many lately.
func (c *Call) sendProgress(ctx context.Context, report *Buffer) error {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	if c.progress == nil {
		c.progress = new(progressQueue)
	}
	q := c.progress
	// A large report is never held, because the budget pays for it only while it is sent.
	if q.allow() || cap(report.Data) > SmallMessage || !c.maySend() {
		if outdated := q.take(); outdated != nil {
			outdated.Free()
		}
		return c.sendLocked(ctx, report)
	}
	if q.held == nil {
		q.timer = time.AfterFunc(progressInterval, c.flushProgress)
	} else {
		q.held.Free()
	}
	q.held = report
	return nil
}

func (c *Call) flushProgress() {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	c.flushProgressLocked()
}

func (c *Call) flushProgressLocked() {
	if report := c.progress.take(); report != nil {
		_ = c.sendLocked(c, report) // It fails only if nobody is listening any more.
	}
}
