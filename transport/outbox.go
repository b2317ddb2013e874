package transport

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/mcpipe/mcpipe/pipeline"
)

const batchBytes = 64 << 10

// A writer is the half of a [Conn] that an outbox needs.
type writer interface {
	Write(messages ...[]byte) error
}

// An outbox is the bounded queue of one stream. It has no goroutine: whoever
// finds it idle writes, and takes along what others have queued meanwhile.
type outbox struct {
	m      *Manager
	w      writer
	failed func(error) // called once, on a goroutine of its own

	mu       sync.Mutex
	queue    []*buffer
	batch    [][]byte
	bytes    int
	pushed   int // bytes queued without waiting, since the queue was last short
	writing  bool
	err      error
	timeout  time.Duration // 0 waits for ever
	watchdog *time.Timer
	moved    signal
}

// send queues b, waiting while the queue is full. more says that other messages
// may be about to follow, and be worth sharing a system call with.
func (o *outbox) send(ctx context.Context, b *buffer, more bool) error {
	o.mu.Lock()
	for o.err == nil && o.bytes >= o.m.limits.OutboundBytes {
		moved := o.moved.next()
		o.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
		o.mu.Lock()
	}
	first, err := o.add(b)
	if !first {
		return err
	}
	if more {
		runtime.Gosched()
	}
	if o.flush() {
		o.m.workers.Go(o)
	}
	return nil
}

// push queues b without ever waiting. If the queue is full, the consumer is closed.
func (o *outbox) push(b *buffer) error {
	o.mu.Lock()
	if o.bytes < o.m.limits.OutboundBytes {
		o.pushed = 0
	} else if o.pushed += len(b.data); o.pushed > o.m.limits.OutboundBytes {
		o.fail(pipeline.ErrSlowConsumer)
	}
	first, err := o.add(b)
	if first {
		o.m.workers.Go(o)
	}
	return err
}

// add unlocks o, and reports whether its caller has become the writer.
func (o *outbox) add(b *buffer) (bool, error) {
	defer o.mu.Unlock()
	if o.err != nil {
		return false, pipeline.ErrNoListener
	}
	o.queue, o.bytes = append(o.queue, b), o.bytes+len(b.data)
	first := !o.writing
	o.writing = true
	return first, nil
}

// Run writes until the queue is empty.
func (o *outbox) Run() {
	for o.flush() {
	}
}

// flush writes one batch, and reports whether its caller is still the writer.
func (o *outbox) flush() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	batch, size := o.batch[:0], 0
	for _, b := range o.queue {
		if size >= batchBytes {
			break
		}
		batch, size = append(batch, b.data), size+len(b.data)
	}
	if o.err == nil {
		o.watch(size)
		o.mu.Unlock()
		err := o.w.Write(batch...)
		o.mu.Lock()
		if o.watchdog != nil {
			o.watchdog.Stop()
		}
		if err != nil {
			o.fail(err)
		}
	}
	if o.err != nil {
		o.queue, o.batch, o.writing = nil, nil, false
		return false
	}
	for i, b := range o.queue[:len(batch)] {
		b.free()
		o.queue[i], batch[i] = nil, nil
	}
	o.batch, o.bytes = batch, o.bytes-size
	if o.writing = len(batch) < len(o.queue); o.writing {
		o.queue = o.queue[len(batch):]
	} else {
		o.queue = o.queue[:0]
	}
	o.moved.wake()
	return o.writing
}

func (o *outbox) watch(size int) {
	switch limit := allowance(o.timeout, size); {
	case o.timeout == 0:
	case o.watchdog == nil:
		o.watchdog = time.AfterFunc(limit, func() { o.close(pipeline.ErrSlowConsumer) })
	default:
		o.watchdog.Reset(limit)
	}
}

func (o *outbox) fail(err error) {
	if o.err == nil {
		o.err = err
		o.moved.wake()
		go o.failed(err)
	}
}

func (o *outbox) close(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.fail(err)
}

// hurry shortens the write timeout of a stream that is being ended.
func (o *outbox) hurry() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.timeout <= closingTimeout {
		return
	}
	if o.timeout = closingTimeout; o.writing && len(o.queue) > 0 {
		o.watch(len(o.queue[0].data))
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
	for o.writing && o.err == nil {
		moved := o.moved.next()
		o.mu.Unlock()
		<-moved
		o.mu.Lock()
	}
}
