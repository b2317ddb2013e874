package proxy

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A call is a tool call, a read, a prompt or a custom method on its way through an upstream.
type call struct {
	client.Request
	ctx    context.Context
	cancel context.CancelCauseFunc // set once the call is in its connection's list
	req    *pipeline.Request
	item   *item // nil for a custom method
	conn   *connection

	// What a client of the stateless era has sent back with its request.
	hasState, hasAnswers bool
	asking               atomic.Int32 // how many of its questions are open
}

// ServeMCP sends the request upstream. It is sent a second time only if the server
// has turned it away for a lost session, and then only if the item is still the same.
func (it *item) ServeMCP(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	u := it.upstream
	result, notRun, err := it.serve(ctx, req)
	if notRun && it.isCurrent(ctx) {
		result, _, err = it.serve(ctx, req)
	}
	if it.listing == "" && (errors.Is(err, protocol.ErrResourceNotFound) || errors.Is(err, protocol.ErrInvalidParams)) {
		return nil, protocol.ResourceNotFound(req.Name()) // in the words that a hidden resource gets
	}
	if err != nil {
		return nil, err
	}
	u.keepLinksWorking(ctx, req, result)
	return result, nil
}

// ReturnsFreshResults implements [pipeline.FreshHandler].
func (*item) ReturnsFreshResults() {}

func (it *item) isCurrent(ctx context.Context) bool {
	if it.entry.Kind != pipeline.KindTool {
		return true
	}
	now, _ := it.upstream.find(ctx, it.entry.Kind, it.entry.Name)
	return now != nil && now.listing == it.listing && now.stateless == it.stateless
}

// successor returns the same item in the upstream that has replaced its own, or nil.
// One that differs will not do, since middleware has judged this one.
func (it *item) successor(ctx context.Context) *item {
	next := it.upstream.successor.Load()
	if next == nil {
		return nil
	}
	now, _ := next.find(ctx, it.entry.Kind, it.entry.Name)
	if now == nil || now.listing != it.listing || now.stateless != it.stateless || now.withheld() {
		return nil
	}
	return now
}

func (it *item) serve(ctx context.Context, req *pipeline.Request) (result pipeline.Result, notRun bool, err error) {
	conn, err := it.upstream.acquire(ctx, req)
	if err != nil {
		if next := it.successor(ctx); next != nil {
			return next.serve(ctx, req)
		}
		return nil, false, it.upstream.unavailable(ctx, err)
	}
	defer conn.release()
	c := &call{ctx: ctx, req: req, item: it, conn: conn}
	if err := c.prepare(); err != nil {
		return nil, false, err
	}
	if !conn.version.Stateless() || !conn.hasOwnResponses() {
		defer conn.calls.add(c)()
	}
	if conn.version.Stateless() {
		result, err = c.runRounds()
	} else {
		result, err = c.runInSession()
	}
	if own, ok := errors.AsType[askError](err); ok {
		return nil, false, own.error
	}
	if err != nil {
		return nil, conn.wasNotRun(err) && !errors.As(err, new(*client.TaskError)), conn.failure(ctx, err)
	}
	return result, false, nil
}

// prepare builds the upstream request from the client's, as middleware has left it.
func (c *call) prepare() error {
	req := c.req
	params := req.Params()
	c.Method, c.Params, c.Headers = req.Method, params.Rest(), c.item.entry.Headers
	c.OnNotification, c.Answer = c.notified, c.ask
	c.hasState = c.takeParam("requestState")
	c.hasAnswers = c.takeParam("inputResponses")
	c.takeParam("task")
	var meta map[string]jsontext.Value
	if params.Meta != nil {
		if err := json.Unmarshal(params.Meta, &meta); err != nil {
			return err
		}
	}
	c.prepareMeta(meta)

	if req.Method == protocol.MethodReadResource {
		target, _ := req.Target()
		c.Name = target.URI // the spelling that filters have judged
		return nil
	}
	arguments, err := req.Arguments()
	c.Name = c.item.own
	if params.Arguments != nil || string(arguments) != "{}" {
		c.Arguments = arguments
	}
	return err
}

// takeParam removes a member that is for this server alone, and reports whether it had a value.
func (c *call) takeParam(name string) bool {
	value := c.Params[name]
	delete(c.Params, name)
	return value != nil && value.Kind() != jsontext.KindNull
}

// prepareMeta replaces the members of _meta that concern only one hop.
func (c *call) prepareMeta(meta map[string]jsontext.Value) {
	if meta[protocol.MetaProgressToken] != nil {
		c.OnProgress = c.progressed
	}
	if session := c.req.Session(); !c.req.Version.Stateless() && session != nil {
		c.LogLevel = session.LogLevel()
	} else if level := meta[protocol.MetaLogLevel]; level != nil {
		_ = json.Unmarshal(level, &c.LogLevel) // the server has checked it
	}
	capabilities := meta[protocol.MetaClientCapabilities]
	for _, key := range [...]string{protocol.MetaProgressToken, protocol.MetaVersion, protocol.MetaClientInfo, protocol.MetaClientCapabilities, protocol.MetaLogLevel} {
		delete(meta, key)
	}
	c.Meta = meta
	c.Capabilities = capabilities
	if !c.req.Version.Stateless() {
		c.Capabilities = declaredCapabilities(c.req)
	}
}

func (c *call) setParam(name string, value jsontext.Value) {
	if c.Params == nil {
		c.Params = map[string]jsontext.Value{}
	}
	c.Params[name] = value
}

func (c *call) progressed(p protocol.ProgressParams) {
	pipeline.Progress(c.ctx, p.Progress, p.Total, p.Message)
}

// notified passes on a notification that belongs to the call.
func (c *call) notified(n client.Notification) {
	switch n.Method {
	case protocol.NotifyProgress, protocol.NotifyCancelled, protocol.NotifyResourceUpdated, protocol.NotifyAcknowledged, protocol.NotifyTask, notifyTaskStatus:
		return // the client package delivers these
	case protocol.NotifyMessage:
		if message, ok := logMessage(n); !ok || !c.LogLevel.Admits(message.Level) {
			return
		}
	}
	if c.conn.noteChange(n.Method) {
		return
	}
	var params any
	if n.Params != nil {
		params = n.Params
	}
	_ = pipeline.Notify(c.ctx, n.Method, params) // the client may be gone
}

func logMessage(n client.Notification) (protocol.LogParams, bool) {
	message := protocol.LogParams{Data: new(jsontext.Value("null"))}
	return message, n.Method == protocol.NotifyMessage && json.Unmarshal(n.Params, &message) == nil
}

// runInSession serves the call with a server of the handshake era, whose questions come while it runs.
func (c *call) runInSession() (pipeline.Result, error) {
	run := c.send
	if c.item.needsTask {
		run = c.runAsOlderTask
	}
	result, err := run()
	if cause := context.Cause(c.ctx); errors.As(cause, new(askError)) {
		return nil, cause
	}
	return result, err
}

func (c *call) send() (pipeline.Result, error) {
	response, err := c.conn.client.Send(c.ctx, &c.Request)
	if err != nil {
		return nil, err
	}
	return response.Parse()
}

// Tasks in revision 2025-11-25 have methods of their own.
const (
	methodTaskResult = "tasks/result"
	notifyTaskStatus = "notifications/tasks/status"
	metaRelatedTask  = "io.modelcontextprotocol/related-task"
)

// runAsOlderTask calls a tool as a task of revision 2025-11-25, and waits for its result.
func (c *call) runAsOlderTask() (pipeline.Result, error) {
	c.setParam("task", jsontext.Value("{}"))
	response, err := c.conn.client.Send(c.ctx, &c.Request)
	if err != nil {
		return nil, err
	}
	var created struct {
		Task struct {
			ID jsontext.Value `json:"taskId"`
		} `json:"task"`
	}
	if json.Unmarshal(response.Raw, &created) != nil || created.Task.ID == nil {
		return response.Parse()
	}
	wait := c.Request
	wait.Name, wait.Arguments = "", nil
	wait.Method, wait.Meta, wait.Params = methodTaskResult, nil, map[string]jsontext.Value{"taskId": created.Task.ID}
	response, err = c.conn.client.Send(c.ctx, &wait)
	if c.ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), time.Second)
		defer cancel()
		_, _ = c.conn.request(ctx, protocol.MethodCancelTask, wait.Params) // it may have ended
	}
	if err != nil {
		return nil, &client.TaskError{ID: string(created.Task.ID), Err: err}
	}
	result, err := withoutMeta(response.Raw, metaRelatedTask) // the client knows of no task
	if err != nil {
		return nil, err
	}
	return protocol.ParseResult(c.Method, result)
}
