package session

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/mcpipe/mcpipe/internal/budget"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Conn is a two-way connection. transport.Conn describes its methods.
type Conn interface {
	Writer
	Transport() string
	Read(limit int) ([]byte, error)
	Close(reason error) error
}

// A chargedConn is a [Conn] that gets room for a large message before it reads it.
type chargedConn interface {
	// ReadWithin is Read. If there is no room, it skips the message, and returns its
	// start with the error of the intake.
	ReadWithin(limit int, intake *Intake) ([]byte, error)
}

// ServeConn serves one connection, and returns when that has closed. When its
// input ends or ctx is done, running calls get the Grace period to answer, and
// the error is nil. Requests see the values of ctx.
//
// A conn has [Traits.OwnsProcess] by having a method OwnsProcess().
func (l *Layer) ServeConn(ctx context.Context, conn Conn) error {
	_, ownsProcess := conn.(interface{ OwnsProcess() })
	o := &Origin{
		Traits:  &Traits{Name: conn.Transport(), TwoWay: true, OwnsProcess: ownsProcess},
		Context: context.WithoutCancel(ctx),
	}
	if ctx.Value(http.ServerContextKey) != nil {
		// An HTTP handler serves this connection, so the values last only until it returns.
		o.Values = &RequestValues{Context: o.Context}
		o.Context = o.Values
		defer o.Values.Close()
		defer o.Values.CloseWhenReleased(l.closing)
	}
	if fault := l.Start(); fault != nil {
		return refuseConn(conn, fault)
	}
	op, fault := l.Accept(o, "")
	if fault != nil {
		return refuseConn(conn, fault)
	}
	s := op.session
	s.done = make(chan struct{})
	if err := op.connect(l.closing, o, conn); err != nil {
		return err
	}
	go func() {
		err := s.readAll(o, conn)
		if !errors.Is(err, io.EOF) {
			s.Close(err)
			return
		}
		s.questions.close()
		s.drainWithinGrace(err)
	}()
	stop := context.AfterFunc(ctx, func() { s.drainWithinGrace(protocol.ErrShuttingDown) })
	defer stop()
	<-s.done
	err := s.endReason()
	if errors.Is(err, io.EOF) || errors.Is(err, protocol.ErrShuttingDown) || errors.Is(err, ErrDisconnected) {
		return nil
	}
	return err
}

// refuseConn tells the client why it is refused, closes conn, and returns fault.
func refuseConn(conn Conn, fault *protocol.Error) error {
	hangUp := sync.OnceFunc(func() { _ = conn.Close(fault) })
	defer hangUp()
	stuck := time.AfterFunc(ClosingTimeout, hangUp)
	defer stuck.Stop()
	message, _ := (&jsonrpc.Response{Error: fault}).Append(nil)
	_ = conn.Write(message)
	return fault
}

// Serve serves conn on the calling goroutine until it closes. It is for a
// connection that [Layer.Accept] has accepted from o, and that cannot be half closed.
func (op *Opening) Serve(closing context.Context, o *Origin, conn Conn) {
	if err := op.connect(closing, o, conn); err != nil {
		return
	}
	op.session.Close(op.session.readAll(o, conn))
}

func (op *Opening) connect(closing context.Context, o *Origin, conn Conn) (err error) {
	o.Session, o.Sink, o.holder = op.session, op.session, share.Of(op.call.req)
	op.session.layer.workers.Do(func() {
		err = op.StartStream(closing, conn, func(reason error) { _ = conn.Close(reason) })
	})
	return err
}

// readAll starts a call for each message from conn, and returns the error that ends its input.
func (s *Session) readAll(o *Origin, conn Conn) error {
	intake := &Intake{Layer: s.layer, Context: s.layer.closing, Holder: o.holder, Interrupt: func() { go s.Close(budget.ErrGaveWay) }}
	defer intake.Release()
	for {
		data, err := s.read(conn, intake)
		if err == nil {
			s.receive(o, data, intake)
			continue
		}
		intake.Release()
		switch {
		case errors.Is(err, budget.ErrSpent):
			s.refuseUnread(o, data, budget.ErrSpent)
		case errors.Is(err, budget.ErrNoFit):
			s.refuseUnread(o, data, budget.ErrNoFit)
		case errors.Is(err, protocol.ErrTooLarge):
			s.refuseUnread(o, data, s.layer.limits.TooLarge())
		default:
			return err
		}
	}
}

func (s *Session) read(conn Conn, intake *Intake) ([]byte, error) {
	if charged, ok := conn.(chargedConn); ok {
		return charged.ReadWithin(s.layer.limits.MessageBytes, intake)
	}
	return conn.Read(s.layer.limits.MessageBytes)
}

func (s *Session) receive(o *Origin, data []byte, intake *Intake) {
	var in Input
	s.layer.Parse(&in, data, intake)
	for _, c := range s.layer.NewCalls(o, &in) {
		s.dispatch(c)
	}
}

// refuseUnread answers a message of which only the start was read.
func (s *Session) refuseUnread(o *Origin, start []byte, fault *protocol.Error) {
	var msg jsonrpc.Message
	msg.Salvage(start)
	s.dispatch(s.layer.newInvalidCall(o, &msg, fault))
}

// dispatch runs a call on a worker, and waits for it if it must end before the next begins.
func (s *Session) dispatch(c *Call) {
	if c.InOrder() {
		c.register()
	} else {
		c.Begin()
	}
	if c.InOrder() { // This is asked again, because Begin may have refused the call.
		s.layer.workers.Do(c.Run)
	} else {
		s.layer.workers.Go(c)
	}
}

// drainWithinGrace drains a session of ServeConn, and closes it if that takes too long.
func (s *Session) drainWithinGrace(reason error) {
	s.drain(reason)
	if closesWithin(s.done, s.layer.limits.Grace) {
		return
	}
	s.calls.cancel(everyCall, protocol.ErrShuttingDown)
	if !closesWithin(s.done, ClosingTimeout) { // The cancelled calls get a moment to send their error.
		s.Close(reason)
	}
}
