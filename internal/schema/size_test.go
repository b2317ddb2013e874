package schema_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/internal/schema"
)

type sparse struct {
	A, B, C, D, E, F, G, H, I, J string `json:",omitempty"`
}

type list[T any] struct {
	Items []T `json:"items"`
}

func listOf(item string, count int) []byte {
	return []byte(`{"items":[` + strings.Repeat(item+",", count-1) + item + `]}`)
}

// memory returns the bytes that work allocates, and those that its result keeps.
func memory(work func() any) (allocated, kept int) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	result := work()
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(result)
	return int(after.TotalAlloc - before.TotalAlloc), int(after.HeapAlloc) - int(before.HeapAlloc)
}

// A meter is a [schema.Memory] that counts, and refuses past a limit if it has one.
type meter struct {
	held, limit int
	spare       bool
}

var errNoRoom = errors.New("no room")

func (m *meter) Reserve(bytes int) error {
	if m.limit > 0 && m.held+bytes > m.limit {
		return errNoRoom
	}
	m.held += bytes
	return nil
}

func (m *meter) Keep(bytes int) error { return m.Reserve(bytes) }
func (m *meter) Free(bytes int)       { m.held -= bytes }
func (m *meter) IsSpare(int) bool     { return m.spare }

func TestReservedMemoryIsSafeAndClose(t *testing.T) {
	type filled struct {
		Text string `json:"text" default:"a default that is much longer than the item which gets it"`
	}
	var wide []string
	for i := range 20 {
		wide = append(wide, fmt.Sprintf(`"k%d":%d`, i, i))
	}
	const count = 10_000
	packed, _ := json.Marshal("[" + strings.Repeat("{},", count) + "{}]")
	for _, tt := range []struct {
		into reflect.Type
		data []byte
	}{
		{reflect.TypeFor[sparse](), []byte(`{"A":"` + strings.Repeat("text, ", 10*count) + `"}`)},
		{reflect.TypeFor[list[sparse]](), listOf(`{}`, count)},
		{reflect.TypeFor[list[sparse]](), []byte(`{"items":` + string(packed) + `}`)},
		{reflect.TypeFor[list[*sparse]](), listOf(`{"A":"text"}`, count)},
		{reflect.TypeFor[list[[]sparse]](), listOf(`[{},{},{}]`, count)},
		{reflect.TypeFor[list[map[string]sparse]](), listOf(`{"a":{}}`, count)},
		{reflect.TypeFor[list[map[string]bool]](), listOf(`{}`, count)},
		{reflect.TypeFor[list[filled]](), listOf(`{}`, count)},
		{reflect.TypeFor[list[int]](), listOf(`1`, count)},
		{reflect.TypeFor[list[json.RawMessage]](), listOf(`[{},{},{},{}]`, count)},
		{reflect.TypeFor[map[string]any](), listOf(`{}`, count)},
		{reflect.TypeFor[map[string]any](), listOf(`{"":1.5}`, count)},
		{reflect.TypeFor[map[string]any](), listOf(`[[["a"]]]`, count)},
		{reflect.TypeFor[map[string]any](), listOf(`{`+strings.Join(wide, ",")+`}`, count/10)},
	} {
		s, err := schema.Input(tt.into)
		if err != nil {
			t.Fatal(err)
		}
		scarce, spare := new(meter), &meter{spare: true}
		options := schema.Options{Coerce: true, Into: tt.into, Memory: scarce}
		allocated, kept := memory(func() any {
			into := reflect.New(tt.into).Interface()
			checked, err := s.CheckWith(tt.data, options)
			if err == nil {
				err = schema.Unmarshal(checked, into)
			}
			if err != nil {
				t.Fatal(err)
			}
			return []any{checked, into}
		})
		estimate := scarce.held
		if estimate < kept || estimate > 3*allocated {
			t.Errorf("%v of %.30s: estimated %d bytes; %d were allocated and %d kept", tt.into, tt.data, estimate, allocated, kept)
		}
		options.Memory = spare
		if _, err := s.CheckWith(tt.data, options); err != nil || spare.held < estimate {
			t.Errorf("%v of %.30s: the loose bound is %d, %v; the estimate is %d", tt.into, tt.data, spare.held, err, estimate)
		}
	}
}

// A ruled is a type with a hand-written schema, inside a derived one.
type ruled []map[string]int

func (ruled) JSONSchema() []byte { return []byte(`{"type":"array","items":{"minProperties":1}}`) }

func TestCheckEndsWhenMemoryIsRefused(t *testing.T) {
	data := listOf(`{"a":1}`, 10_000)
	type holder struct {
		Items ruled `json:"items"`
	}
	for _, s := range []*schema.Schema{input[holder](t), compile(t, `{"type":"object","minProperties":1}`)} {
		for _, limit := range []int{len(data) / 2, 3 * len(data)} { // too little for the check, and for the tree
			allocated, _ := memory(func() any {
				if _, err := s.CheckWith(data, schema.Options{Memory: &meter{limit: limit}}); !errors.Is(err, errNoRoom) {
					t.Errorf("%s within %d bytes: got %v", s.JSON(), limit, err)
				}
				return nil
			})
			if allocated > limit {
				t.Errorf("%s within %d bytes: refusing allocated %d", s.JSON(), limit, allocated)
			}
		}
	}
}

func TestSizeLimitComesBeforeTheWork(t *testing.T) {
	data := listOf(`{"":0}`, 700_000)
	for _, tt := range []struct {
		s    *schema.Schema
		into reflect.Type
	}{
		{input[map[string]any](t), reflect.TypeFor[map[string]any]()},
		{compile(t, `{"type":"object"}`), reflect.TypeFor[list[struct{}]]()}, // the engine's tree is what is large
	} {
		allocated, _ := memory(func() any {
			_, err := tt.s.CheckWith(data, schema.Options{Into: tt.into})
			wantError(t, err, "too large", "256 MiB")
			return nil
		})
		if allocated > 1<<20 {
			t.Errorf("%v: refusing allocated %d bytes", tt.into, allocated)
		}
	}
}

func BenchmarkRefuseTooLarge(b *testing.B) {
	data := listOf(`{}`, 16<<20/3)
	s, options := input[list[sparse]](b), schema.Options{Into: reflect.TypeFor[list[sparse]]()}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := s.CheckWith(data, options); err == nil {
			b.Fatal("it was accepted")
		}
	}
}
