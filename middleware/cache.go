package middleware

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/internal/lru"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// CacheOptions configure a [Cache].
type CacheOptions struct {
	TTL   time.Duration // required
	Bytes int           // of all results together; 64 MiB by default
	// Vary returns whatever else results depend on, such as a header.
	Vary Key
}

// A Cache reuses the successful results of prompts, resources and tools that are
// annotated read-only. Use its Middleware method.
//
// A result is reused only for the same item, arguments, URL and session, and the
// same caller with the same scopes, roles and claims. An anonymous caller's is
// reused only in its session, or under the same Vary. Wherever the cache stands,
// a hit has passed every filter and all middleware. Announcing a resource, on any
// replica, drops what was read of it; other results last their TTL.
type Cache struct {
	options    CacheOptions
	results    *lru.Cache[cacheKey, pipeline.Result]
	generation atomic.Int64
}

type cacheKey struct {
	generation int64
	item       *pipeline.Item
	request    digest
}

// NewCache returns an empty cache, which is private to this process.
func NewCache(options CacheOptions) *Cache {
	if options.TTL <= 0 {
		panic("middleware: NewCache needs a positive TTL")
	}
	options.Bytes = cmp.Or(max(options.Bytes, 0), 64<<20)
	return &Cache{options: options, results: lru.New[cacheKey, pipeline.Result](options.Bytes)}
}

// Clear forgets every result in this process, and those being computed.
func (c *Cache) Clear() {
	c.generation.Add(1)
	c.results.Clear()
}

// Middleware is a [pipeline.Middleware].
func (c *Cache) Middleware(next pipeline.Handler) pipeline.Handler {
	around := func(function pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			return c.serve(ctx, req, function)
		})
	}
	return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		req.WrapFunc(around)
		return next.ServeMCP(ctx, req)
	})
}

func (c *Cache) serve(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
	const overhead = 256
	key, ok := c.keyOf(req)
	if !ok {
		return next.ServeMCP(ctx, req)
	}
	if result, ok := c.results.Get(key); ok {
		return reusable(result), nil
	}
	meta := len(req.ResultMeta())
	result, err := next.ServeMCP(ctx, req)
	if kept := reusable(result); kept != nil && err == nil && !req.Asked() && len(req.ResultMeta()) == meta {
		if size := overhead + sizeOf(kept, protocol.V20260728); size <= c.options.Bytes {
			c.results.Put(key, kept, size, time.Now().Add(c.options.TTL))
		}
	}
	return result, err
}

func (c *Cache) keyOf(req *pipeline.Request) (cacheKey, bool) {
	target, _ := req.Target()
	h := sha256.New()
	switch req.Method {
	case protocol.MethodGetPrompt:
	case protocol.MethodReadResource:
		if changes := req.Server.Changes; changes != nil {
			fmt.Fprint(h, changes(req.Name()))
		}
	case protocol.MethodCallTool:
		if target.Annotations == nil || !target.Annotations.ReadOnly {
			return cacheKey{}, false
		}
	default:
		return cacheKey{}, false
	}
	if caller := req.Caller(); caller != nil {
		claims := maps.Clone(caller.Claims)
		for _, perToken := range [...]string{"exp", "iat", "nbf", "jti"} {
			delete(claims, perToken)
		}
		fmt.Fprintf(h, "%q%q%q%#v", caller.Key(), caller.Scopes, caller.Roles, claims)
	} else if c.options.Vary == nil && req.Session() == nil {
		return cacheKey{}, false
	}
	if req.Session() != nil { // a result may depend on the session's values
		fmt.Fprintf(h, "%q", req.ConnectionID)
	}
	if c.options.Vary != nil {
		fmt.Fprintf(h, "vary%q", c.options.Vary(req))
	}
	if r := req.HTTP; r != nil {
		fmt.Fprintf(h, "%q%q%q", r.Host, r.RequestURI, r.URL)
	}
	arguments, err := req.Arguments()
	fmt.Fprintf(h, "%q%s", req.Name(), []byte(arguments))
	return cacheKey{c.generation.Load(), target.Item, digest(h.Sum(nil))}, err == nil
}

// reusable returns a copy that other middleware cannot change the original
// through, or nil for a result that must not be reused.
func reusable(result pipeline.Result) pipeline.Result {
	switch r := result.(type) {
	case *protocol.CallToolResult:
		if !r.IsError {
			return &protocol.CallToolResult{Content: cloneEach(r.Content, cloneContent), StructuredContent: r.StructuredContent.Clone()}
		}
	case *protocol.ReadResourceResult:
		return &protocol.ReadResourceResult{Contents: cloneEach(r.Contents, cloneContents), Cache: r.Cache}
	case *protocol.GetPromptResult:
		return &protocol.GetPromptResult{Description: r.Description,
			Messages: cloneEach(r.Messages, func(m *protocol.PromptMessage) { cloneContent(&m.Content) })}
	}
	return nil
}

func cloneEach[T any](values []T, deepen func(*T)) []T {
	values = slices.Clone(values)
	for i := range values {
		deepen(&values[i])
	}
	return values
}

func cloneContent(c *protocol.Content) {
	c.Data, c.Meta = slices.Clone(c.Data), maps.Clone(c.Meta)
	if c.Resource != nil {
		c.Resource = new(*c.Resource)
		cloneContents(c.Resource)
	}
	if c.Link != nil {
		c.Link = new(*c.Link)
	}
}

func cloneContents(c *protocol.ResourceContents) {
	c.Blob, c.Meta = slices.Clone(c.Blob), maps.Clone(c.Meta)
}
