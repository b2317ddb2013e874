package session

import (
	"context"
	"errors"
	"maps"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Reply serves [pipeline.MethodReply]: it gives a client's answer to the call that
// asked the question. It ignores an answer that nobody waits for, and fails only
// if the client should send the answer again.
func Reply(ctx context.Context, _ *pipeline.Request) (pipeline.Result, error) {
	c, err := callFrom(ctx)
	if err != nil || c.session == nil || c.answer == nil {
		return nil, err
	}
	s, questionID := c.session, c.answer.ID.String()
	if !validID(questionID) {
		return nil, nil
	}
	answer := &command{Op: opAnswer, Session: s.id, ID: c.answer.ID, Message: c.answer.Result, Error: c.answer.Error}
	if !s.stored() {
		c.layer.execute(ctx, answer)
		return nil, nil
	}
	if c.size > largeMessage { // It is not worth moving unless somebody waits for it.
		outcome, err := c.layer.replicas.ask(ctx, questionID, &command{Op: opCheckQuestion, Session: s.id, ID: answer.ID})
		if errors.Is(err, ErrNotFound) || err == nil && outcome.On {
			return nil, nil
		}
	}
	_, err = c.layer.replicas.ask(ctx, questionID, answer)
	return nil, onlyUnavailable(err)
}

var errCancelled = errors.New("the client cancelled the request")

// Cancel serves notifications/cancelled. It ignores a malformed or late
// cancellation, as MCP says to.
func Cancel(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	c, err := callFrom(ctx)
	if err != nil || c.session == nil {
		return nil, err
	}
	var params jsonrpc.CancelledParams
	malformed := wiring.Of(req).Params.Decode(&params) != nil
	if malformed || params.RequestID.IsZero() {
		return nil, nil
	}
	s := c.session
	found := s.cancelRequest(params.RequestID)
	if found || !s.stored() {
		return nil, nil
	}
	return nil, c.layer.replicas.broadcast(ctx, &command{Op: opCancel, Session: s.id, ID: params.RequestID})
}

func (s *Session) cancelRequest(id protocol.ID) (found bool) {
	return s.calls.cancel(func(c *Call) bool { return c.req.ID == id }, errCancelled)
}

// SetLevel serves logging/setLevel.
func SetLevel(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	c, err := callFrom(ctx)
	if err != nil {
		return nil, err
	}
	if c.session == nil && !c.traits.Sessionless {
		return nil, protocol.ErrInvalidRequest.Withf("%s needs a session", req.Method)
	}
	var params struct {
		Level protocol.LogLevel `json:"level"`
	}
	if err := wiring.Of(req).Params.Decode(&params); err != nil {
		return nil, err
	}
	if !params.Level.Valid() {
		return nil, protocol.ErrInvalidParams.Withf("%.40q is not a log level", params.Level)
	}
	if c.session == nil {
		return nil, nil // Some hosts set a level whatever the server declares, and give up on an error.
	}
	return nil, c.session.setFields(ctx, map[string]string{fieldLevel: string(params.Level)}, "")
}

// recordHandshake records an initialize request that the middleware has accepted.
// It creates a resumable session. Any other exists already, and its announcements start now.
func (c *Call) recordHandshake() error {
	if c.traits.Sessionless {
		return nil
	}
	fields := map[string]string{
		fieldVersion:      string(c.req.Version),
		fieldClient:       string(c.handshake.ClientInfo),
		fieldCapabilities: string(c.handshake.Capabilities),
	}
	if c.session == nil {
		s, err := c.createSession(c, fields)
		if err != nil {
			return err
		}
		_, err = c.layer.table.add(s)
		return err
	}
	s := c.session
	if err := s.setFields(c, fields, ""); err != nil {
		return err
	}
	if stream := s.currentStream(); stream != nil {
		return stream.listen(c)
	}
	return s.askStream(c, &command{Op: opListen, Session: s.id})
}

// createSession returns a new session that belongs to the caller of c, and writes
// its record if it is stored. The session is not in the table yet.
func (c *Call) createSession(ctx context.Context, fields map[string]string) (*Session, error) {
	l := c.layer
	fields[fieldTransport], fields[fieldOwner] = c.traits.Name, catalog.RouteOf(c.req).Owner()
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	holder := share.Of(c.req)
	if err := l.table.makeRoom(ctx, holder); err != nil {
		return nil, err
	}
	s := l.newSession(c.req.ConnectionID, c.traits, holder, fields)
	if s.stored() {
		if err := l.records.create(share.With(ctx, holder), s.id, fields); err != nil {
			return nil, err
		}
	}
	return s, nil
}
