package pipeline

import (
	"context"
	"iter"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Source supplies items when a request needs them. Its context has the
// request, whose caller is known by then, so each caller can have items of its own.
//
// A source only says what exists. The server applies filters, guards and edits,
// validates arguments, pages lists, and words "not found". An error fails the
// request, and never reads as "not found". A source is called concurrently.
type Source interface {
	// Find returns the item of that kind and name, or nil if there is none. For
	// [KindResource] the name is a URI, and the entry may be a template's.
	Find(ctx context.Context, kind Kind, name string) (*Entry, error)
	// List yields the items of a kind, in an order that stays the same. It starts
	// after the entry whose Cursor was after, or with "" at the beginning. The client
	// supplies after. The server stops the sequence when it has a page.
	List(ctx context.Context, kind Kind, after string) iter.Seq2[*Entry, error]
}

// An Entry is an item with the means to list and serve it. handlers.NewEntry
// makes one from a definition. It is read-only once a source has returned it.
type Entry struct {
	Target
	// Listing is what a list shows of the item. A custom method has none.
	Listing protocol.Listing
	// Cursor is the entry's place in its source's list. It is the name by default.
	Cursor string

	// Handler calls the tool or the method, gets the prompt, or reads the resource.
	Handler Handler
	// Complete suggests values for an argument of a prompt or a variable of a
	// template, best first. Total and HasMore matter only if it leaves some out. It may be nil.
	Complete func(ctx context.Context, argument, typed string, given map[string]string) (protocol.Completion, error)
	// Watch is for a resource whose changes only its source can learn of. It is
	// called for each subscriber, with that one's request in ctx, which bounds only
	// the start. It calls changed, which does not block, until stop. It may be nil.
	Watch func(ctx context.Context, changed func()) (stop func(), err error)

	// Rounds says how Handler gets the answers of a client of the stateless era.
	Rounds Rounds
	// Fallback says that the entry counts only if no other source has that name.
	// It is for an item that the source cannot be sure of, and is never listed.
	Fallback bool

	entryField
}

// A FreshHandler is the Handler of an entry that never returns the same memory twice.
// The result of any other is copied, because middleware may change it.
type FreshHandler interface {
	Handler
	// ReturnsFreshResults only marks the handler. It is never called.
	ReturnsFreshResults()
}

// Rounds says what becomes of a tool's handler while a client of the stateless era
// answers its questions. By default it runs again if the tool is marked read-only
// or idempotent, and otherwise it waits.
type Rounds uint8

// The choices besides the default.
const (
	RoundsWait   Rounds = iota + 1 // the handler waits in [Request.Ask]
	RoundsRepeat                   // the handler runs again, as [Once] describes
)

// BeginTask makes the tool call of ctx a task from here on, for a handler that learns
// only as it runs that the call will be long. The entry needs [RoundsRepeat]. If the
// client cannot follow a task, the call goes on as it is.
func BeginTask(ctx context.Context) error {
	w := wiring.Of(FromContext(ctx)).outermost()
	task, ok := w.Peer.(wiring.TaskPeer)
	if !ok || w.Waiter() != nil {
		return nil
	}
	owner, err := w.Route.TaskOwner(ctx)
	if err != nil {
		return err
	}
	return task.Begin(ctx, owner)
}
