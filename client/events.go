package client

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// An eventReader reads server-sent events, across the connections of one stream.
type eventReader struct {
	limit  int
	lastID string        // of the last whole event
	retry  time.Duration // how long the server wants a client to wait before it resumes
}

func newEventReader(limit int) *eventReader { return &eventReader{limit: limit, retry: time.Second} }

// read hands each event that has data to handle, until that returns false. The
// error of a stream that ends first is an [ErrDisconnected].
func (r *eventReader) read(body io.Reader, handle func(name string, data []byte) bool) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, r.limit+len("data: \r\n"))
	lines.Split(eventLines())
	var data []byte
	name, id := "", r.lastID
	for lines.Scan() {
		field, value, _ := bytes.Cut(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")), []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "event":
			name = string(value)
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				r.retry = time.Duration(ms) * time.Millisecond
			}
		case "data":
			if len(data)+len(value) > r.limit {
				return tooLarge(r.limit)
			}
			data = append(append(data, value...), '\n')
		}
		if len(lines.Bytes()) > 0 {
			continue
		}
		r.lastID, data = id, bytes.TrimSpace(data)
		if name == "" {
			name = "message"
		}
		if len(data) > 0 && !handle(name, data) {
			return nil
		}
		name, data = "", nil
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return tooLarge(r.limit)
	case err != nil:
		return disconnected(err)
	}
	return disconnected(io.EOF)
}

// eventLines splits at CR, LF or both, and drops a line that was cut off. It looks
// at each byte once, however many reads a line takes.
func eventLines() bufio.SplitFunc {
	searched, afterCR := 0, false
	return func(data []byte, _ bool) (int, []byte, error) {
		start := 0
		if afterCR && len(data) > 0 && data[0] == '\n' {
			start = 1
		}
		searched = max(searched, start)
		i := bytes.IndexAny(data[searched:], "\r\n")
		if i < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		end := searched + i
		searched, afterCR = 0, data[end] == '\r'
		return end + 1, data[start:end], nil
	}
}
