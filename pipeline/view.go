package pipeline

import (
	"context"
	"fmt"
	"runtime/debug"
)

// A Filter does the work that one request needs, such as looking up its user,
// and returns the view of that request. An error or a panic hides everything.
type Filter func(ctx context.Context, req *Request) (View, error)

// A View reports whether a target is visible. It must be quick, and safe for
// concurrent use. The nil View hides nothing.
type View func(Target) bool

// A narrowing is one link of an immutable list.
type narrowing struct {
	filter  Filter
	view    View
	earlier *narrowing
}

// Narrow runs filter, and hides from the request whatever its view rejects.
// Nothing can widen a request's view again.
func (r *Request) Narrow(ctx context.Context, filter Filter) {
	n := &narrowing{filter: filter}
	n.view = r.evaluate(ctx, filter)
	for n.earlier = r.views.Load(); !r.views.CompareAndSwap(n.earlier, n); {
		n.earlier = r.views.Load()
	}
}

// Narrowed reports whether any filter applies to the request.
func (r *Request) Narrowed() bool { return r.views.Load() != nil }

// Sees reports whether every filter so far lets the request see t. Once a view
// has panicked, the request sees nothing.
func (r *Request) Sees(t Target) bool {
	n := r.views.Load()
	return n == nil || !r.blind.Load() && r.judge(n, t)
}

// KeepWhile adds a check, such as of its token, that a request which stays open
// must pass before each delivery. An error ends its stream, and is the reason given.
func (r *Request) KeepWhile(check func(context.Context) error) {
	x := r.more()
	r.mu.Lock()
	defer r.mu.Unlock()
	x.conditions = append(x.conditions, check)
}

// Review runs what [Request.KeepWhile] was given and the request's filters
// afresh, and returns their joint view, which is not nil. A request that stays
// open uses it to follow changes of access.
func (r *Request) Review(ctx context.Context) (view View, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = PanicError(cause)
		}
	}()
	if x := r.extra.Load(); x != nil {
		r.mu.Lock()
		conditions := x.conditions
		r.mu.Unlock()
		for _, check := range conditions {
			if err := check(ctx); err != nil {
				return nil, err
			}
		}
	}
	if !r.Narrowed() {
		return func(Target) bool { return true }, nil
	}
	fresh := r.review(ctx, r.views.Load())
	return func(t Target) bool { return r.judge(fresh, t) }, nil
}

func (r *Request) review(ctx context.Context, n *narrowing) *narrowing {
	if n == nil {
		return nil
	}
	earlier := r.review(ctx, n.earlier)
	return &narrowing{view: r.evaluate(ctx, n.filter), earlier: earlier}
}

func (r *Request) evaluate(ctx context.Context, filter Filter) (view View) {
	var err error
	defer func() {
		if cause := recover(); cause != nil {
			err = PanicError(cause)
		}
		if err != nil {
			r.logFilterFault(err)
			view = func(Target) bool { return false }
		}
	}()
	view, err = filter(ctx, r)
	return view
}

func (r *Request) judge(n *narrowing, t Target) (visible bool) {
	defer func() {
		if cause := recover(); cause != nil {
			r.blind.Store(true)
			r.logFilterFault(PanicError(cause))
		}
	}()
	return n.admits(t)
}

func (n *narrowing) admits(t Target) bool {
	return n == nil || n.earlier.admits(t) && (n.view == nil || n.view(t))
}

func (r *Request) logFilterFault(err error) {
	r.LogFields(r.Server.Logger.Error()).Err(err).Msg("a filter failed, so everything is hidden")
}

// PanicError turns a recovered value into an error that holds the stack. Call
// it in the deferred function.
func PanicError(recovered any) error { return fmt.Errorf("panic: %v\n\n%s", recovered, debug.Stack()) }
