package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/protocol"
)

// ErrTaskCancelled is wrapped by the error of a call whose task was cancelled by
// someone else than the caller.
var ErrTaskCancelled = errors.New("the task was cancelled")

// await follows a task to its end. If it gives up sooner, it cancels the task.
func (c *Client) await(ctx context.Context, created jsontext.Value, report func(protocol.ProgressParams)) (jsontext.Value, error) {
	task := new(protocol.Task)
	if err := decode(protocol.MethodCallTool, created, task); err != nil {
		return nil, err
	}
	ctx, cancel := within(ctx, c.life)
	defer cancel()
	w := &taskWatch{c: c, id: task.ID, report: report, answered: map[string]bool{}, news: make(chan *protocol.Task, 1)}
	if task.Status == protocol.TaskWorking { // otherwise there is a result or a question to fetch at once
		w.interval = pollInterval(task)
		listening := make(chan struct{})
		go w.listen(ctx, listening)
		defer func() {
			cancel()
			<-listening
		}()
	}
	task, err := w.follow(ctx)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
		defer cancel()
		_ = w.call(ctx, protocol.MethodCancelTask, nil, nil)
		return nil, err
	}
	switch {
	case task.Status == protocol.TaskCompleted:
		return task.Result, nil
	case task.Status == protocol.TaskCancelled:
		return nil, fmt.Errorf("%w: %.200q", ErrTaskCancelled, task.StatusMessage)
	case task.Error != nil:
		return nil, remote(task.Error)
	}
	return nil, fmt.Errorf("the task ended as %.40q: %.200q", task.Status, task.StatusMessage)
}

func pollInterval(task *protocol.Task) time.Duration {
	return time.Duration(min(max(cmp.Or(task.PollIntervalMs, 1000), 10), time.Hour.Milliseconds())) * time.Millisecond
}

type taskWatch struct {
	c        *Client
	id       string
	interval time.Duration
	news     chan *protocol.Task // the latest state that the server has announced
	answered map[string]bool     // a question may still be shown after its answer

	report   func(protocol.ProgressParams)
	reported protocol.ProgressParams
}

func (w *taskWatch) call(ctx context.Context, method string, answers map[string]jsontext.Value, result any) error {
	s, err := w.c.session(ctx)
	if err != nil {
		return err
	}
	return s.call(ctx, method, struct {
		ID string `json:"taskId"`
		protocol.InputParams
	}{w.id, protocol.InputParams{Answers: answers}}, result)
}

// listen saves waiting for the next poll, where the server announces tasks.
func (w *taskWatch) listen(ctx context.Context, done chan<- struct{}) {
	defer close(done)
	_ = w.c.current.Load().listen(ctx, protocol.Interests{TaskIDs: []string{w.id}}, func(method string, change *changeParams) {
		if method == protocol.NotifyTask && change.Task != nil && change.ID == w.id {
			select {
			case <-w.news:
			default:
			}
			select {
			case w.news <- change.Task:
			default:
			}
		}
	})
}

func (w *taskWatch) follow(ctx context.Context) (*protocol.Task, error) {
	for failures := 0; ; {
		task := new(protocol.Task)
		var err error
		select {
		case task = <-w.news:
		case <-time.After(w.interval):
			err = w.call(ctx, protocol.MethodGetTask, nil, task)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		w.interval = pollInterval(task)
		if err != nil {
			if failures++; failures == resumeAttempts || !temporary(err) || w.c.redial == nil && errors.Is(err, ErrDisconnected) {
				return nil, err
			}
			continue // looking at a task does no harm, however often
		}
		if failures = 0; task.Status.Final() {
			return task, nil
		}
		if w.report != nil && task.StatusMessage != "" && task.StatusMessage != w.reported.Message {
			w.reported = protocol.ProgressParams{Progress: w.reported.Progress + 1, Message: task.StatusMessage}
			w.report(w.reported)
		}
		if err := w.answer(ctx, task.InputRequests); err != nil {
			return nil, err
		}
	}
}

func (w *taskWatch) answer(ctx context.Context, questions map[string]protocol.Question) error {
	maps.DeleteFunc(questions, func(key string, _ protocol.Question) bool { return w.answered[key] })
	answers, err := w.c.options.answerAll(ctx, questions)
	if len(answers) == 0 {
		return err
	}
	for key := range answers {
		w.answered[key] = true
	}
	return w.call(ctx, protocol.MethodUpdateTask, answers, nil)
}
