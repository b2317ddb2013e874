package protocol_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/mcpipe/mcpipe/protocol"
)

func TestErrorsMatchTheirKind(t *testing.T) {
	err := fmt.Errorf("wrapped: %w", protocol.ErrPromptNotFound.Withf("no %s", "p").WithData(1).WithCause(io.EOF))
	for target, want := range map[error]bool{
		protocol.ErrPromptNotFound: true, protocol.ErrInvalidParams: true, &protocol.Error{Code: -32602}: true, io.EOF: true,
		protocol.ErrToolNotFound: false, protocol.ErrInternal: false,
	} {
		if errors.Is(err, target) != want {
			t.Errorf("Is(%v) is not %v", target, want)
		}
	}
	if e, _ := errors.AsType[*protocol.Error](err); e.Code != -32602 || e.Message != "no p" || e.Data != 1 {
		t.Errorf("got %#v", e)
	}
	if protocol.ErrPromptNotFound.Message != "prompt not found" || protocol.ErrPromptNotFound.Data != nil {
		t.Error("deriving changed the original")
	}
}
