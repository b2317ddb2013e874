package session

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/internal/budget"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/internal/workers"
	"github.com/mcpipe/mcpipe/pipeline"
)

// batchBytes is about the most that one write takes from the queue.
const batchBytes = 64 << 10

// A Writer sends whole messages to a client, and does not keep them.
type Writer interface {
	Write(messages ...[]byte) error
}

// An outbox is the bounded queue of one stream. It has no goroutine of its own.
// Whoever finds it idle becomes its writer, and also writes what others queue meanwhile.
type outbox struct {
	layer     *Layer
	writer    Writer
	onFailure func(error) // called once, on a goroutine of its own
	holder    share.Holder
	hold      budget.Hold // pays for the queue

	mu          sync.Mutex
	queue       []*Buffer   // includes the messages that are being written
	batch       [][]byte    // reused by each write
	bytes       int         // in the queue
	pushedBytes int         // queued by push since the queue was last below its limit
	written     int         // messages in all
	writing     bool        // some goroutine is the writer
	writeDue    atomic.Bool // whoever clears this becomes that writer; mu does not guard it
	err         error
	timeout     time.Duration // for one write; zero is none
	watchdog    *time.Timer   // enforces the timeout
	progressed  signal        // woken after each write, and on failure
}

// send queues a message, and waits while the queue is full. moreMayFollow says
// that other calls are running, whose messages could share a system call with it.
func (o *outbox) send(ctx context.Context, message *Buffer, moreMayFollow bool) error {
	mustWrite, err := o.enqueue(ctx, message)
	if !mustWrite {
		return err
	}
	if moreMayFollow {
		runtime.Gosched()
	}
	o.writeOwn()
	return nil
}

// writeOwn writes one batch, which has the sender's own message, and leaves any more to a worker.
func (o *outbox) writeOwn() {
	more := o.writeBatch()
	if more {
		o.layer.workers.Go(workers.Func(o.writeAll))
	}
}

// sendSoon is send, but leaves the write to a worker or to awaitWritten, whichever comes
// first. Messages that the caller sends meanwhile then share a system call.
func (o *outbox) sendSoon(ctx context.Context, message *Buffer) error {
	mustWrite, err := o.enqueue(ctx, message)
	if mustWrite {
		o.writeDue.Store(true)
		o.layer.workers.Go(workers.Func(o.writeIfDue))
	}
	return err
}

func (o *outbox) writeIfDue() {
	due := o.writeDue.Swap(false)
	if due {
		o.writeOwn()
	}
}

// enqueue is enqueueLocked, once there is room.
func (o *outbox) enqueue(ctx context.Context, message *Buffer) (mustWrite bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.waitWhileLocked(ctx, o.full); err != nil {
		return false, err
	}
	return o.enqueueLocked(message)
}

// awaitRoom returns when the queue is not full or has failed, or with an error when ctx is done.
func (o *outbox) awaitRoom(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.waitWhileLocked(ctx, o.full)
}

// awaitWritten returns when what is queued now has been written, the queue has failed, or ctx is done.
func (o *outbox) awaitWritten(ctx context.Context) {
	o.writeIfDue() // Or a burst would hold a waiting goroutine for each subscriber.
	o.mu.Lock()
	defer o.mu.Unlock()
	last := o.written + len(o.queue)
	_ = o.waitWhileLocked(ctx, func() bool { return o.written < last })
}

// waitWhileLocked returns when a write has made condition false or the queue has failed, or with
// an error when ctx is done. Its caller holds the lock, which is released while it waits.
func (o *outbox) waitWhileLocked(ctx context.Context, condition func() bool) (err error) {
	for err == nil && o.err == nil && condition() {
		progressed := o.progressed.next()
		o.mu.Unlock()
		select {
		case <-progressed:
		case <-ctx.Done():
			err = ctx.Err()
		}
		o.mu.Lock()
	}
	return err
}

// Holder implements [budget.Owner].
func (o *outbox) Holder() share.Holder { return o.holder }

// GiveWay implements [budget.Owner].
func (o *outbox) GiveWay() { o.close(wiring.ErrSlowConsumer) }

// push queues a message without ever waiting. It may fill the queue to twice its
// limit, and past that it closes the stream.
func (o *outbox) push(message *Buffer) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.full() {
		o.pushedBytes += len(message.Data)
	} else {
		o.pushedBytes = 0
	}
	if o.pushedBytes > o.layer.limits.OutboundBytes {
		o.failLocked(wiring.ErrSlowConsumer)
	}
	mustWrite, err := o.enqueueLocked(message)
	if mustWrite {
		o.layer.workers.Go(workers.Func(o.writeAll))
	}
	return err
}

func (o *outbox) full() bool { return o.bytes >= o.layer.limits.OutboundBytes }

// enqueueLocked queues a message, and reports whether its caller has become the writer.
func (o *outbox) enqueueLocked(message *Buffer) (mustWrite bool, err error) {
	if message.admitted {
		o.hold.Change(cap(message.Data))
	} else if !o.hold.Add(cap(message.Data)) {
		o.failLocked(wiring.ErrSlowConsumer)
	}
	if o.err != nil {
		return false, pipeline.ErrNoListener
	}
	o.queue = append(o.queue, message)
	o.bytes += len(message.Data)
	mustWrite = !o.writing
	o.writing = true
	return mustWrite, nil
}

func (o *outbox) writeAll() {
	for more := true; more; {
		more = o.writeBatch()
	}
}

// writeBatch writes the front of the queue. If more is left, its caller is still the writer.
func (o *outbox) writeBatch() (more bool) {
	batch, err := o.beginWrite()
	if err == nil {
		err = o.writer.Write(batch...)
	}
	return o.endWrite(len(batch), err)
}

// beginWrite returns the next messages to write, and starts the timeout for them.
func (o *outbox) beginWrite() ([][]byte, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil {
		return nil, o.err
	}
	o.batch = o.batch[:0]
	size := 0
	for _, message := range o.queue {
		if size >= batchBytes {
			break
		}
		o.batch = append(o.batch, message.Data)
		size += len(message.Data)
	}
	o.startWatchdogLocked(size)
	return o.batch, nil
}

// endWrite takes the count messages that were written off the queue.
func (o *outbox) endWrite(count int, err error) (more bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.watchdog != nil {
		o.watchdog.Stop()
	}
	if err != nil {
		o.failLocked(err)
	}
	if o.err != nil {
		// The buffers are not freed, because a write that was given up may still read them.
		o.queue, o.batch, o.writing = nil, nil, false
		return false
	}
	freed := 0
	for _, message := range o.queue[:count] {
		freed += cap(message.Data)
		o.bytes -= len(message.Data)
		message.Free()
	}
	o.hold.Change(-freed)
	o.written += count
	clear(o.queue[:count])
	clear(o.batch)
	o.writing = count < len(o.queue)
	if o.writing {
		o.queue = o.queue[count:]
	} else {
		o.queue = o.queue[:0]
	}
	o.progressed.wake()
	return o.writing
}

func (o *outbox) startWatchdogLocked(size int) {
	if o.timeout == 0 {
		return
	}
	limit := TimeToWrite(o.timeout, size)
	if o.watchdog == nil {
		o.watchdog = time.AfterFunc(limit, func() { o.close(wiring.ErrSlowConsumer) })
	} else {
		o.watchdog.Reset(limit)
	}
}

func (o *outbox) failLocked(err error) {
	if o.err == nil {
		o.err = err
		o.hold.Close()
		o.progressed.wake()
		go o.onFailure(err)
	}
}

// close drops what is queued, and refuses any more.
func (o *outbox) close(reason error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failLocked(reason)
}

// shortenTimeout applies [ClosingTimeout] to the current write and all later ones.
func (o *outbox) shortenTimeout() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.timeout <= ClosingTimeout {
		return
	}
	o.timeout = ClosingTimeout
	if o.writing && len(o.queue) > 0 {
		o.startWatchdogLocked(len(o.queue[0].Data))
	}
}

// empty reports whether everything that was queued has been written.
func (o *outbox) empty() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bytes == 0
}

// wait returns when everything is written, or nothing more can be.
func (o *outbox) wait() {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.waitWhileLocked(context.Background(), func() bool { return o.writing })
}

// Interrupt implements [Interrupter].
func (s *Session) Interrupt() {
	if stream := s.currentStream(); stream != nil {
		stream.outbox.GiveWay()
	} else if s.stored() && !s.traits.Resumable { // The stream is on another replica.
		go func() { _ = s.End(s.layer.closing) }()
	}
}
