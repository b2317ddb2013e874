package middleware

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/mcpipe/mcpipe/internal/lru"
	"github.com/mcpipe/mcpipe/internal/share"
	"github.com/mcpipe/mcpipe/pipeline"
)

// A FilterCache reuses the views of a costly filter. Pass its Filter method to [Filter].
type FilterCache struct {
	filter pipeline.Filter
	key    Key
	ttl    time.Duration
	views  *lru.Cache[digest, pipeline.View]

	mu         sync.Mutex
	generation int // so that a view computed before an invalidation is not kept after it
}

// NewFilterCache keeps up to size views of filter, each for ttl. Requests with
// the same key share a view, so key must cover all that filter looks at. The key
// "" is never cached, nor is an error.
//
// A view may keep the request that it was made for in memory. So it counts once
// more toward size for each 16 KiB of that request's params and headers.
func NewFilterCache(filter pipeline.Filter, key Key, ttl time.Duration, size int) *FilterCache {
	if key == nil || ttl <= 0 || size <= 0 {
		panic("middleware: NewFilterCache needs a key, and a positive ttl and size")
	}
	return &FilterCache{filter: filter, key: key, ttl: ttl, views: lru.New[digest, pipeline.View](size)}
}

// Filter is a [pipeline.Filter].
func (c *FilterCache) Filter(ctx context.Context, req *pipeline.Request) (pipeline.View, error) {
	name := c.key(req)
	key := sha256.Sum256([]byte(name))
	if view, ok := c.views.Get(key); ok {
		return view, nil
	}
	c.mu.Lock()
	generation := c.generation
	c.mu.Unlock()
	view, err := c.filter(ctx, req)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && name != "" && generation == c.generation {
		c.views.PutFor(share.Of(req), key, view, 1+requestSize(req)/bytesPerView, time.Now().Add(c.ttl))
	}
	return view, err
}

const bytesPerView = 16 << 10

func requestSize(req *pipeline.Request) int {
	size := len(req.Params().Raw)
	if req.HTTP != nil {
		size += len(req.HTTP.RequestURI)
	}
	for name, values := range req.Header() {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return size
}

// Invalidate forgets the views of keys, or given none all views, in this process.
func (c *FilterCache) Invalidate(keys ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.generation++
	if len(keys) == 0 {
		c.views.Clear()
	}
	for _, key := range keys {
		c.views.Delete(sha256.Sum256([]byte(key)))
	}
}
