package proxy

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// cursorMark stands between the upstream and the item in a cursor.
const cursorMark = " "

// Find implements [pipeline.Source]. A request for a name that may belong to an
// upstream which is down is told so, unless another source has that name.
func (p *Proxy) Find(ctx context.Context, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	switch kind {
	case pipeline.KindResource, pipeline.KindTemplate:
		return p.findResource(ctx, kind, name), nil
	case pipeline.KindMethod:
		return p.findMethod(name), nil
	}
	var fallback *pipeline.Entry
	for _, u := range p.all() {
		if !strings.HasPrefix(name, u.prefix) {
			continue
		}
		it, err := u.find(ctx, kind, name)
		if it != nil && !it.withheld() {
			return it.entry, nil
		}
		if err != nil && fallback == nil {
			fallback = u.downEntry(kind, name, err)
		}
	}
	return fallback, nil
}

func (u *upstream) find(ctx context.Context, kind pipeline.Kind, name string) (it *item, err error) {
	err = u.search(ctx, kind, func(l *list) bool {
		it = l.find(name)
		return it != nil
	})
	return it, err
}

// search gives found the upstream's list, and a newer one if it reports false for that.
func (u *upstream) search(ctx context.Context, kind pipeline.Kind, found func(*list) bool) error {
	for _, maxAge := range [...]time.Duration{maxAgeIfFound, maxAgeIfMissing} {
		l, err := u.list(ctx, kind, maxAge)
		if err != nil || found(l) {
			return err
		}
	}
	return nil
}

// list returns the upstream's list for the request of ctx, or that of an upstream which has just replaced it.
func (u *upstream) list(ctx context.Context, kind pipeline.Kind, maxAge time.Duration) (*list, error) {
	l, err := u.ownList(ctx, kind, maxAge)
	if next := u.successor.Load(); err != nil && next != nil {
		return next.list(ctx, kind, maxAge)
	}
	return l, err
}

func (u *upstream) ownList(ctx context.Context, kind pipeline.Kind, maxAge time.Duration) (*list, error) {
	for retried := false; ; retried = true {
		conn, err := u.acquire(ctx, pipeline.FromContext(ctx))
		if err != nil {
			return nil, err
		}
		l, err := conn.list(ctx, kind, maxAge)
		conn.release()
		if err == nil || retried || conn.lifetime.Err() == nil || errors.Is(err, errSlow) {
			return l, err
		}
	}
}

// downEntry stands for an item that the upstream cannot be asked about.
func (u *upstream) downEntry(kind pipeline.Kind, name string, cause error) *pipeline.Entry {
	entry := &pipeline.Entry{Target: pipeline.Target{Item: &pipeline.Item{Kind: kind, Name: name}}, Fallback: true}
	entry.Handler = pipeline.HandlerFunc(func(ctx context.Context, _ *pipeline.Request) (pipeline.Result, error) {
		return nil, u.unavailable(ctx, cause)
	})
	entry.Complete = func(ctx context.Context, _, _ string, _ map[string]string) (protocol.Completion, error) {
		return protocol.Completion{}, u.unavailable(ctx, cause)
	}
	entry.Watch = func(ctx context.Context, _ func()) (func(), error) { return nil, u.unavailable(ctx, cause) }
	return entry
}

// List implements [pipeline.Source]. It leaves out the items of an upstream that
// is down or slow. Clients are told when that is back.
func (p *Proxy) List(ctx context.Context, kind pipeline.Kind, after string) iter.Seq2[*pipeline.Entry, error] {
	return func(yield func(*pipeline.Entry, error) bool) {
		upstreams := p.all()
		if kind == pipeline.KindMethod {
			return
		}
		maxAge := maxAgeIfFound
		prefix, last, resumed := strings.Cut(after, cursorMark)
		if after != "" {
			first := slices.IndexFunc(upstreams, func(u *upstream) bool { return u.prefix == prefix })
			if first < 0 || !resumed {
				yield(nil, protocol.ErrInvalidParams.Withf("the cursor is not one from this list; start again without one"))
				return
			}
			upstreams = upstreams[first:]
		} else if pipeline.FromContext(ctx).Method == listMethods[kind].method {
			maxAge = 0
		}
		lists := gather(upstreams, func(u *upstream) *list {
			l, _ := u.list(ctx, kind, maxAge) // the session logs why there is none
			return l
		})
		if ctx.Err() != nil {
			yield(nil, ctx.Err())
			return
		}
		for i, l := range lists {
			if l == nil {
				continue
			}
			items := l.items
			if at, ok := l.byName[last]; ok && i == 0 && resumed { // if that item is gone, the upstream's list starts again
				items = items[at+1:]
			}
			for _, it := range items {
				if entry := it.listed(ctx); entry != nil && !yield(entry, nil) {
					return
				}
			}
		}
	}
}
