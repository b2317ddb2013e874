package catalog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Edit serves [pipeline.Request.Edit].
func (r *Route) Edit(edits []pipeline.Edit) {
	r.markPrivate()
	if r.dispatching.Load() {
		r.fail(misuse("an edit must be made before the request reaches its item; give it to the server, outside OnTarget and ForTags"))
		return
	}
	for _, edit := range edits {
		edit.Kind = cmp.Or(edit.Kind, pipeline.KindTool)
		if err := checkEdit(edit); err != nil {
			r.fail(err)
			return
		}
		r.update(func(g *gathered) { g.edits = append(g.edits, edit) })
	}
}

func checkEdit(edit pipeline.Edit) error {
	switch {
	case !slices.Contains(Kinds[:], edit.Kind):
		return Faultf("an edit has the unknown kind %q", edit.Kind)
	case edit.Name != "" && edit.Item == "":
		return Faultf("the edit that gives the name %q needs an Item", edit.Name)
	case edit.Name != "" && edit.Kind == pipeline.KindTool && !IsToolName(edit.Name):
		return Faultf("an edit renames the tool %q to %q: %w", edit.Item, edit.Name, ErrToolName)
	case !TakesPrefix(edit.Kind, edit.Item) && (edit.Name != "" || len(edit.Arguments) > 0):
		return Faultf("an edit of the %s %q can change only its Title and Description", edit.Kind, edit.Item)
	}
	return nil
}

// shownName returns the name under which the client knows an item.
func shownName(edits []pipeline.Edit, kind pipeline.Kind, own string) string {
	for _, edit := range slices.Backward(edits) {
		if edit.Kind == kind && edit.Item == own && edit.Name != "" {
			return edit.Name
		}
	}
	return own
}

// ownName returns the own name of the item that the client knows as shown, or "" if it knows none so.
func ownName(edits []pipeline.Edit, kind pipeline.Kind, shown string) string {
	for _, edit := range slices.Backward(edits) {
		if edit.Kind == kind && edit.Name == shown && shownName(edits, kind, edit.Item) == shown {
			return edit.Item
		}
	}
	if shownName(edits, kind, shown) != shown {
		return ""
	}
	return shown
}

// isDisplaced reports whether an edit has given an item's name to another.
func isDisplaced(edits []pipeline.Edit, kind pipeline.Kind, own string) bool {
	return ownName(edits, kind, shownName(edits, kind, own)) != own
}

// edited returns entry as edits leave it in the list of a kind. The item keeps its own name.
func edited(edits []pipeline.Edit, kind pipeline.Kind, entry *pipeline.Entry) (*pipeline.Entry, error) {
	own := addressOf(entry)
	var all pipeline.Edit
	for _, edit := range edits {
		if edit.Kind != kind || edit.Item != "" && edit.Item != own {
			continue
		}
		all.Name = cmp.Or(edit.Name, all.Name)
		all.Title = cmp.Or(edit.Title, all.Title)
		all.Description = cmp.Or(edit.Description, all.Description)
		for name, value := range edit.Arguments {
			if entry.Input != nil && entry.Input.Has(name) {
				if all.Arguments == nil {
					all.Arguments = map[string]any{}
				}
				all.Arguments[name] = value
			} else if edit.Item != "" {
				return nil, Faultf("an edit hides the argument %q, which the %s %q does not have", name, kind, own)
			}
		}
	}
	if all.Name == "" && all.Title == "" && all.Description == "" && all.Arguments == nil {
		return entry, nil
	}
	entry = copyEntry(entry)
	if all.Arguments != nil {
		if err := hideArguments(entry, all.Arguments); err != nil {
			return nil, Faultf("hiding the arguments %q of the %s %q: %w", slices.Sorted(maps.Keys(all.Arguments)), kind, own, err)
		}
	}
	var err error
	entry.Listing, err = editListing(entry, all)
	return entry, err
}

func editListing(entry *pipeline.Entry, edit pipeline.Edit) (protocol.Listing, error) {
	switch listing := entry.Listing.(type) {
	case *protocol.Entry[protocol.Tool]:
		tool := listing.Value()
		tool.Name, tool.Title, tool.Description = cmp.Or(edit.Name, tool.Name), cmp.Or(edit.Title, tool.Title), cmp.Or(edit.Description, tool.Description)
		if edit.Arguments != nil {
			tool.InputSchema = entry.Input.JSON()
		}
		return listing.With(tool)
	case *protocol.Entry[protocol.Prompt]:
		prompt := listing.Value()
		prompt.Name, prompt.Title, prompt.Description = cmp.Or(edit.Name, prompt.Name), cmp.Or(edit.Title, prompt.Title), cmp.Or(edit.Description, prompt.Description)
		prompt.Arguments = slices.DeleteFunc(slices.Clone(prompt.Arguments), func(argument protocol.PromptArgument) bool {
			_, hidden := edit.Arguments[argument.Name]
			return hidden
		})
		return listing.With(prompt)
	case *protocol.Entry[protocol.Resource]:
		resource := listing.Value()
		resource.Title, resource.Description = cmp.Or(edit.Title, resource.Title), cmp.Or(edit.Description, resource.Description)
		return listing.With(resource)
	case *protocol.Entry[protocol.Template]:
		template := listing.Value()
		template.Title, template.Description = cmp.Or(edit.Title, template.Title), cmp.Or(edit.Description, template.Description)
		return listing.With(template)
	}
	return nil, nil
}
