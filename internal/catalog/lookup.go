package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A lookup is the item that a request addresses. A route keeps it, so that
// middleware and the handler get the same item and the same arguments whatever
// is added or removed meanwhile.
type lookup struct {
	name  string          // the item's own name
	base  *pipeline.Entry // as the source gave it, or nil
	entry *pipeline.Entry // base after the route's edits
	err   error

	finding *finding // what the mounts have said, or nil if none was asked

	// The lookup holds for as long as these stay as they are.
	edits  int
	caller *pipeline.Caller // matters only if mounted
	// mounted says that the Mux has no such item, so the answer is up to the mounts.
	mounted bool
	// unasked says that they could not be asked yet.
	unasked bool

	// What middleware has been told.
	toldTarget, toldArguments atomic.Bool

	check        sync.Once
	arguments    jsontext.Value
	argumentsErr error
}

// undecided returns the ways to the mounted servers that may yet have the item.
func (l *lookup) undecided() []*pipeline.Entry {
	if l.finding == nil {
		return nil
	}
	return l.finding.undecided
}

// mountsAfter returns the mounts that the search for l did not get to.
func (r *Route) mountsAfter(l *lookup) []*mount {
	if l.finding == nil {
		return r.mounts
	}
	return l.finding.rest
}

// SetContext gives the context in which to ask sources. With nil, none is asked:
// a request that was refused before it got to them may have no caller.
func (r *Route) SetContext(ctx context.Context) {
	if len(r.mounts) > 0 {
		r.swapContext(ctx)
	}
}

func (r *Route) swapContext(ctx context.Context) (earlier context.Context) {
	r.withNotes(func(n *notes) { earlier, n.lookupCtx = n.lookupCtx, ctx })
	return earlier
}

// current returns the route's lookup, and makes it first if need be.
func (r *Route) current() *lookup {
	if known := r.found.Load(); r.holds(known) {
		return known
	}
	var ctx context.Context
	if len(r.mounts) > 0 {
		r.withNotes(func(n *notes) { ctx = n.lookupCtx })
	}
	return r.lookUp(ctx, false)
}

// holds reports whether l, which may be nil, is still what a new look-up would give.
func (r *Route) holds(l *lookup) bool {
	if l == nil {
		return false
	}
	return r.settled.Load() || l.edits == len(r.state().edits) && r.answerHolds(l)
}

// answerHolds reports whether the sources would still answer as they did for l.
func (r *Route) answerHolds(l *lookup) bool {
	return !l.mounted || !l.unasked && l.caller == r.req.Caller()
}

// resolve returns the lookup with which the request is served.
func (r *Route) resolve(ctx context.Context) *lookup { return r.lookUp(ctx, true) }

// lookUp is current with the context for sources, which may be nil. With serving,
// no middleware waits for the answer, so a mounted server may give it later.
func (r *Route) lookUp(ctx context.Context, serving bool) *lookup {
	known := r.found.Load()
	if r.holds(known) {
		return known
	}
	l := &r.firstLookup
	if r.firstTaken.Swap(true) {
		l = new(lookup)
	}
	edits := r.state().edits
	l.name, l.edits, l.caller = ownName(edits, r.kind, r.name), len(edits), r.req.Caller()
	if known != nil && known.name == l.name && r.answerHolds(known) {
		l.base, l.err, l.mounted, l.finding = known.base, known.err, known.mounted, known.finding
	} else {
		r.find(ctx, l, serving)
	}
	l.applyEdits(edits)
	return r.replace(known, l)
}

// find asks the catalog for the item named by l.
func (r *Route) find(ctx context.Context, l *lookup, serving bool) {
	if l.name == "" || r.kind == pipeline.KindMethod && IsBuiltIn(l.name) {
		l.finding = &nothingFound
		return
	}
	l.base = r.catalog.findOwn(r.kind, l.name)
	l.mounted = l.base == nil && len(r.mounts) > 0
	l.unasked = l.mounted && ctx == nil
	if !l.mounted || l.unasked {
		return
	}
	if serving && r.leavesToServer(l.name) {
		l.finding = &nothingFound
		return
	}
	// A source that reads the request's target must not be asked for it again.
	earlier := r.swapContext(nil) //nolint:staticcheck // nil is part of this method's contract
	defer r.swapContext(earlier)
	defer wiring.Recover(&l.err)
	found, err := findMounted(ctx, r.mounts, r.kind, l.name)
	if err != nil {
		l.err = failure(ctx, theSource, err)
	}
	l.base, l.finding = found.entry, &found
}

func (l *lookup) applyEdits(edits []pipeline.Edit) {
	l.entry = l.base
	if len(edits) > 0 && exists(l.base) && TakesPrefix(l.base.Kind, l.base.Name) {
		l.entry, l.err = edited(edits, l.base.Kind, l.base)
	}
}

// replace makes fresh the route's lookup in place of known, and returns the
// lookup that then stands. It notes whether middleware has been told otherwise.
func (r *Route) replace(known, fresh *lookup) *lookup {
	if !r.found.CompareAndSwap(known, fresh) {
		return r.found.Load()
	}
	if known == nil {
		return fresh
	}
	toldTarget, toldArguments := known.toldTarget.Load(), known.toldArguments.Load()
	fresh.toldTarget.Store(toldTarget)
	fresh.toldArguments.Store(toldArguments)
	if !exists(fresh.entry) {
		return fresh
	}
	otherItem := !alike(originOf(known.entry), originOf(fresh.entry))
	otherArguments := otherItem || fixedOf(known.entry) != fixedOf(fresh.entry)
	if toldTarget && otherItem || toldArguments && otherArguments {
		r.stale.Store(true)
	}
	return fresh
}

// alike reports whether middleware could not tell two items apart, as when a source
// has built one definition twice. Either may be nil.
func alike(a, b *pipeline.Item) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	restOfA, restOfB := *a, *b
	restOfA.Input, restOfA.Tools = nil, nil
	restOfB.Input, restOfB.Tools = nil, nil
	return reflect.DeepEqual(restOfA, restOfB) && bytes.Equal(schemaOf(a), schemaOf(b)) && slices.EqualFunc(a.Tools, b.Tools, alike)
}

func schemaOf(item *pipeline.Item) jsontext.Value {
	if item.Input == nil {
		return nil
	}
	return item.Input.JSON()
}

// Target serves [pipeline.Request.Target].
func (r *Route) Target() (pipeline.Target, bool) {
	l := r.current()
	l.toldTarget.Store(true)
	if !r.sees(l.entry) {
		return pipeline.Target{}, false
	}
	if r.outer != nil && r.dispatching.Load() {
		return r.withOuterInput(l.entry), true
	}
	return l.entry.Target, true
}

// withOuterInput returns the target of a mounted server's entry with the schema
// that the client knows, so that its middleware shows no argument that an outer server hides.
func (r *Route) withOuterInput(entry *pipeline.Entry) pipeline.Target {
	if fixed := fixedOf(r.outermost().found.Load().entry); fixed != nil {
		entry = copyEntry(entry)
		entry.Input = fixed
	}
	return entry.Target
}

// KnownItem returns the requested item, seen or not, if no source has to be asked for it.
func (r *Route) KnownItem() *pipeline.Item {
	var entry *pipeline.Entry
	if l := r.found.Load(); l != nil {
		entry = l.entry
	} else {
		entry = r.catalog.findOwn(r.kind, r.name)
	}
	if !exists(entry) {
		return nil
	}
	return entry.Item
}

// Arguments serves [pipeline.Request.Arguments].
func (r *Route) Arguments() (jsontext.Value, error) {
	l := r.current()
	l.toldArguments.Store(true)
	if !r.sees(l.entry) {
		return nil, nil
	}
	return r.argumentsOf(l)
}

var errUnchecked = errors.New("checking the arguments failed")

// argumentsOf checks the arguments once, in the outermost route, whose entry has
// the edits of every server on the way.
func (r *Route) argumentsOf(l *lookup) (jsontext.Value, error) {
	if r.outer != nil {
		return r.outer.argumentsOf(r.outer.adopt(l))
	}
	if l.err != nil {
		return nil, l.err
	}
	entry := l.entry
	if entry.Input == nil || r.req.Method == protocol.MethodComplete {
		return nil, nil
	}
	if entry.Kind == pipeline.KindTemplate {
		return wiring.Of(entry).Variables, wiring.Of(entry).VariablesErr
	}
	l.check.Do(func() {
		given := r.req.Params().Arguments
		if entry.Kind == pipeline.KindMethod {
			given = r.req.Params().Raw
		}
		l.argumentsErr = errUnchecked // this stays if Check panics
		l.arguments, l.argumentsErr = r.checkArguments(entry.Input, given)
	})
	return l.arguments, l.argumentsErr
}

// Generation serves [pipeline.Request.Generation]. It covers every server on the
// request's way, since each may have a caller and announcements of its own.
func (r *Route) Generation() string {
	entry := r.current().entry
	if !exists(entry) {
		return ""
	}
	serial := wiring.Of(entry).Serial
	text := fmt.Appendf(nil, "%d %q", serial, entry.Name)
	for route := r.outermost(); route != nil; route = route.inner.Load() {
		generations := &route.server.Generations
		if serial == 0 || r.kind == pipeline.KindResource { // the item is a source's, or may be a row of a list
			text = fmt.Appendf(text, " %d", generations.lists.Load())
		}
		if r.kind == pipeline.KindResource {
			text = fmt.Appendf(text, " %d", generations.ofResource(route.server.Catalog.KeysOf(r.name)))
		}
		text = fmt.Appendf(text, " %q", route.req.Caller().Key())
	}
	// The cache knows what the caller of its own server may do, but not a caller further in.
	for inner := r.inner.Load(); inner != nil; inner = inner.inner.Load() {
		if caller := inner.req.Caller(); caller != nil && caller != r.req.Caller() {
			text = fmt.Appendf(text, " %q %q %#v", caller.Scopes, caller.Roles, caller.Claims)
		}
	}
	return string(text)
}

// MayBeTask reports whether the request may turn out to call a tool that can be
// a task. It asks no mounted source, so it can be called before the caller is known.
func (r *Route) MayBeTask() bool {
	if l := r.found.Load(); l != nil && r.settled.Load() {
		return exists(l.entry) && l.entry.Task != wiring.TaskNever
	}
	own := r.catalog.findOwn(r.kind, r.name)
	return own == nil || own.Task != wiring.TaskNever
}
