package protocol

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
)

// Schemas are most of a tool's JSON. An [Entry] checks them once, and then copies
// them into each encoding as they are.

// checkSchemas refuses a schema that is not JSON, and repairs one that is not UTF-8.
// It does not read again those that the tool of another entry has too.
func (t *Tool) checkSchemas(checked *Tool) (err error) {
	if t.InputSchema, err = checkedSchema(t.InputSchema, checked.InputSchema); err != nil {
		return fmt.Errorf("inputSchema: %w", err)
	}
	if t.OutputSchema, err = checkedSchema(t.OutputSchema, checked.OutputSchema); err != nil {
		return fmt.Errorf("outputSchema: %w", err)
	}
	t.ObjectOutputSchema, err = checkedSchema(t.ObjectOutputSchema, t.OutputSchema)
	return err
}

func checkedSchema(schema, valid jsontext.Value) (jsontext.Value, error) {
	if schema == nil || valid != nil && bytes.Equal(schema, valid) || schema.IsValid(encode.Format) {
		return schema, nil
	}
	return encode.Marshal(schema)
}

// encode returns what the struct tags of t describe. Its schemas have been checked.
func (t Tool) encode() ([]byte, error) {
	const punctuation = 96
	o := encode.Begin(make([]byte, 0, punctuation+len(t.Name)+len(t.Title)+len(t.Description)+len(t.InputSchema)+len(t.OutputSchema)))
	o.String("name", t.Name)
	o.Optional("title", t.Title)
	o.Optional("description", t.Description)
	if t.InputSchema == nil {
		o.Raw("inputSchema", "null")
	} else {
		o.Encoded("inputSchema", t.InputSchema)
	}
	if t.OutputSchema != nil {
		o.Encoded("outputSchema", t.OutputSchema)
	}
	if t.Annotations != nil {
		o.Value("annotations", t.Annotations)
	}
	if t.Icons != nil {
		o.Value("icons", t.Icons)
	}
	if t.Meta != nil {
		o.Value("_meta", t.Meta)
	}
	return o.End()
}
