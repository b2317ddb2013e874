package handlers

import (
	"context"
	"errors"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Prompt is a message template that a user picks. The fields of the struct In
// are its arguments. Clients send them as text, which is converted to their types.
type Prompt[In any] struct {
	Name        string
	Title       string
	Description string
	Icons       []protocol.Icon
	Meta        protocol.Meta

	Tags     []string
	Metadata map[string]string
	Use      []pipeline.Middleware // also wraps completion/complete

	// Complete suggests values, by argument. An enum needs no Completer.
	Complete map[string]Completer

	Func Func[In, []Message]
}

// A Message is one turn of a prompt. Build it with [User], [Assistant] or [System].
type Message = protocol.PromptMessage

// Part is what a message can hold: text, or other content.
type Part interface{ string | protocol.Content }

// User returns a message from the user.
func User[P Part](part P) Message { return message(protocol.RoleUser, part) }

// Assistant returns a message from the model.
func Assistant[P Part](part P) Message { return message(protocol.RoleAssistant, part) }

// System returns instructions for the model. MCP has no system role, so they go
// out as a message from the user.
func System[P Part](part P) Message { return User(part) }

func message(role protocol.Role, part any) Message {
	if text, ok := part.(string); ok {
		return Message{Role: role, Content: protocol.Text(text)}
	}
	return Message{Role: role, Content: part.(protocol.Content)}
}

func (p Prompt[In]) ownName() string { return p.Name }

func (p Prompt[In]) build(s scope) ([]*entry, error) {
	return s.buildOne(pipeline.KindPrompt, p.Name, p.entry)
}

func (p Prompt[In]) entry(s scope) (*entry, error) {
	if p.Name == "" {
		return nil, errors.New("it has no name")
	}
	if p.Func == nil {
		return nil, errNoFunc
	}
	in, err := newInput[In](nil, true)
	if err != nil {
		return nil, err
	}
	get, description := p.Func, p.Description
	e := s.newEntry(pipeline.KindPrompt, s.prefix+p.Name, common{p.Tags, p.Metadata, p.Use},
		func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			arguments, err := decode[In](req)
			if err != nil {
				return nil, err
			}
			messages, err := get(ctx, arguments)
			if err != nil {
				return nil, err
			}
			// Middleware may change the messages, so it gets a copy, which usually fits the same allocation.
			result := new(struct {
				protocol.GetPromptResult
				room [2]Message
			})
			result.Description, result.Messages = description, append(result.room[:0], messages...)
			for i, m := range result.Messages {
				result.Messages[i].Content = m.Content.Clone()
			}
			return &result.GetPromptResult, nil
		})
	if err := e.takeArguments(in, p.Complete); err != nil {
		return nil, err
	}
	listed := protocol.Prompt{Name: e.item.Name, Title: p.Title, Description: p.Description, Icons: p.Icons, Meta: p.Meta}
	for _, f := range e.fields {
		listed.Arguments = append(listed.Arguments, protocol.PromptArgument{Name: f.Name, Title: f.Title, Description: f.Description, Required: f.Required})
		if !f.Required {
			in.blanks = append(in.blanks, f.Name)
		}
	}
	return e, list(e, listed)
}
