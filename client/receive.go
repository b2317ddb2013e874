package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/protocol"
)

// receive takes one message or batch from the server. It returns an error for
// one that is malformed, unless a call has been given that error.
func (s *session) receive(data []byte) error { return s.receiveFor(&noRequest, data) }

// noRequest is read-only.
var noRequest request

// receiveFor is receive for what comes in the HTTP response to r.
func (s *session) receiveFor(r *request, data []byte) error {
	if !utf8.Valid(data) { // a server has cut text inside a character
		data = bytes.ToValidUTF8(data, []byte("\uFFFD"))
	}
	if !jsonrpc.IsBatch(data) {
		return s.receiveOne(r, data)
	}
	parts, fault := jsonrpc.SplitBatch(data, limits.BatchSize)
	if fault != nil {
		return malformed(fault)
	}
	var err error
	for _, part := range parts {
		err = errors.Join(err, s.receiveOne(r, part))
	}
	return err
}

// malformed does not wrap fault, which would pass for the server's own refusal.
func malformed(fault *protocol.Error) error {
	return errors.New("the server sent a malformed message: " + fault.Message)
}

func (s *session) receiveOne(r *request, data []byte) error {
	if s.options.OnMessage != nil {
		s.options.OnMessage(false, data)
	}
	var msg jsonrpc.Message
	if limit := max(s.options.MessageBytes, limits.MessageBytes) / bytesPerObject; hasMoreObjects(data, limit) {
		msg.Salvage(data)
		return s.reject(&msg, fmt.Errorf("a message from the server holds more than the client's limit of %d objects, arrays and nulls", limit))
	}
	var decoded *decode.Result
	fault := msg.ParseWith(data, limits.Nesting, func(id protocol.ID, reader *decode.Reader) {
		asked := s.waiting(id)
		decoded = new(decode.ReadResult(reader, asked.method, asked.purpose))
		if asked.method == "" { // no request had that id yet
			decoded = nil
		}
	})
	if fault != nil {
		return s.reject(&msg, malformed(fault))
	}
	switch {
	case msg.IsRequest():
		s.handleRequest(r.answer, &msg, len(data))
	case msg.Method != "":
		s.handleNotification(r, &msg)
	case msg.Error == nil:
		s.resolve(msg.ID, Response{Raw: msg.Result, decoded: decoded}, nil)
	case msg.ID.IsZero():
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lastError = msg.Error
		return msg.Error
	default:
		s.resolve(msg.ID, Response{}, msg.Error)
	}
	return nil
}

// reject gives err to the call that msg answers. If there is none, it returns err.
func (s *session) reject(msg *jsonrpc.Message, err error) error {
	if msg.IsRequest() {
		ctx, cancel := context.WithTimeout(s.lifetime, closeTimeout)
		defer cancel()
		s.reply(ctx, msg.ID, nil, protocol.ErrInvalidRequest.Withf("%v", err))
	}
	if msg.Method == "" && s.resolve(msg.ID, Response{}, err) {
		return nil
	}
	return err
}

// bytesPerObject sets how many objects, arrays and nulls a message may hold. Each
// takes a few bytes on the wire, and up to hundreds once it is decoded.
const bytesPerObject = 16

// hasMoreObjects reports whether data holds more than limit of those before any syntax
// error. It does not count a tool's structured result, which is passed on as text.
func hasMoreObjects(data []byte, limit int) bool {
	if len(data)/len("{}") <= limit || jsonrpc.MostValues(data) < limit {
		return false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for objects := 0; objects <= limit; {
		token, err := dec.ReadToken()
		if err != nil {
			return false
		}
		switch token.Kind() {
		case jsontext.KindBeginObject, jsontext.KindBeginArray, jsontext.KindNull:
			objects++
		case jsontext.KindString:
			if dec.StackDepth() <= 3 && token.String() == "structuredContent" && isStructuredResult(dec.StackPointer()) {
				_ = dec.SkipValue() // an error comes up again with the next token
			}
		}
	}
	return true
}

// isStructuredResult reports whether at is the place of one in the result of a call or of a task.
func isStructuredResult(at jsontext.Pointer) bool {
	return at == "/result/structuredContent" || at == "/result/result/structuredContent" || at == "/params/result/structuredContent"
}

// handleCancelled ends what a server has cancelled. In the handshake era that is
// one of its own questions, and in the stateless era one of the client's requests.
func (s *session) handleCancelled(p jsonrpc.CancelledParams) {
	s.mu.Lock()
	m := s.pending[p.RequestID]
	s.mu.Unlock()
	switch {
	case m == nil || !m.version.Stateless():
		s.cancelQuestion(p.RequestID)
	case m.listen != nil:
		s.resolve(m.id, Response{}, ErrUnsubscribed)
	default:
		s.resolve(m.id, Response{}, fmt.Errorf("the server cancelled the request: %.200q", p.Reason))
	}
}

// waiting returns the pending request with that id, or noRequest. It is read-only.
func (s *session) waiting(id protocol.ID) *request {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.pending[id]; m != nil {
		return &m.request
	}
	return &noRequest
}

func (s *session) handleNotification(r *request, msg *jsonrpc.Message) {
	if r.notified != nil {
		r.notified(Notification{msg.Method, msg.Params.Raw})
	} else if s.options.OnNotification != nil {
		s.options.OnNotification(Notification{msg.Method, msg.Params.Raw})
	}
	switch msg.Method {
	case protocol.NotifyProgress:
		var p protocol.ProgressParams
		if decodeParams(msg.Params.Raw, &p) != nil {
			return
		}
		if report := s.waiting(p.Token).progress; report != nil {
			report(p)
		}
	case protocol.NotifyMessage:
		var p protocol.LogParams
		if s.options.OnLog != nil && decodeParams(msg.Params.Raw, &p) == nil && s.options.LogLevel.Admits(p.Level) {
			s.options.OnLog(p)
		}
	case protocol.NotifyCancelled:
		var p jsonrpc.CancelledParams
		if decodeParams(msg.Params.Raw, &p) == nil {
			s.handleCancelled(p)
		}
	default:
		var p changeParams
		if decodeParams(msg.Params.Raw, &p) != nil {
			return
		}
		if listen := s.waiting(p.Meta.ID).listen; listen != nil {
			listen(msg.Method, &p)
		} else {
			s.announce(Change{msg.Method, p.URI})
		}
	}
}
