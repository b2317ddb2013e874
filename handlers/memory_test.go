package handlers_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/pipeline"
)

var errNoRoom = errors.New("no room")

// A spentMemory is a budget that has no room.
type spentMemory struct{}

func (spentMemory) Reserve(int) error { return errNoRoom }
func (spentMemory) Keep(int) error    { return errNoRoom }
func (spentMemory) Free(int)          {}
func (spentMemory) IsSpare(int) bool  { return false }

func TestArgumentsAreNotTakenApartWithoutRoom(t *testing.T) {
	type form struct {
		Count *int `json:"count"`
	}
	prompt, errPrompt := handlers.NewEntry(t.Context(), handlers.Prompt[form]{
		Name: "a", Func: func(context.Context, form) ([]handlers.Message, error) { return nil, nil },
	})
	proxied, errProxied := handlers.ParseListing(pipeline.KindTool, jsontext.Value(`{"name":"a","inputSchema":{"$ref":"#/absent"}}`))
	if err := errors.Join(errPrompt, errProxied); err != nil {
		t.Fatal(err)
	}
	const members = 5000
	arguments := jsontext.Value(`{"count":""`)
	for i := range members {
		arguments = fmt.Appendf(arguments, `,"member%d":"a"`, i)
	}
	arguments = append(arguments, '}')

	for name, entry := range map[string]*pipeline.Entry{"a prompt with a blank": prompt, "a schema that does not compile": proxied} {
		input := entry.Input.(interface {
			CheckWithin(jsontext.Value, schema.Memory) (jsontext.Value, error)
		})
		var err error
		allocations := testing.AllocsPerRun(1, func() { _, err = input.CheckWithin(arguments, spentMemory{}) })
		if !errors.Is(err, errNoRoom) || allocations > members/2 {
			t.Errorf("%s: got %v after %v allocations", name, err, allocations)
		}
	}
}
