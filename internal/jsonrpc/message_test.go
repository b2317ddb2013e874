package jsonrpc_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/protocol"
)

const depth = 6

// messages give the error code of parsing, or 0, and the id to answer with.
var messages = []struct {
	text string
	code int
	id   string
}{
	{`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","uri":"b","arguments":{"x":[1]},"_meta":{"progressToken":"p"}}}`, 0, "1"},
	{` { "params" : { "\u0075ri" : "x://\u0061" , "name":"n" } , "method" : "resources\/read" , "id" : "\u0061" , "jsonrpc" : "2.0" } `, 0, "a"},
	{`{"jsonrpc":"2.0","id":2,"method":"tasks/get","params":{"taskId":"t","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}`, 0, "2"},
	{`{"jsonrpc":"2.0","id":9007199254740993,"method":"ping","params":null}`, 0, "9007199254740993"},
	{`{"jsonrpc":"2.0","method":"notifications/initialized"}`, 0, ""},
	{`{"jsonrpc":"2.0","id":3.0,"result":{}}`, 0, "3"},
	{`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"m"}}`, 0, ""},
	{`{"jsonrpc":"2.0","id":4,"method":"m","params":{"a":[[[["[[[[\"[["]]]]}}`, 0, "4"},
	{`{"jsonrpc":"2.0","id":4,"method":"m","params":{"a":[[[[[1]]]]]}}`, -32600, "4"},
	{`{"jsonrpc":"2.0","id":null,"method":"ping"}`, -32600, ""},
	{`{"jsonrpc":"2.0","id":1.5,"method":"ping"}`, -32600, ""},
	{`{"jsonrpc":"2.0","id":1e999999999,"method":"ping"}`, -32600, ""},
	{`{"jsonrpc":"1.0","id":5,"method":"ping"}`, -32600, "5"},
	{`{"jsonrpc":"2.0","id":5,"Method":"ping"}`, -32600, "5"},
	{`{"jsonrpc":"2.0","id":5,"error":"no"}`, -32600, "5"},
	{`{"jsonrpc":"2.0","params":{"arguments":{"a":1,"\u0061":2}},"id":6,"method":"m"}`, -32600, "6"},
	{`"text"`, -32600, ""},
	{`{"jsonrpc":"2.0","id":7,"method":"m","params":[1]}`, -32602, "7"},
	{`{"jsonrpc":"2.0","id":7,"method":"m","params":{"_meta":{"progressToken":{}}}}`, -32602, "7"},
	{`{"jsonrpc":"2.0","id":8,"method":"m","params":{"a":`, -32700, "8"},
	{`{"jsonrpc":"2.0","id":8,"method":"m"}{}`, -32700, "8"},
	{"{\"jsonrpc\":\"2.0\",\"id\":8,\"method\":\"\xff\"}", -32700, "8"},
	{`{"jsonrpc":"2.0","id":9,"method":"m","params":{"a":"ok \ud83d","\ude00":"\ud83d\ud83d\ude00 \\ud83d"}}`, 0, "9"},
	{`{"jsonrpc":"2.0","id":9,"method":"m","params":{"\ud83d":1,"\ud83e":2}}`, -32600, "9"},
	{`{"jsonrpc":"2.0","id":9,"method":"m","params":{"a":"\ud83d"}`, -32700, "9"},
	{`{"jsonrpc":"2.0","id":10,"method":"m","params":[ ]}`, 0, "10"},
	{`{"jsonrpc":"2.0","id":10,"method":"m","params":{"_meta":[],"arguments":[]}}`, 0, "10"},
	{``, -32700, ""},
}

func TestParse(t *testing.T) {
	var m jsonrpc.Message // reused, so that nothing may carry over
	for _, c := range messages {
		code := 0
		if fault := m.Parse([]byte(c.text), depth); fault != nil {
			code = fault.Code
		}
		if code != c.code || m.ID.String() != c.id {
			t.Errorf("%s: got code %d and id %q, want %d and %q", c.text, code, m.ID, c.code, c.id)
		}
	}
}

type members = map[string]jsontext.Value

func decode[T any](data []byte) (value T) {
	_ = json.Unmarshal(data, &value) // what is absent or of another type stays zero
	return value
}

func depthOf(data []byte) (deepest int) {
	for dec := jsontext.NewDecoder(bytes.NewReader(data)); ; deepest = max(deepest, dec.StackDepth()) {
		if _, err := dec.ReadToken(); err != nil {
			return deepest
		}
	}
}

// FuzzParse holds the one-pass parser to a plain decode.
func FuzzParse(f *testing.F) {
	for _, c := range messages {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var m jsonrpc.Message
		fault := m.Parse(data, depth)
		if reply, err := (&jsonrpc.Response{ID: m.ID, Error: fault}).Append(nil); err != nil || !jsontext.Value(reply).IsValid() || bytes.ContainsAny(reply, "\r\n") {
			t.Fatalf("the reply is %q, %v", reply, err)
		}
		if loose := jsontext.Value(bytes.Clone(data)); !loose.IsValid() && utf8.Valid(data) && loose.Format(jsontext.AllowInvalidUTF8(true)) == nil {
			data = loose // its lone surrogates are now U+FFFD
		}
		if !jsontext.Value(data).IsValid() || depthOf(data) > depth {
			if fault == nil {
				t.Fatal("accepted what is malformed or too deep")
			}
			return
		}
		top := decode[members](data)
		params := decode[members](top["params"])
		meta, method := decode[members](params["_meta"]), decode[string](top["method"])
		if fault != nil {
			plain := decode[string](top["jsonrpc"]) == "2.0" && method != "" && top["id"].Kind() == '"' && params != nil && params["_meta"] == nil
			if plain || errors.Is(fault, protocol.ErrParse) || strings.Contains(fault.Message, "levels deep") {
				t.Fatalf("refused with %v", fault)
			}
			return
		}
		subject := map[string]string{"tools/call": "name", "prompts/get": "name", "resources/read": "uri", "resources/subscribe": "uri",
			"resources/unsubscribe": "uri", "tasks/get": "taskId", "tasks/update": "taskId", "tasks/cancel": "taskId"}
		name := ""
		if field, ok := subject[method]; ok {
			name = decode[string](params[field])
		}
		raw := func(v jsontext.Value) string {
			if list := decode[[]any](v); list != nil && len(list) == 0 {
				return "{}"
			}
			return strings.TrimPrefix(string(v), "null")
		}
		for what, pair := range map[string][2]string{
			"jsonrpc":      {"2.0", decode[string](top["jsonrpc"])},
			"id":           {m.ID.String(), decode[protocol.ID](top["id"]).String()},
			"method":       {m.Method, method},
			"result":       {string(m.Result), string(top["result"])},
			"params":       {string(m.Params.Raw), raw(top["params"])},
			"name":         {m.Params.Name, name},
			"arguments":    {string(m.Params.Arguments), raw(params["arguments"])},
			"_meta":        {string(m.Params.Meta), raw(params["_meta"])},
			"version":      {string(m.Meta.Version), decode[string](meta[protocol.MetaVersion])},
			"capabilities": {raw(m.Params.ReadMeta().ClientCapabilities), raw(meta[protocol.MetaClientCapabilities])},
		} {
			if pair[0] != pair[1] {
				t.Errorf("%s is %q, but decodes as %q", what, pair[0], pair[1])
			}
		}
	})
}
