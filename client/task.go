package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/protocol"
)

// ErrTaskCancelled is wrapped by the error of a call whose task was cancelled by
// someone else than the caller.
var ErrTaskCancelled = errors.New("the task was cancelled")

// A TaskError says that a call stopped waiting for its task, whose outcome is
// therefore unknown. [Client.AwaitTask] can take it up again.
type TaskError struct {
	ID  string // of the task
	Err error  // why the call stopped waiting
}

// Error names the task and the cause.
func (e *TaskError) Error() string { return fmt.Sprintf("waiting for task %.100s: %v", e.ID, e.Err) }

// Unwrap returns the cause.
func (e *TaskError) Unwrap() error { return e.Err }

// AwaitTask waits for the task of a [TaskError], answers its questions, and
// returns its result as [Client.CallTool] would have. Any client of the same
// caller can do that. When ctx ends, the task runs on.
func (c *Client) AwaitTask(ctx context.Context, id string) (*protocol.CallToolResult, error) {
	data, err := c.follow(ctx, &taskState{ID: id}, request{progress: c.options.progress(ctx)})
	if err != nil {
		return nil, err
	}
	return resultOf[protocol.CallToolResult](Response{Raw: data, method: protocol.MethodCallTool})
}

// A taskState is what the client needs of a [protocol.Task].
type taskState struct {
	ID             string                       `json:"taskId"`
	Status         protocol.TaskStatus          `json:"status"`
	StatusMessage  string                       `json:"statusMessage"`
	TTLMs          float64                      `json:"ttlMs"` // 0 if it has no limit
	PollIntervalMs float64                      `json:"pollIntervalMs"`
	InputRequests  map[string]protocol.Question `json:"inputRequests"`
	Result         jsontext.Value               `json:"result"`
	Error          jsontext.Value               `json:"error"`
}

func (t *taskState) pollInterval() time.Duration {
	const shortest, usual, longest = 10, 1000, 3_600_000
	return time.Duration(min(max(cmp.Or(t.PollIntervalMs, usual), shortest), longest)) * time.Millisecond
}

// outcome returns the result of a task that has ended.
func (t *taskState) outcome() (jsontext.Value, error) {
	switch {
	case t.Status == protocol.TaskCompleted:
		return t.Result, nil
	case t.Status == protocol.TaskCancelled:
		return nil, fmt.Errorf("%w: %.200q", ErrTaskCancelled, t.StatusMessage)
	case encode.OrNil(t.Error) != nil:
		if failure := protocol.RemoteError(t.Error); failure != nil {
			return nil, failure
		}
	}
	return nil, fmt.Errorf("the task ended as %.40q: %.200q", t.Status, t.StatusMessage)
}

// followCreated follows the task that a call has started. It cancels the task if
// the caller has, or cannot answer a question.
func (c *Client) followCreated(ctx context.Context, created jsontext.Value, r request) (Response, error) {
	task := new(taskState)
	if err := decodeResult(protocol.MethodCallTool, created, task); err != nil {
		return Response{}, err
	}
	data, err := c.follow(ctx, task, r)
	if errors.As(err, new(*TaskError)) && (ctx.Err() != nil || errors.As(err, new(answerError))) {
		cancelTask(ctx, c.current.Load(), task.ID)
	}
	return Response{Raw: data, method: r.method}, err
}

type taskParams struct {
	ID string `json:"taskId"`
	jsonrpc.InputParams
}

// cancelTask makes one short attempt, also if ctx has ended.
func cancelTask(ctx context.Context, s *session, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	_ = s.call(ctx, protocol.MethodCancelTask, taskParams{ID: id}, nil)
}

// follow waits for the outcome of a task.
func (c *Client) follow(ctx context.Context, task *taskState, r request) (jsontext.Value, error) {
	w := &taskWatch{client: c, id: task.ID, last: task, report: r.progress, own: r.answer, answered: map[string]bool{}, announced: make(chan *taskState, 1)}
	var listening sync.WaitGroup
	defer listening.Wait()
	ctx, cancel := joinContext(ctx, c.lifetime)
	defer cancel()
	var pause time.Duration // any other state than working has a result or a question to fetch at once
	if task.Status == protocol.TaskWorking {
		pause = task.pollInterval()
		listening.Go(func() { w.listen(ctx) })
	}
	for {
		if err := w.refresh(ctx, pause); err != nil {
			return nil, &TaskError{w.id, err}
		}
		if w.last.Status.Final() {
			return w.last.outcome()
		}
		w.reportStatus()
		if err := w.answer(ctx); err != nil {
			return nil, &TaskError{w.id, err}
		}
		pause = w.last.pollInterval()
	}
}

// A taskWatch follows one task.
type taskWatch struct {
	client    *Client
	id        string
	last      *taskState
	announced chan *taskState // holds the latest state that the server has announced
	answered  map[string]bool // a question may still be shown after its answer

	own      AnswerFunc // of the request, or nil
	report   func(protocol.ProgressParams)
	reported protocol.ProgressParams
}

// listen saves waiting for the next poll, where the server announces tasks.
func (w *taskWatch) listen(ctx context.Context) {
	_ = w.client.current.Load().listen(ctx, protocol.Interests{TaskIDs: []string{w.id}}, func(method string, change *changeParams) {
		if method != protocol.NotifyTask || change.ID != w.id {
			return
		}
		select {
		case <-w.announced: // the older state is of no more use
		default:
		}
		select {
		case w.announced <- &change.taskState:
		default:
		}
	})
}

// refresh takes the next state that is announced, or asks for it after pause.
func (w *taskWatch) refresh(ctx context.Context, pause time.Duration) error {
	select {
	case w.last = <-w.announced:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pause):
	}
	task := new(taskState)
	if err := w.call(ctx, protocol.MethodGetTask, nil, task); err != nil {
		return err
	}
	w.last = task
	return nil
}

// taskCallTimeout bounds one attempt, which an outage may leave without any answer.
const taskCallTimeout = time.Minute

// call sends a request about the task, which does no harm if it arrives twice.
// Through an outage it tries again for as long as the server would keep the task.
func (w *taskWatch) call(ctx context.Context, method string, answers map[string]jsontext.Value, result any) error {
	params, start := taskParams{w.id, jsonrpc.InputParams{Answers: answers}}, time.Now()
	for backoff := minRetry; ; backoff = min(2*backoff, maxBackoff) {
		err := w.attempt(ctx, method, params, result)
		if err == nil {
			return nil
		}
		expired := w.last.TTLMs > 0 && float64(time.Since(start).Milliseconds()) > w.last.TTLMs
		lost := w.client.redial == nil && w.client.current.Load().lifetime.Err() != nil
		if !temporary(err) || expired || lost {
			return err
		}
		if err := sleep(ctx, jitter(backoff)); err != nil {
			return err
		}
	}
}

func (w *taskWatch) attempt(ctx context.Context, method string, params taskParams, result any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, taskCallTimeout, disconnected(errNoReply))
	defer cancel()
	s, err := w.client.session(ctx)
	if err != nil {
		return err
	}
	return s.call(ctx, method, params, result)
}

func (w *taskWatch) reportStatus() {
	if message := w.last.StatusMessage; w.report != nil && message != "" && message != w.reported.Message {
		w.reported = protocol.ProgressParams{Progress: w.reported.Progress + 1, Message: message}
		w.report(w.reported)
	}
}

// An answerError is the failure of the application to answer a question.
type answerError struct{ error }

func (e answerError) Unwrap() error { return e.error }

// answer answers the open questions that it has not answered before.
func (w *taskWatch) answer(ctx context.Context) error {
	questions := w.last.InputRequests
	maps.DeleteFunc(questions, func(key string, _ protocol.Question) bool { return w.answered[key] })
	if len(questions) == 0 {
		return nil
	}
	answers, err := w.client.options.answerAll(ctx, w.own, questions)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return answerError{err}
	}
	for key := range answers {
		w.answered[key] = true
	}
	return w.call(ctx, protocol.MethodUpdateTask, answers, nil)
}
