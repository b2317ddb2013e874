package jsonrpc_test

import (
	"reflect"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
)

func paramsOf(t *testing.T, method, raw string) jsonrpc.Params {
	t.Helper()
	var m jsonrpc.Message
	if fault := m.Parse([]byte(`{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+raw+`}`), 10); fault != nil {
		t.Fatal(fault)
	}
	return m.Params
}

func TestChangedParamsReadAsIfTheyWereSent(t *testing.T) {
	const meta = `"_meta":{"progressToken":7}`
	for _, tt := range []struct{ method, given, name, arguments, want string }{
		{"tools/call", `{"n\u0061me":"a","arguments":{"x":1},` + meta + `,"requestState":"s"}`, "b", "{\"y\":\n2}", `{` + meta + `,"requestState":"s","name":"b","arguments":{"y":2}}`},
		{"tools/call", `{"name":"a","arguments":{"x":1}}`, "\"\xff\xff", "", `{"arguments":{"x":1},"name":"\"` + "\ufffd\ufffd" + `"}`},
		{"tools/call", `{"name":"a","arguments":{"x":1}}`, "b", `null`, `{"name":"b","arguments":null}`},
		{"prompts/get", `null`, "b", `[]`, `{"name":"b","arguments":[]}`},
		{"resources/read", `{"uri":"a:","name":"n"}`, "b:", "", `{"name":"n","uri":"b:"}`},
		{"custom", `{"":1,"name":"n"}`, "b", "", `{"":1,"name":"n"}`},
	} {
		var arguments []byte
		if tt.arguments != "" {
			arguments = []byte(tt.arguments)
		}
		given := paramsOf(t, tt.method, tt.given)
		got, err := given.With(tt.method, tt.name, arguments)
		if want := paramsOf(t, tt.method, tt.want); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %s, %v\nwant %s", got.Raw, err, want.Raw)
		}
	}
	given := paramsOf(t, "tools/call", `{"name":"a"}`)
	for _, arguments := range []string{``, `{"a":1,"a":2}`, `{},"name":"c"`} {
		if got, err := given.With("tools/call", "b", []byte(arguments)); err == nil {
			t.Errorf("the arguments %s gave %s", arguments, got.Raw)
		}
	}
}

func TestRestHasTheMembersWithoutAField(t *testing.T) {
	for given, want := range map[string]map[string]jsontext.Value{
		`null`: nil,
		`{"n\u0061me":"a","uri":"a:","arguments":{"x":1},"_meta":{"y":2}}`: nil,
		`{"\u0078":1.10,"name":"a","requestState":"s","":null}`:            {"x": []byte(`1.10`), "requestState": []byte(`"s"`), "": []byte(`null`)},
	} {
		params := paramsOf(t, "tools/call", given)
		renamed, err := params.With("tools/call", "b", nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, got := range []map[string]jsontext.Value{params.Rest(), renamed.Rest()} {
			if !reflect.DeepEqual(got, want) {
				t.Errorf("the rest of %s is %s", given, got)
			}
		}
	}
}
