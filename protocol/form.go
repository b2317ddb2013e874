package protocol

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A formField has the keywords that MCP allows in a field of a form. Others
// are not sent, but still apply when the answer is validated.
type formField struct {
	Type        string         `json:"type"`
	Title       string         `json:"title,omitzero"`
	Description string         `json:"description,omitzero"`
	Format      string         `json:"format,omitzero"`
	Default     jsontext.Value `json:"default,omitzero"`
	Enum        jsontext.Value `json:"enum,omitzero"`
	EnumNames   []string       `json:"enumNames,omitzero"`
	OneOf       []formChoice   `json:"oneOf,omitzero"`
	Minimum     jsontext.Value `json:"minimum,omitzero"`
	Maximum     jsontext.Value `json:"maximum,omitzero"`
	MinLength   *int           `json:"minLength,omitzero"`
	MaxLength   *int           `json:"maxLength,omitzero"`
	MinItems    *int           `json:"minItems,omitzero"`
	MaxItems    *int           `json:"maxItems,omitzero"`
	WriteOnly   bool           `json:"writeOnly,omitzero"`
	Items       *struct {
		Type  string       `json:"type,omitzero"`
		Enum  []string     `json:"enum,omitzero"`
		AnyOf []formChoice `json:"anyOf,omitzero"`
	} `json:"items,omitzero"`
}

type formChoice struct {
	Const string `json:"const"`
	Title string `json:"title"`
}

// formSchema narrows an object's schema to what a form of revision v can show,
// keeping the order of its fields.
func formSchema(schema jsontext.Value, v Version) (jsontext.Value, error) {
	var form struct {
		Properties jsontext.Value `json:"properties"`
		Required   []string       `json:"required"`
	}
	if err := json.Unmarshal(schema, &form); err != nil {
		return nil, fmt.Errorf("form schema: %w", err)
	}
	o := begin(nil)
	o.str("type", "object")
	o.raw("properties", "{")
	if form.Properties != nil {
		p := parsers.Get().(*parser)
		defer p.release()
		p.start(form.Properties)
		_, err := p.object(func(name []byte) error {
			var field formField
			err := json.UnmarshalDecode(&p.dec, &field)
			if err == nil {
				err = field.narrow(v)
			}
			if err != nil {
				return fmt.Errorf("form field %q: %w", name, err)
			}
			o.comma()
			o.keep(appendValue(append(appendString(o.buf, string(name)), ':'), field))
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	o.keep(o.end())
	if len(form.Required) > 0 {
		o.value("required", form.Required)
	}
	return o.end()
}

func (f *formField) narrow(v Version) (err error) {
	if f.WriteOnly {
		return errors.New("a form must not ask for a secret; have the user visit a page")
	}
	multiple := f.Type == "array" && f.Items != nil && len(f.Items.Enum)+len(f.Items.AnyOf) > 0
	if !multiple && !slices.Contains([]string{"string", "number", "integer", "boolean"}, f.Type) {
		return fmt.Errorf("a form holds strings, numbers, booleans and lists of enum strings, not %q", f.Type)
	}
	if !slices.Contains([]string{"email", "uri", "date", "date-time"}, f.Format) {
		f.Format = ""
	}
	if f.Type != "string" {
		f.Enum = nil
	}
	if v >= V20251125 {
		return nil
	}
	if multiple {
		return MissingCapability("multiple choice in forms (revision 2025-11-25)",
			ClientCapabilities{Elicitation: &ElicitationCapability{Form: &Supported{}}})
	}
	if f.Type != "boolean" {
		f.Default = nil
	}
	if f.OneOf != nil {
		var values []string
		for _, choice := range f.OneOf {
			values, f.EnumNames = append(values, choice.Const), append(f.EnumNames, choice.Title)
		}
		f.OneOf = nil
		f.Enum, err = appendValue(nil, values)
	}
	return err
}
