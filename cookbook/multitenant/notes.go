package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpipe/mcpipe/protocol"
)

// A noteStore keeps each tenant's notes.
type noteStore interface {
	add(ctx context.Context, tenant, text string) error
	list(ctx context.Context, tenant string) ([]string, error)
	clear(ctx context.Context, tenant string) error
}

type memoryNotes struct {
	mu    sync.Mutex
	notes map[string][]string
}

func (m *memoryNotes) add(_ context.Context, tenant, text string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.notes == nil {
		m.notes = map[string][]string{}
	}
	m.notes[tenant] = append(m.notes[tenant], text)
	return nil
}

func (m *memoryNotes) list(_ context.Context, tenant string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.notes[tenant]), nil
}

func (m *memoryNotes) clear(_ context.Context, tenant string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.notes, tenant)
	return nil
}

type redisNotes struct{ client *redis.Client }

func notesKey(tenant string) string { return "multitenant-notes:v1:" + tenant }

func (r redisNotes) add(ctx context.Context, tenant, text string) error {
	return r.do(ctx, func(ctx context.Context) error { return r.client.RPush(ctx, notesKey(tenant), text).Err() })
}

func (r redisNotes) list(ctx context.Context, tenant string) (notes []string, err error) {
	err = r.do(ctx, func(ctx context.Context) error {
		notes, err = r.client.LRange(ctx, notesKey(tenant), 0, -1).Result()
		return err
	})
	return notes, err
}

func (r redisNotes) clear(ctx context.Context, tenant string) error {
	return r.do(ctx, func(ctx context.Context) error { return r.client.Del(ctx, notesKey(tenant)).Err() })
}

// do turns an outage into a prompt 503, which tells clients to try again.
func (redisNotes) do(ctx context.Context, command func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := command(ctx); err != nil {
		return protocol.ErrUnavailable.Withf("the notes are unavailable; try again").WithCause(err)
	}
	return nil
}
