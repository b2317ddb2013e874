package protocol

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpipe/mcpipe/internal/encode"
)

// Listed is a type that a list method returns.
type Listed[T any] interface {
	Tool | Resource | Template | Prompt
	in(Version) T
	listName() string
	address() string
	withName(string) T
}

// An Entry is an immutable member of a list, shared between requests. It is
// encoded once per revision. To change one, put a new Entry in its place.
type Entry[T Listed[T]] struct {
	value    T
	original []byte // set by ParseEntry
	encoded  [len(versions)]atomic.Pointer[[]byte]
	renamed  atomic.Pointer[Entry[T]] // what WithName last returned
}

// A Listing is an *[Entry] of any type.
type Listing interface {
	// Address returns what a client asks for the item by: its name, URI or URI template.
	Address() string
	// WithName returns the listing of a tool or a prompt under another name. It
	// returns any other listing as it is.
	WithName(name string) Listing
}

// Address implements [Listing].
func (e *Entry[T]) Address() string { return e.value.address() }

// WithName implements [Listing].
func (e *Entry[T]) WithName(name string) Listing {
	renamed := e.renamed.Load()
	if renamed == nil || renamed.Address() != name {
		renamed = &Entry[T]{value: e.value.withName(name)}
		if e.original != nil {
			renamed, _ = e.With(renamed.value) // all of it was decoded from JSON
		}
		e.renamed.Store(renamed)
	}
	return renamed
}

// NewEntry returns the entry for value, or an error if it cannot be encoded.
func NewEntry[T Listed[T]](value T) (*Entry[T], error) { return newEntry(value, new(T)) }

// newEntry takes the value of another entry as checked, or the zero value.
func newEntry[T Listed[T]](value T, checked *T) (*Entry[T], error) {
	e := &Entry[T]{value: value.in(versions[0])} // a copy, since older revisions are encoded later
	if tool, ok := any(&e.value).(*Tool); ok {
		if err := tool.checkSchemas(any(checked).(*Tool)); err != nil {
			return e, err
		}
		if len(tool.Meta) == 0 {
			return e, nil // nothing else can fail, and a tool that is built for a call is never listed
		}
	}
	_, err := e.encoding(0)
	return e, err
}

// Value returns the entry's description. Its slices and maps are read-only.
func (e *Entry[T]) Value() T { return e.value }

// Size returns the length of the entry's JSON in the newest revision.
func (e *Entry[T]) Size() int {
	data, _ := e.encoding(0) // NewEntry has reported any error
	return len(data)
}

func (e *Entry[T]) encoding(revision int) ([]byte, error) {
	if data := e.encoded[revision].Load(); data != nil {
		return *data, nil
	}
	data, err := e.encode(versions[revision])
	if err == nil {
		e.encoded[revision].Store(&data)
	}
	return data, err
}

func (e *Entry[T]) encode(v Version) ([]byte, error) {
	if e.original != nil {
		return e.originalIn(v)
	}
	if tool, ok := any(&e.value).(*Tool); ok {
		return tool.in(v).encode()
	}
	return encode.Marshal(e.value.in(v))
}

// A ListResult is one page of tools, resources, templates or prompts.
type ListResult[T Listed[T]] struct {
	Entries    []*Entry[T]
	NextCursor string
	Cache      CacheHint
}

// A List is a *[ListResult] of any type.
type List interface {
	Result
	// Listings returns the page's entries, and the cursor of the next page.
	Listings() (listings []Listing, nextCursor string)
}

// Listings implements [List].
func (r *ListResult[T]) Listings() ([]Listing, string) {
	listings := make([]Listing, len(r.Entries))
	for i, entry := range r.Entries {
		listings[i] = entry
	}
	return listings, r.NextCursor
}

// AppendJSON implements [Result].
func (r *ListResult[T]) AppendJSON(dst []byte, v Version) ([]byte, error) {
	var zero T
	revision := max(slices.Index(versions[:], v), 0)
	o := encode.Begin(dst)
	o.Raw(zero.listName(), "[")
	for _, entry := range r.Entries {
		data, err := entry.encoding(revision)
		o.Comma()
		o.Keep(append(o.Buf, data...), err)
	}
	o.Buf = append(o.Buf, ']')
	o.Optional("nextCursor", r.NextCursor)
	addCache(&o, r.Cache, v)
	return o.End()
}

// A CacheHint tells clients of the stateless era how a result may be reused.
// The zero value says: private to this caller, and stale at once.
type CacheHint struct {
	TTL    time.Duration
	Public bool // the result is the same for everyone, so shared caches may keep it
}

func addCache(o *encode.Object, hint CacheHint, v Version) {
	if !v.Stateless() {
		return
	}
	o.Int("ttlMs", max(hint.TTL.Milliseconds(), 0))
	if hint.Public {
		o.Raw("cacheScope", `"public"`)
	} else {
		o.Raw("cacheScope", `"private"`)
	}
}
