// Package replica carries messages between the replicas of a server, over a
// [state.Bus].
//
// Every message has the same envelope. It is one flat JSON object, in which "v"
// is the format version, "from" names the sender, and the other members are the
// fields of the message:
//
//	{"v":1,"from":"K3XW7QJ2AB","uri":"shop://stock/42"}
//
// A reader ignores members that it does not know, so a message may gain fields
// without a new format version.
//
// A [Link] sends messages that may be lost. An [Exchange] adds requests whose
// sender always learns how they ended.
package replica

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/state"
)

// NameLength is the length of a replica's name.
const NameLength = 10

const format = 1

type envelope[M any] struct {
	Format  int    `json:"v"`
	From    string `json:"from"`
	Message *M     `json:",embed"`
}

// A Link sends and receives messages of the struct type M on behalf of one
// replica. It is safe for concurrent use.
type Link[M any] struct {
	bus  state.Bus
	name string
}

// NewLink returns a link with a new, random name.
func NewLink[M any](bus state.Bus) *Link[M] {
	return &Link[M]{bus: bus, name: rand.Text()[:NameLength]}
}

// Name returns the name by which the other replicas know this one. It has
// [NameLength] characters of the base32 alphabet.
func (l *Link[M]) Name() string { return l.name }

// Publish sends a message to the other replicas that subscribe to topic. Each
// gets it at most once. A long one is refused with [ErrTooLarge].
func (l *Link[M]) Publish(ctx context.Context, topic string, message *M) error {
	return l.publish(ctx, topic, message, maxWholeBytes)
}

// ErrTooLarge refuses a message that could make the bus cut off its subscribers.
var ErrTooLarge = errors.New("the message is too large to send to every replica")

func (l *Link[M]) publish(ctx context.Context, topic string, message *M, limit int) error {
	data, err := l.encode(message)
	if err != nil {
		return err
	}
	if len(data) > limit {
		return ErrTooLarge
	}
	return l.bus.Publish(ctx, topic, data)
}

func (l *Link[M]) encode(message *M) ([]byte, error) {
	return json.Marshal(&envelope[M]{format, l.name, message}, jsontext.AllowInvalidUTF8(true))
}

func (*Link[M]) decode(data []byte) (from string, message *M, err error) {
	e := envelope[M]{Message: new(M)}
	if err := json.Unmarshal(data, &e); err != nil {
		return "", nil, err
	}
	if e.Format != format {
		return "", nil, fmt.Errorf("the message has format %d; this release reads %d", e.Format, format)
	}
	return e.From, e.Message, nil
}

// A Subscriber says what to do with the messages of a topic. All of its
// functions must be set, and none may block.
type Subscriber[M any] struct {
	// Receive is called for each message from another replica.
	Receive func(from string, message *M)
	// Unreadable is called for a message that is malformed or has another format version.
	Unreadable func(err error)
	// Missed is called after a gap in which messages may have been lost.
	Missed func()
}

// Subscribe passes the messages of topic to s until cancel is called. It leaves
// out those that this link sent itself.
func (l *Link[M]) Subscribe(topic string, s Subscriber[M]) (cancel func()) {
	own := fmt.Appendf(nil, `{"v":%d,"from":%q`, format, l.name)
	receive := func(data []byte) {
		if bytes.HasPrefix(data, own) {
			return // this spares a server without replicas the decoding of all that it announces
		}
		from, message, err := l.decode(data)
		if err != nil {
			s.Unreadable(err)
		} else if from != l.name {
			s.Receive(from, message)
		}
	}
	return l.bus.Subscribe(topic, receive, s.Missed)
}
