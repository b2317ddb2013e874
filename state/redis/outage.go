package redis

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const retryEvery = 100 * time.Millisecond

var probeScript = newScript("#!lua flags=allow-oom\nreturn 1")

// A downError is the refusal of a call that was not sent.
type downError struct{ cause error }

func (e downError) Error() string { return "still unavailable: " + e.cause.Error() }

// shard names the server that has a key, so that one failed node of a Cluster
// does not stop calls to the others. "" stands for all of Redis.
func (b *Backend) shard(ctx context.Context, key string) string {
	if b.cluster != nil {
		if node, err := b.cluster.MasterForKey(ctx, key); err == nil {
			return node.Options().Addr
		}
	}
	return ""
}

// An outage is the trouble of one shard, from a failed call until a probe succeeds.
type outage struct {
	refusal  atomic.Pointer[downError] // nil while it is only suspected
	answered atomic.Bool               // a call has succeeded during the latest probe
}

// outage returns the trouble of the server that has key, or nil.
func (b *Backend) outage(ctx context.Context, key string) *outage {
	b.mu.RLock()
	calm, o := len(b.outages) == 0, b.outages[""]
	b.mu.RUnlock()
	if calm || o != nil {
		return o
	}
	shard := b.shard(ctx, key)
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.outages[shard]
}

// suspect has the server of a failed call probed. Calls are refused only once a
// probe has failed while none of them succeeded: one that is too large, or a pool
// that is busy, must not fail the others.
func (b *Backend) suspect(key string, err error) {
	if errors.As(err, new(downError)) || errors.Is(err, redis.ErrClosed) {
		return
	}
	go func() {
		found, _ := b.promptly(context.Background(), func(ctx context.Context) (any, error) { return b.shard(ctx, key), nil })
		shard, _ := found.(string)
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.outages[shard] == nil {
			b.outages[shard] = new(outage)
			go b.probe(b.outages[shard], shard, key)
		}
	}()
}

// probe returns when key can be written again, or the client has been closed.
func (b *Backend) probe(o *outage, shard, key string) {
	var down bool
	for {
		_, err := b.promptly(context.Background(), func(ctx context.Context) (any, error) {
			return b.send(ctx, probeScript, []string{key}, nil)
		})
		if err == nil || errors.Is(err, redis.ErrClosed) {
			down = o.refusal.Load() != nil && err == nil
			break
		}
		if !o.answered.Swap(false) {
			o.refusal.Store(&downError{err})
		}
		if b.cluster != nil {
			b.cluster.ReloadState(context.Background()) // another node may have taken over
		}
		time.Sleep(retryEvery)
	}
	// Let subscriptions come back first, so that one outage is reported once and
	// the first calls after it get their answers from other replicas.
	for start := time.Now(); down && time.Since(start) < callTimeout && slices.ContainsFunc(b.subscribed(), (*subscription).broken); {
		time.Sleep(retryEvery / 10)
	}
	b.mu.Lock()
	delete(b.outages, shard)
	b.mu.Unlock()
	if down {
		for _, s := range b.subscribed() {
			s.reportGap()
		}
	}
}

// down reports whether there is an outage, whose end will report a gap to all.
func (b *Backend) down() bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, o := range b.outages {
		if o.refusal.Load() != nil {
			return true
		}
	}
	return false
}

func (b *Backend) subscribed() []*subscription {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Collect(maps.Keys(b.subscriptions))
}
