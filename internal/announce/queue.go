package announce

import (
	"container/list"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/pipeline"
)

// A notice is one thing that has changed: a subject, some items, or whole lists. Or it is a log message.
type notice struct {
	subject subject
	changes []catalog.Change
	lists   catalog.Offer
	log     jsontext.Value
	from    *catalog.Server // of the log message

	// These are set where only a review of the request can tell whether the notice concerns it.
	audience  *pipeline.Audience
	announced string // a URI that may be another spelling of the subject's
}

// size is about what the notification for n takes.
func (n *notice) size() int {
	return 100 + len(n.subject.uri) + len(n.subject.task) + len(n.announced) + len(n.log)
}

// A noticeKey is the same for notices of which a client needs only the last.
type noticeKey struct {
	subject   subject
	lists     catalog.Offer
	audience  pipeline.Audience
	announced string
	limited   bool // to the audience
}

// key reports false for a notice that no other can stand for.
func (n *notice) key() (key noticeKey, ok bool) {
	key = noticeKey{subject: n.subject, lists: n.lists, announced: n.announced}
	if n.audience != nil {
		key.audience, key.limited = *n.audience, true
	}
	return key, n.changes == nil && n.log == nil
}

// A noticeQueue has the notices whose delivery has not begun, each once. One that
// comes again moves to the back, so it still follows all that was announced before
// it. The zero value is ready.
type noticeQueue struct {
	notices list.List
	// places may lack the notice at the back, so the usual queue of one needs no map.
	places map[noticeKey]*list.Element
}

// push reports whether the queue has grown.
func (q *noticeQueue) push(n notice) (grown bool) {
	key, mergeable := n.key()
	if back := q.notices.Back(); back != nil {
		backKey, backMergeable := back.Value.(*notice).key()
		if mergeable && backMergeable && key == backKey {
			return false
		}
		if backMergeable {
			q.file(backKey, back)
		}
	}
	if earlier := q.places[key]; mergeable && earlier != nil {
		q.notices.MoveToBack(earlier)
		return false
	}
	q.notices.PushBack(new(n))
	return true
}

func (q *noticeQueue) file(key noticeKey, place *list.Element) {
	if q.places == nil {
		q.places = map[noticeKey]*list.Element{}
	}
	q.places[key] = place
}

// take removes and returns at most that many notices from the front, or nil if there are none.
func (q *noticeQueue) take(most int) (batch []*notice) {
	for len(batch) < most && q.notices.Len() > 0 {
		n := q.notices.Remove(q.notices.Front()).(*notice)
		if key, mergeable := n.key(); mergeable {
			delete(q.places, key)
		}
		batch = append(batch, n)
	}
	if q.notices.Len() == 0 {
		q.places = nil
	}
	return batch
}
