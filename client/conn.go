package client

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

// A connLink is the link of stdio, WebSocket and any other [transport.Conn].
type connLink struct {
	s      *session
	conn   transport.Conn
	writes chan *outgoing // taken by the goroutine that writes
}

// maxBatch is how many messages wait for the writer, and so how many may share one Write.
const maxBatch = 64

func openConn(ctx context.Context, o *Options, conn transport.Conn, pin protocol.Version) (*session, error) {
	s := newSession(o, conn.Transport())
	l := &connLink{s, conn, make(chan *outgoing, maxBatch)}
	s.link = l
	go l.read()
	go l.writeAll()
	return s.open(ctx, pin)
}

func (l *connLink) read() {
	limit := l.s.options.MessageBytes
	for {
		data, err := l.conn.Read(limit)
		if errors.Is(err, protocol.ErrTooLarge) {
			err = tooLarge(limit)
			if l.skipOversized(data, err) {
				continue
			}
		}
		if err != nil {
			l.s.fail(err)
			return
		}
		_ = l.s.receive(data) // many servers print a banner to standard output
	}
}

// skipOversized fails the call that a message answers, given the start of that
// message. It reports false if somebody might be left waiting for it.
func (l *connLink) skipOversized(start []byte, err error) bool {
	var msg jsonrpc.Message
	msg.Salvage(start)
	if msg.Method != "" {
		return msg.ID.IsZero() // nobody waits for a notification
	}
	return l.s.resolve(msg.ID, Response{}, err)
}

func tooLarge(limit int) error {
	return fmt.Errorf("a message from the server is larger than the client's limit of %d bytes", limit)
}

// send leaves the writing to another goroutine, because a Write cannot be interrupted.
// It waits for that only if no reply will follow.
func (l *connLink) send(ctx context.Context, m *outgoing) error {
	select {
	case l.writes <- m:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-l.s.lifetime.Done():
		return context.Cause(l.s.lifetime)
	}
	if m.id.IsZero() {
		return l.s.await(ctx, m.done)
	}
	return nil
}

// writeAll writes until the session ends. Messages that are waiting share one Write.
func (l *connLink) writeAll() {
	var batch []*outgoing
	for {
		select {
		case first := <-l.writes:
			batch = append(batch[:0], first)
		case <-l.s.lifetime.Done():
			return
		}
		runtime.Gosched() // Callers that are ready to run get to add their messages.
		for range len(l.writes) {
			batch = append(batch, <-l.writes)
		}
		if err := l.write(batch); err != nil {
			// The reader gets a moment to find the cause, such as the server's last error.
			if sleep(l.s.lifetime, closeTimeout) == nil {
				l.s.fail(err)
			}
			return
		}
		clear(batch)
	}
}

func (l *connLink) write(batch []*outgoing) error {
	messages := make([][]byte, 0, len(batch))
	for _, m := range batch {
		if !m.resolved() { // A request whose caller has given up must not start now.
			messages = append(messages, m.data)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	if err := l.conn.Write(messages...); err != nil {
		return err
	}
	for _, m := range batch {
		if m.id.IsZero() {
			close(m.done)
		}
	}
	return nil
}

func (l *connLink) close() error {
	if err := l.conn.Close(nil); errors.Is(err, errProcess) {
		return err
	}
	return nil // the peer may have closed it first
}
