package tasks

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mcpipe/mcpipe/internal/announce"
	"github.com/mcpipe/mcpipe/internal/budget"
	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

// The fields of a task's record. Only its runner writes the live state, and
// whoever first writes the final state decides how the task ended.
const (
	recordFormat = "1"
	fieldOwner   = "owner"
	fieldLive    = "live"
	fieldFinal   = "final"
	answerPrefix = "answer:"
)

// A runner renews its task's lease at each heartbeat. A task whose lease has lapsed has lost its runner.
const (
	heartbeat = 2 * time.Second
	leaseTTL  = 10 * time.Second
)

func taskKey(id string) state.Key  { return state.Key{Kind: "task", ID: id} }
func leaseKey(id string) state.Key { return state.Key{Kind: "lease", ID: id} }

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// storeError returns an error of the store as the client gets it.
func storeError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, state.ErrNotFound):
		return protocol.ErrTaskNotFound.Withf("task not found: it is unknown, has expired, or has made room for newer ones")
	case errors.Is(err, wiring.ErrStoreFull):
		return protocol.ErrUnavailable.Withf("the server has no room to keep this, and this caller holds the most; try again").WithCause(err)
	}
	return protocol.ErrUnavailable.Withf("the task store is unavailable; try again").WithCause(err)
}

// A snapshot is a task as its record has it. One that has ended is left encoded,
// because its result may be large, and most readers only need to know that it has.
type snapshot struct {
	live  *protocol.Task // nil if the task has ended
	final string
}

// Check returns nil if the caller of req has a task of that id.
func (s *Service) Check(ctx context.Context, req *pipeline.Request, id string) error {
	_, err := s.load(ctx, req, id)
	return err
}

// Load returns a task as its owner sees it. To anyone else it does not exist. A
// large result is paid for by req, until free is called.
func (s *Service) Load(ctx context.Context, req *pipeline.Request, id string) (task *protocol.Task, free func(), err error) {
	const copies = 4 // from the store, as bytes, decoded, and encoded again
	free = func() {}
	found, err := s.load(ctx, req, id)
	if memory := wiring.Of(req).Memory; memory != nil && len(found.final) > budget.Small {
		// The record is read again afterwards, so that no copy is held while waiting.
		size := copies * len(found.final)
		if err := memory.Reserve(ctx, size); err != nil {
			return nil, free, err
		}
		free = func() { memory.Free(size) }
		found, err = s.load(ctx, req, id)
	}
	if err != nil || found.live != nil {
		return found.live, free, err
	}
	task = new(protocol.Task)
	return task, free, storeError(json.Unmarshal([]byte(found.final), task))
}

// load reads a task, and records that it has failed if its runner is gone.
func (s *Service) load(ctx context.Context, req *pipeline.Request, id string) (snapshot, error) {
	route := catalog.RouteOf(req)
	route.Identify(ctx)
	found, err := s.read(ctx, req, id)
	if errors.Is(err, state.ErrNotFound) {
		return found, route.NotOwned(storeError(err))
	}
	if err != nil || found.live == nil || s.presumedAlive(id) {
		return found, storeError(err)
	}
	_, err = s.store.Get(ctx, leaseKey(id), 0)
	if !errors.Is(err, state.ErrNotFound) {
		return found, storeError(err)
	}
	fail(found.live, protocol.ErrInternal.Withf("the server that was running the task has stopped; it may have done part of the work"))
	if err := s.conclude(ctx, found.live); err != nil {
		return snapshot{}, storeError(err)
	}
	found, err = s.read(ctx, req, id) // it may have ended in another way just now
	return found, storeError(err)
}

func (s *Service) read(ctx context.Context, req *pipeline.Request, id string) (snapshot, error) {
	if len(id) > 64 {
		return snapshot{}, state.ErrNotFound
	}
	record, err := s.store.Get(ctx, taskKey(id), 0)
	if err == nil {
		err = record.CheckFormat(recordFormat)
	}
	if err != nil {
		return snapshot{}, err
	}
	if !catalog.RouteOf(req).Owns(record.Fields[fieldOwner]) {
		return snapshot{}, state.ErrNotFound
	}
	if final, ok := record.Fields[fieldFinal]; ok {
		return snapshot{final: final}, nil
	}
	task := new(protocol.Task)
	err = json.Unmarshal([]byte(record.Fields[fieldLive]), task)
	for key := range task.InputRequests {
		if _, answered := record.Fields[answerPrefix+key]; answered {
			delete(task.InputRequests, key)
		}
	}
	if len(task.InputRequests) == 0 {
		task.Status, task.InputRequests = protocol.TaskWorking, nil
	}
	return snapshot{live: task}, err
}

// create writes the lease and the record of a new task.
func (s *Service) create(ctx context.Context, task *protocol.Task, owner string) error {
	live, err := task.AppendJSON(nil, protocol.V20260728)
	if err != nil {
		return err
	}
	if err := s.renewLease(ctx, task.ID); err != nil {
		return err
	}
	fields := map[string]string{state.FormatField: recordFormat, fieldOwner: owner, fieldLive: string(live)}
	return s.store.Put(ctx, taskKey(task.ID), state.Change{Set: fields, TTL: s.cfg.TTL})
}

func (s *Service) renewLease(ctx context.Context, id string) error {
	return s.store.Put(ctx, leaseKey(id), state.Change{Set: map[string]string{state.FormatField: recordFormat}, TTL: leaseTTL})
}

// conclude records how a task ended, unless that has been recorded already.
func (s *Service) conclude(ctx context.Context, task *protocol.Task) error {
	task.InputRequests = nil
	err := s.write(ctx, fieldFinal, task, nil)
	if errors.Is(err, state.ErrConflict) {
		return nil
	}
	return err
}

// write stores task in a field of its record and removes others, unless the task has ended.
func (s *Service) write(ctx context.Context, field string, task *protocol.Task, remove []string) error {
	task.LastUpdatedAt = now()
	data, err := task.AppendJSON(nil, protocol.V20260728)
	if err != nil {
		return err
	}
	err = s.store.Put(ctx, taskKey(task.ID), state.Change{Set: map[string]string{field: string(data)}, Delete: remove, Unless: fieldFinal})
	if err == nil {
		s.announce(ctx, task.ID)
	}
	return err
}

// announce may fail, since the runner reads its record at each heartbeat anyway.
func (s *Service) announce(ctx context.Context, id string) {
	_ = s.cfg.Hub.Publish(ctx, &announce.Event{Task: id})
}

// fail makes task one that has ended with fault.
func fail(task *protocol.Task, fault *protocol.Error) {
	task.Status, task.StatusMessage, task.Result = protocol.TaskFailed, fault.Message, nil
	var err error
	task.Error, err = encode.Marshal(fault)
	if err != nil {
		fail(task, fault.WithData(nil))
	}
}
