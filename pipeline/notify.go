package pipeline

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/mcpipe/mcpipe/protocol"
)

// Notify sends the client of ctx's request a notification. params is nil or
// encodes to a JSON object. It returns [ErrNoListener] if there is no client,
// or the request has ended.
func Notify(ctx context.Context, method string, params any) error {
	return FromContext(ctx).notify(ctx, method, params)
}

func (r *Request) notify(ctx context.Context, method string, params any) error {
	if r.Peer == nil || r.Method == protocol.MethodListen { // whose stream holds only what was subscribed to
		return ErrNoListener
	}
	return r.Peer.Notify(ctx, method, params)
}

// A ProgressWatcher is a [Peer] that takes progress reports itself, as a task does.
type ProgressWatcher interface {
	// WatchProgress reports whether it has taken the report.
	WatchProgress(protocol.ProgressParams) bool
}

// Progress reports how far the request has got. total is 0 if unknown. A report
// that is no further than the last is dropped, as MCP requires. If the client
// did not ask for progress, it goes to the server's log at debug level.
func Progress(ctx context.Context, progress, total float64, message string) {
	r := FromContext(ctx)
	report := protocol.ProgressParams{Token: r.params.Meta.ProgressToken, Progress: progress, Total: total, Message: message}
	if watcher, ok := r.Peer.(ProgressWatcher); ok && watcher.WatchProgress(report) {
		return
	}
	if report.Token.IsZero() || r.sendProgress(ctx, report) != nil {
		r.LogFields(r.Server.Logger.Debug()).Float64("progress", progress).Float64("total", total).Msg(message)
	}
}

func (r *Request) sendProgress(ctx context.Context, report protocol.ProgressParams) error {
	x := r.more()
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
	wanted := r.params.Meta.LogLevel
	if !r.Version.Stateless() {
		wanted = ""
		if s := r.Session(); s != nil {
			wanted = s.LogLevel()
		}
	}
	if wanted.Admits(level) && r.notify(ctx, protocol.NotifyMessage, &protocol.LogParams{Level: level, Data: data}) == nil {
		return
	}
	event := r.LogFields(r.Server.Logger.WithLevel(serverLevel(level)))
	if text, ok := data.(string); ok {
		event.Msg(text)
	} else {
		event.Interface("data", data).Send()
	}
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
