package state_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/mcpipe/mcpipe/state"
)

type region string

func TestContainerHoldsOneValueOfEachType(t *testing.T) {
	var c state.Container
	ctx := state.WithContainer(t.Context(), &c)
	state.Set(&c, "replaced")
	state.Set(&c, "text")
	state.Set(&c, region("eu"))
	state.Set[io.Reader](&c, nil)
	if got, err := state.Get[string](ctx); got != "text" || err != nil {
		t.Errorf("string = %q, %v", got, err)
	}
	if got, err := state.Get[io.Reader](ctx); got != nil || err != nil {
		t.Errorf("a nil io.Reader = %v, %v", got, err)
	}
	if !state.Remove[string](&c) || state.Remove[string](&c) {
		t.Error("Remove should find the string once")
	}
	if got, err := state.Get[region](ctx); got != "eu" || err != nil {
		t.Errorf("region = %q, %v", got, err)
	}
	c.Clear()
	for _, ctx := range []context.Context{ctx, t.Context()} {
		if _, err := state.Get[region](ctx); !errors.Is(err, state.ErrAbsent) || !strings.Contains(err.Error(), "state_test.region") {
			t.Errorf("got %v, want ErrAbsent naming the type", err)
		}
	}
}

func TestGetNoticesAMissingOrExtraPointer(t *testing.T) {
	var c state.Container
	ctx := state.WithContainer(t.Context(), &c)
	state.Set(&c, new(region))
	state.Set(&c, 1)
	_, missing := state.Get[region](ctx)
	_, extra := state.Get[*int](ctx)
	for want, err := range map[string]error{"*state_test.region": missing, "int": extra} {
		if !errors.Is(err, state.ErrAbsent) || !strings.Contains(err.Error(), "did you mean state.Get["+want+"]?") {
			t.Errorf("got %v, want ErrAbsent suggesting %s", err, want)
		}
	}
}

func TestContainerIsNeverEmptyWhileReplaced(t *testing.T) {
	var c state.Container
	ctx := state.WithContainer(t.Context(), &c)
	state.Set(&c, 0)
	var all sync.WaitGroup
	for i := range 100 {
		all.Go(func() {
			state.Set(&c, i)
			if _, err := state.Get[int](ctx); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestContextCarriesBackend(t *testing.T) {
	memory := state.NewMemory()
	if state.BackendFrom(t.Context()) != nil || state.BackendFrom(state.WithBackend(t.Context(), memory)) != memory {
		t.Error("BackendFrom should return what WithBackend was given, and otherwise nil")
	}
}
