package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/protocol"
)

// An interview puts a server's questions to the user at the terminal, one at a time.
type interview struct {
	*console
	mu      sync.Mutex
	pending chan string // a line that is being read; closed at the end of input
}

func (i *interview) ask(ctx context.Context, p protocol.ElicitParams) (protocol.ElicitResult, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	var form struct {
		Properties map[string]struct {
			Type        string         `json:"type"`
			Description string         `json:"description"`
			Enum        jsontext.Value `json:"enum"`
			Default     jsontext.Value `json:"default"`
		} `json:"properties"`
	}
	if p.Schema != nil {
		if err := json.Unmarshal(p.Schema, &form); err != nil {
			return protocol.ElicitResult{}, err
		}
	}
	i.logf("The server asks: %s", strings.TrimSpace(p.Message+"\n"+p.URL))
	dismissed := protocol.ElicitResult{Action: protocol.ActionCancel}
	if consent, ok := i.readLine(ctx, "Go ahead? [y/N]"); !ok {
		return dismissed, context.Cause(ctx)
	} else if !slices.Contains([]string{"y", "yes"}, strings.ToLower(consent)) {
		return protocol.ElicitResult{Action: protocol.ActionDecline}, nil
	}
	content := map[string]jsontext.Value{}
	for _, name := range slices.Sorted(maps.Keys(form.Properties)) {
		field := form.Properties[name]
		label := name + " (" + cmp.Or(string(field.Enum), field.Type) + ") " + field.Description
		if field.Default != nil {
			label += " [" + string(field.Default) + "]"
		}
		text, ok := i.readLine(ctx, oneLine(label)+":")
		if !ok {
			return dismissed, context.Cause(ctx)
		}
		if text != "" {
			content[name] = toJSON(text, field.Type == "string")
		}
	}
	data, err := json.Marshal(content)
	return protocol.ElicitResult{Action: protocol.ActionAccept, Content: data}, err
}

func (i *interview) readLine(ctx context.Context, prompt string) (string, bool) {
	say(i.log, "%s ", prompt)
	if i.pending == nil { // a read cannot be interrupted, so one that was given up on serves the next question
		line := make(chan string, 1)
		i.pending = line
		go func() {
			defer close(line)
			if text, err := i.in.ReadString('\n'); err == nil {
				line <- strings.TrimRight(text, "\r\n")
			}
		}()
	}
	select {
	case text, ok := <-i.pending:
		i.pending = nil
		return text, ok
	case <-ctx.Done():
		return "", false
	}
}
