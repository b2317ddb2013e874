// Package eventstream reads server-sent events, as the HTML standard defines them.
package eventstream

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"
)

// ErrTooLarge is the error of an event that passes its reader's limit.
var ErrTooLarge = errors.New("the event is too large")

// An Event is an event that has data.
type Event struct {
	Name string // "message" unless the server gave another
	Data []byte // the caller's to keep
}

// A Reader reads one stream, which may go on over several connections.
type Reader struct {
	LastID string        // of the last whole event
	Retry  time.Duration // how long the server wants a client to wait before it resumes

	limit   int
	body    *bufio.Reader
	afterCR bool // the last line ended in CR, so an LF that follows belongs to it
}

// NewReader returns a reader of events whose data is at most limit bytes.
func NewReader(body io.Reader, limit int) *Reader {
	return &Reader{Retry: time.Second, limit: limit, body: bufio.NewReader(body)}
}

// Resume makes r go on with the body of another connection.
func (r *Reader) Resume(body io.Reader) {
	r.body.Reset(body)
	r.afterCR = false
}

// Next returns the next event that has data. An event that the end of the body
// cuts off is dropped, and the error is then [io.EOF].
func (r *Reader) Next() (Event, error) {
	var data []byte
	name, id := "", r.LastID
	for {
		// The line is read into the room after the data, so that a large value is held once.
		buffer, err := r.appendLine(data)
		if err != nil {
			return Event{}, err
		}
		line := buffer[len(data):]
		data = buffer[:len(data)]
		if len(line) == 0 {
			r.LastID = id
			if text := bytes.TrimSpace(data); len(text) > 0 {
				return Event{cmp.Or(name, "message"), text}, nil
			}
			name, data = "", data[:0]
			continue
		}
		field, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\uFEFF")), []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "event":
			name = string(value)
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				r.Retry = time.Duration(ms) * time.Millisecond
			}
		case "data":
			if len(data)+len(value) > r.limit {
				return Event{}, ErrTooLarge
			}
			data = append(append(data, value...), '\n')
		}
	}
}

// maxField is the room that a line gets beyond the limit on data, for a field's name or for an id.
const maxField = 1 << 10

// appendLine appends the next line, which ends in CR, LF or both.
func (r *Reader) appendLine(dst []byte) ([]byte, error) {
	for {
		first, err := r.body.Peek(1)
		if err != nil {
			return nil, err
		}
		if r.afterCR && first[0] == '\n' {
			_, _ = r.body.Discard(1)
		}
		chunk, _ := r.body.Peek(r.body.Buffered())
		text, _, _ := bytes.Cut(chunk, []byte("\n"))
		text, _, r.afterCR = bytes.Cut(text, []byte("\r"))
		if len(dst)+len(text)-maxField > r.limit {
			return nil, ErrTooLarge
		}
		if len(text) > cap(dst)-len(dst) { // append would grow a long line by only a quarter
			dst = slices.Grow(dst, max(len(text), min(len(dst), r.limit-len(dst))))
		}
		dst = append(dst, text...)
		if len(text) < len(chunk) {
			_, _ = r.body.Discard(len(text) + 1)
			return dst, nil
		}
		_, _ = r.body.Discard(len(text))
	}
}
