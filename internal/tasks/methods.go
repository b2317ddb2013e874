package tasks

import (
	"context"
	"errors"
	"time"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

// unfinished returns the task that req names, or nil if that has ended.
func (s *Service) unfinished(ctx context.Context, req *pipeline.Request) (*protocol.Task, error) {
	if err := req.ClientCapabilities().CheckTasks(req.Version); err != nil {
		return nil, err
	}
	found, err := s.load(ctx, req, req.Name())
	return found.live, err
}

// Get answers tasks/get.
func (s *Service) Get(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	if err := req.ClientCapabilities().CheckTasks(req.Version); err != nil {
		return nil, err
	}
	task, free, err := s.Load(ctx, req, req.Name())
	defer free() // From here on, it is paid for as any result is.
	if err != nil {
		return nil, err
	}
	return task, nil
}

// Cancel answers tasks/cancel.
func (s *Service) Cancel(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	task, err := s.unfinished(ctx, req)
	if err != nil || task == nil {
		return nil, err
	}
	task.Status, task.StatusMessage = protocol.TaskCancelled, "the client cancelled the task"
	return nil, storeError(s.conclude(ctx, task))
}

// Update answers tasks/update. It records the answers to questions that are open, and ignores the rest.
func (s *Service) Update(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	task, err := s.unfinished(ctx, req)
	if err != nil || task == nil {
		return nil, err
	}
	var params jsonrpc.InputParams
	if err := wiring.Of(req).Params.Decode(&params); err != nil {
		return nil, err
	}
	for key, answer := range params.Answers {
		if _, open := task.InputRequests[key]; !open {
			continue
		}
		field := answerPrefix + key
		err := s.store.Put(ctx, taskKey(task.ID), state.Change{Set: map[string]string{field: string(answer)}, Unless: field})
		if err != nil && !errors.Is(err, state.ErrConflict) {
			return nil, storeError(err)
		}
	}
	s.announce(ctx, task.ID)
	return nil, nil
}

// Watch blocks until ctx is done. Meanwhile it reads the tasks that a client
// follows without polling, so that one whose runner has died is found out.
func (s *Service) Watch(ctx context.Context, req *pipeline.Request, ids []string) {
	for len(ids) > 0 {
		select {
		case <-ctx.Done():
			return
		case <-time.After(leaseTTL / 2):
		}
		var unfinished []string
		for _, id := range ids {
			found, err := s.load(ctx, req, id)
			if errors.Is(err, protocol.ErrUnavailable) || err == nil && found.live != nil {
				unfinished = append(unfinished, id)
			}
		}
		ids = unfinished
	}
	<-ctx.Done()
}
