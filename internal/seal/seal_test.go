package seal_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mcpipe/mcpipe/internal/seal"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

func TestShortKeyIsRefused(t *testing.T) {
	if _, err := seal.New([][]byte{make([]byte, 32), make([]byte, 31)}, nil, time.Minute); err == nil || !strings.Contains(err.Error(), "key 1") {
		t.Errorf("got %v", err)
	}
}

func TestEveryBitIsAuthenticated(t *testing.T) {
	sealer, _ := seal.New(nil, state.NewMemory(), time.Minute)
	data := []byte("an answer")
	token, err := sealer.Seal(t.Context(), data, nil)
	if err != nil {
		t.Fatal(err)
	}
	raw, _ := base64.RawURLEncoding.DecodeString(token)
	if again, _ := sealer.Seal(t.Context(), data, nil); again == token || bytes.Contains(raw, data) {
		t.Error("a token repeats, or shows its data")
	}
	for bit := range 8 * len(raw) {
		changed := bytes.Clone(raw)
		changed[bit/8] ^= 1 << (bit % 8)
		if _, err := sealer.Open(t.Context(), base64.RawURLEncoding.EncodeToString(changed), nil); !errors.Is(err, protocol.ErrInvalidParams) {
			t.Fatalf("with bit %d changed: %v", bit, err)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add([]byte("{}"), []byte("caller"), uint(0), []byte{2})
	f.Add([]byte{}, []byte{}, uint(9), bytes.Repeat([]byte{0xff}, 8))
	f.Add([]byte("data"), []byte("b"), uint(33), []byte{})
	sealer, _ := seal.New(nil, state.NewMemory(), time.Hour)
	f.Fuzz(func(t *testing.T, data, binding []byte, keep uint, ending []byte) {
		token, err := sealer.Seal(t.Context(), data, binding)
		if err != nil {
			t.Fatal(err)
		}
		if opened, err := sealer.Open(t.Context(), token, binding); err != nil || !bytes.Equal(opened, data) {
			t.Fatalf("opened %q, %v", opened, err)
		}
		raw, _ := base64.RawURLEncoding.DecodeString(token)
		spliced := base64.RawURLEncoding.EncodeToString(append(raw[:keep%uint(len(raw)+1)], ending...))
		for _, c := range [][2]string{{spliced, string(binding)}, {string(ending), string(binding)}, {token, string(ending)}} {
			if _, err := sealer.Open(t.Context(), c[0], []byte(c[1])); c != [2]string{token, string(binding)} && !errors.Is(err, protocol.ErrInvalidParams) {
				t.Errorf("%q gave %v", c, err)
			}
		}
	})
}
