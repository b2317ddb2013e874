package bolt

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/bbolt"

	"github.com/mcpipe/mcpipe/state"
)

// Format 1 of the file has these buckets. Integers are big-endian, and times are
// in microseconds since 1970. Keys and field names are hashed, since they may be
// empty or longer than bbolt allows.
var (
	metaBucket     = []byte("mcpipe")    // the format under "v"; its sequence is the size of all records
	headerBucket   = []byte("headers")   // record id → deadline, number of fields and size, 8 bytes each
	fieldBucket    = []byte("fields")    // record id → a bucket of SHA-256(name) → pair(name, value)
	deadlineBucket = []byte("deadlines") // deadline and record id → nothing
)

const (
	format        = "1"
	maxBytes      = 1 << 30
	entryOverhead = 128  // counted for each field and for each record
	maxSweep      = 4096 // expired records that one transaction removes
)

// prepare lays out an empty file, and checks the format of any other.
func prepare(tx *bbolt.Tx) error {
	if meta := tx.Bucket(metaBucket); meta != nil {
		if got := string(meta.Get([]byte(state.FormatField))); got != format {
			return fmt.Errorf("the file has format %q; this release reads %q", got, format)
		}
		return nil
	}
	if first, _ := tx.Cursor().First(); first != nil {
		return errors.New("the file is a database of another program")
	}
	for _, name := range [][]byte{metaBucket, headerBucket, fieldBucket, deadlineBucket} {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put([]byte(state.FormatField), []byte(format))
}

// pair joins two texts, after the length of the first.
func pair(first, second string) []byte {
	data := make([]byte, 0, 8+len(first)+len(second))
	data = binary.BigEndian.AppendUint64(data, uint64(len(first)))
	return append(append(data, first...), second...)
}

func splitPair(data []byte) (first, second string) {
	length, texts := binary.BigEndian.Uint64(data), string(data[8:])
	return texts[:length], texts[length:]
}

type recordID []byte

func hash(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}

func idOf(key state.Key) recordID { return hash(pair(key.Kind, key.ID)) }

// A header describes a record. It is kept apart from the fields, so that a
// renewal does not write them again.
type header struct{ Deadline, Fields, Bytes int64 }

func (h header) deadlineKey(id recordID) []byte {
	key, _ := binary.Append(nil, binary.BigEndian, h.Deadline) // it has a fixed size
	return append(key, id...)
}

// records are the file as one transaction sees it.
type records struct {
	meta, headers, fields, deadlines *bbolt.Bucket
	now                              time.Time
}

func recordsIn(tx *bbolt.Tx) records {
	r := records{headers: tx.Bucket(headerBucket), fields: tx.Bucket(fieldBucket), now: time.Now().Truncate(time.Microsecond)}
	if tx.Writable() { // only changes need these
		r.meta, r.deadlines = tx.Bucket(metaBucket), tx.Bucket(deadlineBucket)
	}
	return r
}

// header returns the header of a record, which is zero if there is none, and
// reports whether the record has time left.
func (r records) header(id recordID) (h header, live bool) {
	var numbers [3]int64                                                  // a slice is decoded without reflection
	_, _ = binary.Decode(r.headers.Get(id), binary.BigEndian, numbers[:]) // it fails only for a record that is absent
	h = header{numbers[0], numbers[1], numbers[2]}
	return h, h.Deadline > r.now.UnixMicro()
}

// setHeader replaces the header of a record. The zero header deletes it.
func (r records) setHeader(id recordID, h header) error {
	old, _ := r.header(id)
	total := int64(r.meta.Sequence()) + h.Bytes - old.Bytes                                        //nolint:gosec // it is at most maxBytes
	err := errors.Join(r.meta.SetSequence(uint64(total)), r.deadlines.Delete(old.deadlineKey(id))) //nolint:gosec // it is never negative
	if h == (header{}) {
		return errors.Join(err, r.headers.Delete(id))
	}
	data, _ := binary.Append(nil, binary.BigEndian, h) // it has a fixed size
	return errors.Join(err, r.headers.Put(id, data), r.deadlines.Put(h.deadlineKey(id), nil))
}

func (r records) timeLeft(h header) time.Duration { return time.UnixMicro(h.Deadline).Sub(r.now) }

func (r records) get(id recordID) (state.Record, error) {
	h, live := r.header(id)
	if !live {
		return state.Record{}, state.ErrNotFound
	}
	record := state.Record{Fields: make(map[string]string, h.Fields), TTL: r.timeLeft(h)}
	err := r.fields.Bucket(id).ForEach(func(_, data []byte) error {
		name, value := splitPair(data)
		record.Fields[name] = value
		return nil
	})
	return record, err
}

func (r records) needsRenewal(id recordID, ttl time.Duration) bool {
	h, live := r.header(id)
	gain := ttl - r.timeLeft(h)
	return live && (gain < 0 || gain > min(ttl/100, time.Second))
}

func (r records) renew(id recordID, ttl time.Duration) error {
	h, live := r.header(id)
	if !live {
		return nil
	}
	h.Deadline = r.now.Add(ttl).UnixMicro()
	return r.setHeader(id, h)
}

func (r records) put(id recordID, change state.Change) error {
	h, live := r.header(id)
	if !live {
		if change.TTL <= 0 {
			return state.ErrNotFound
		}
		if err := r.remove(id); err != nil {
			return err
		}
		h = header{}
	}
	h, err := r.admit(id, h, change)
	if err != nil {
		return err
	}
	fields, err := r.fields.CreateBucketIfNotExists(id)
	if err != nil {
		return err
	}
	for name, value := range change.Set {
		if err := fields.Put(hash([]byte(name)), pair(name, value)); err != nil {
			return err
		}
	}
	for _, name := range change.Delete {
		if size := fieldSize(fields, name); size > 0 {
			h.Fields--
			h.Bytes -= size
		}
		if err := fields.Delete(hash([]byte(name))); err != nil {
			return err
		}
	}
	if h.Fields == 0 {
		return r.remove(id)
	}
	if change.TTL > 0 {
		h.Deadline = r.now.Add(change.TTL).UnixMicro()
	}
	return r.setHeader(id, h)
}

// admit checks the conditions of a change, and returns h with change.Set counted in.
func (r records) admit(id recordID, h header, change state.Change) (header, error) {
	fields := r.fields.Bucket(id)
	if change.Unless != "" && fieldSize(fields, change.Unless) > 0 {
		return h, state.ErrConflict
	}
	grown := h
	grown.Bytes = max(h.Bytes, entryOverhead)
	for name, value := range change.Set {
		old := fieldSize(fields, name)
		if old == 0 {
			grown.Fields++
		}
		grown.Bytes += int64(entryOverhead+8+len(name)+len(value)) - old
	}
	tooMany := change.MaxFields > 0 && grown.Fields > max(h.Fields, int64(change.MaxFields))
	tooLarge := int64(r.meta.Sequence())+grown.Bytes-h.Bytes > maxBytes //nolint:gosec // it is at most maxBytes
	if tooMany || tooLarge {
		return h, state.ErrFull
	}
	return grown, nil
}

// fieldSize returns what a field counts for, or 0 if it or its record is absent.
func fieldSize(fields *bbolt.Bucket, name string) int64 {
	if fields == nil {
		return 0
	}
	data := fields.Get(hash([]byte(name)))
	if data == nil {
		return 0
	}
	return int64(entryOverhead + len(data))
}

func (r records) remove(id recordID) error {
	if r.fields.Bucket(id) == nil {
		return nil
	}
	return errors.Join(r.fields.DeleteBucket(id), r.setHeader(id, header{}))
}

// sweep removes the records that expired first.
func (r records) sweep() error {
	var expired []recordID
	cursor := r.deadlines.Cursor()
	for key, _ := cursor.First(); key != nil && len(expired) < maxSweep; key, _ = cursor.Next() {
		id := recordID(key[8:])
		if _, live := r.header(id); live {
			break
		}
		expired = append(expired, id)
	}
	for _, id := range expired {
		if err := r.remove(id); err != nil {
			return err
		}
	}
	return nil
}
