package protocol_test

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/protocol"
)

// FuzzParseWith holds that reading a result within its message changes neither the verdict on the message nor the result.
func FuzzParseWith(f *testing.F) {
	for _, result := range []string{
		`{"content":[{"type":"text","text":"a\n"},{"type":"image","data":"AQI","mimeType":"image/png","x":1}],"isError":false,"_meta":{"a":1}}`,
		`{"content":[{"type":"resource","resource":{"uri":"a:b","blob":"AQ=="}},{"type":"resource_link","uri":"a:b"}],"structuredContent":[1]}`,
		`{"contents":[{"uri":"a:b","text":"\ud83d"}],"ttlMs":5}`,
		`{"messages":[{"role":"user","content":{"type":"text","text":"a"}}],"description":5}`,
		`{"content":[5,{"type":"text"}],"contents":{},"messages":[[]]}`,
		`{"content":[{"text":"a","text":"b"}]}`,
		`{"content":[{"type":"text"]}`,
		`{"resultType":"task","taskId":"t"}`,
		` null`, `[]`, `7`, ``,
	} {
		f.Add([]byte(`{"jsonrpc":"2.0","id":1,"result":` + result + `}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var plain jsonrpc.Message
		wantFault := plain.Parse(data, 100)
		for _, method := range []string{protocol.MethodCallTool, protocol.MethodReadResource, protocol.MethodGetPrompt} {
			var msg jsonrpc.Message
			var read *decode.Result
			fault := msg.ParseWith(data, 100, func(_ protocol.ID, r *decode.Reader) { read = new(decode.ReadResult(r, method, decode.ForRelay)) })
			if (fault == nil) != (wantFault == nil) || msg.ID != plain.ID || !bytes.Equal(msg.Result, plain.Result) {
				t.Fatalf("got %s and %v, want %s and %v", msg.Result, fault, plain.Result, wantFault)
			}
			if fault != nil || read == nil {
				continue
			}
			want, err := protocol.ParseResult(method, plain.Result)
			if (err == nil) != (read.Err == nil) || err == nil && !reflect.DeepEqual(read.Value, want) {
				t.Fatalf("as the result of %s: got %+v and %v, want %+v and %v", method, read.Value, read.Err, want, err)
			}
		}
	})
}

func TestRoomForBlocksIsInProportionToTheMessage(t *testing.T) {
	for blocks := 1; blocks < 50_000; blocks *= 3 {
		data := []byte(`{"content":[` + strings.Repeat("{},", blocks) + `{}],"structuredContent":"` + strings.Repeat("a", 1<<18) + `"}`)
		result, err := protocol.ParseResult(protocol.MethodCallTool, data)
		if err != nil {
			t.Fatal(err)
		}
		if room := cap(result.(*protocol.CallToolResult).Content); room > 2*blocks+len(data)/10 {
			t.Errorf("%d blocks in %d bytes have room for %d", blocks, len(data), room)
		}
	}
}
