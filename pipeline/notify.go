package pipeline

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/protocol"
)

// ErrNoListener is returned for a notification that has no client to go to.
var ErrNoListener = protocol.ErrTransport.Withf("no client is listening")

// Notify sends the client of ctx's request a notification. params is nil or
// encodes to a JSON object. It returns [ErrNoListener] if there is no client,
// or the request has ended.
func Notify(ctx context.Context, method string, params any) error {
	return FromContext(ctx).notify(ctx, method, params)
}

func (r *Request) notify(ctx context.Context, method string, params any) error {
	w := wiring.Of(r).outermost()
	// The stream of a subscriptions/listen request holds only what was subscribed to.
	if w.Peer == nil || r.Method == protocol.MethodListen {
		return ErrNoListener
	}
	if waiter := w.detachedWaiter(); waiter != nil {
		return relay(ctx, waiter, &wiring.Notice{Method: method}, params)
	}
	params, err := wiring.Of(r).InterceptParams(method, params)
	if err != nil {
		return err
	}
	return w.Peer.Notify(ctx, method, params)
}

// Progress reports how far the request has got. total is 0 if unknown. A report
// that is no further than the last is dropped, as MCP requires. After the first
// 100, reports that come faster than 100 a second are merged, and the last always
// arrives. If the client did not ask for progress, a report goes to the server's
// log at debug level.
func Progress(ctx context.Context, progress, total float64, message string) {
	r := FromContext(ctx)
	w := wiring.Of(r).outermost()
	report := protocol.ProgressParams{Token: w.meta().ProgressToken, Progress: progress, Total: total, Message: message}
	err := error(ErrNoListener)
	if task, ok := w.Peer.(wiring.TaskPeer); ok && task.Began() {
		err = w.setTaskProgress(task, report)
	} else if waiter := w.detachedWaiter(); waiter != nil {
		err = waiter.Relay(ctx, &wiring.Notice{Progress: &wiring.Progress{Done: progress, Total: total, Message: message}})
	} else if !report.Token.IsZero() {
		err = r.sendProgress(ctx, report)
	}
	if err != nil {
		r.LogFields(r.Server.Logger.Debug().Ctx(ctx)).Float64("progress", progress).Float64("total", total).Msg(message)
	}
}

func (w *requestWires) setTaskProgress(task wiring.TaskPeer, report protocol.ProgressParams) error {
	if w.Intercepted() {
		report.Token = protocol.IntID(0) // a task needs no token, but the message has one
		body, err := encode.Marshal(report)
		if err != nil {
			return err
		}
		out := Outgoing{Method: protocol.NotifyProgress, Body: body}
		if err := w.Intercept(&out); err != nil {
			return err
		}
		report = protocol.ProgressParams{}
		if err := json.Unmarshal(out.Body, &report); err != nil {
			return err
		}
	}
	task.SetProgress(report.Progress, report.Total, report.Message)
	return nil
}

func (r *Request) sendProgress(ctx context.Context, report protocol.ProgressParams) error {
	x := wiring.Of(r).needExtra()
	x.progressMu.Lock() // held while sending, to keep reports in order
	defer x.progressMu.Unlock()
	if x.progress != nil && report.Progress <= *x.progress {
		return nil
	}
	sent := report.For(r.Version)
	err := r.notify(ctx, protocol.NotifyProgress, sent)
	if err == nil {
		x.progress = &sent.Progress
	}
	return err
}

// Log sends data, a string or any value that encodes as JSON, to the client's
// log. If the client does not want that level, it goes to the server's log.
func Log(ctx context.Context, level protocol.LogLevel, data any) {
	r := FromContext(ctx)
	if r.sendLog(ctx, level, data) == nil {
		return
	}
	event := r.LogFields(r.Server.Logger.WithLevel(serverLevel(level)).Ctx(ctx))
	if text, ok := data.(string); ok {
		event.Msg(text)
	} else if encoded, err := encode.Marshal(data); err != nil {
		event.Err(err).Msg("log data could not be encoded")
	} else {
		event.RawJSON("data", encoded).Send()
	}
}

func (r *Request) sendLog(ctx context.Context, level protocol.LogLevel, data any) error {
	if waiter := wiring.Of(r).detachedWaiter(); waiter != nil {
		return relay(ctx, waiter, &wiring.Notice{Level: level}, data)
	}
	if !r.wantedLevel().Admits(level) {
		return ErrNoListener
	}
	return r.notify(ctx, protocol.NotifyMessage, &protocol.LogParams{Level: level, Data: data})
}

// wantedLevel returns the least level of log message that the client wants, or "" for none.
func (r *Request) wantedLevel() protocol.LogLevel {
	if r.Version.Stateless() {
		return wiring.Of(r).meta().LogLevel
	}
	if s := r.Session(); s != nil {
		return s.LogLevel()
	}
	return ""
}

func serverLevel(level protocol.LogLevel) zerolog.Level {
	switch level {
	case protocol.LevelDebug:
		return zerolog.DebugLevel
	case protocol.LevelInfo, protocol.LevelNotice:
		return zerolog.InfoLevel
	case protocol.LevelWarning:
		return zerolog.WarnLevel
	}
	return zerolog.ErrorLevel
}
