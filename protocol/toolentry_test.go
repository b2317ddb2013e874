package protocol

import (
	"reflect"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/internal/encode"
)

func TestToolEntryEncodesAsItsTagsSay(t *testing.T) {
	full := Tool{
		Name: "a", Title: `"A"`, Description: "two\nlines \xff",
		InputSchema: []byte("{\n\"type\": \"object\"}"), OutputSchema: []byte("{\"title\":\"\xff\"}"), ObjectOutputSchema: []byte(`{"type":"object"}`),
		Annotations: &ToolAnnotations{ReadOnly: true}, Icons: []Icon{{}}, Meta: Meta{"b": 1},
	}
	for field, value := range reflect.ValueOf(full).Fields() {
		if value.IsZero() {
			t.Errorf("the test does not set %s", field.Name)
		}
	}
	for _, tool := range []Tool{full, {Name: "a"}, {Name: "a", InputSchema: []byte(`{}`), Icons: []Icon{}, Meta: Meta{}}} {
		entry, err := NewEntry(tool)
		if err != nil {
			t.Fatal(err)
		}
		for i, version := range versions {
			got, err := entry.encoding(i)
			want, _ := encode.Marshal(tool.in(version))
			if err != nil || string(got) != string(want) {
				t.Errorf("%s: got %s, %v\nwant %s", version, got, err, want)
			}
		}
	}
}

func TestToolThatCannotBeEncodedHasNoEntry(t *testing.T) {
	for want, tool := range map[string]Tool{
		"inputSchema":  {InputSchema: []byte(`{},"name":"b"`)},
		"outputSchema": {OutputSchema: []byte{}},
		"end of JSON":  {ObjectOutputSchema: []byte(`{`)},
		"func":         {Meta: Meta{"a": func() {}}},
	} {
		if _, err := NewEntry(tool); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %s", err, want)
		}
	}
}

func TestChangedSchemaOfAnEntryIsChecked(t *testing.T) {
	entry, err := NewEntry(Tool{InputSchema: []byte(`{}`)})
	if err != nil {
		t.Fatal(err)
	}
	for _, tool := range []Tool{{InputSchema: []byte(`{]`)}, {InputSchema: []byte(`{}`), OutputSchema: []byte{}}} {
		if _, err := entry.With(tool); err == nil {
			t.Errorf("%s and %q were taken", tool.InputSchema, tool.OutputSchema)
		}
	}
}
