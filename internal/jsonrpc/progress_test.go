package jsonrpc_test

import (
	"math"
	"testing"

	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/protocol"
)

// A pointer to a report has an encoder of its own, and a value goes by its tags.
func TestAReportIsEncodedAsItsTagsSay(t *testing.T) {
	for _, report := range []protocol.ProgressParams{
		{Token: protocol.IntID(7)},
		{Token: protocol.StringID(`"a"`), Progress: -0.1, Total: 1e21, Message: "two\nlines <é> \xff"},
		{Token: protocol.IntID(0), Progress: 1e-7, Total: 20000},
		{Token: protocol.IntID(1), Progress: math.NaN()},
		{Token: protocol.IntID(1), Total: math.Inf(1)},
	} {
		got, err := jsonrpc.AppendRequest(nil, protocol.ID{}, protocol.NotifyProgress, &report)
		want, wantErr := jsonrpc.AppendRequest(nil, protocol.ID{}, protocol.NotifyProgress, report)
		if (err == nil) != (wantErr == nil) || err == nil && string(got) != string(want) {
			t.Errorf("got %s, %v; want %s, %v", got, err, want, wantErr)
		}
	}
}
