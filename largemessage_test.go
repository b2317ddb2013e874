package mcpipe_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/transport"
)

// Large messages are read into buffers that are reused, and a request must not keep one of those.
func TestLargeMessageOutlastsThoseReadAfterIt(t *testing.T) {
	sizes := []int{40_000, 300_000, 300_000, 1_100_000, 1_100_000, 40_000}
	var arrived sync.WaitGroup
	arrived.Add(len(sizes))
	srv := mcpipe.New("large", "1")
	defer func() { _ = srv.Shutdown(context.Background()) }()
	type text struct{ Text string }
	srv.MustAdd(handlers.Tool[text, string]{Name: "count", Description: "Counts a letter.", Func: func(ctx context.Context, in text) (string, error) {
		arrived.Done()
		arrived.Wait()
		letter := in.Text[:1]
		return fmt.Sprint(letter, strings.Count(string(pipeline.FromContext(ctx).Params().Arguments), letter)), nil
	}})
	near, far := net.Pipe()
	defer near.Close()
	go func() { _ = srv.ServeConn(t.Context(), transport.Lines("pipe", far)) }()

	var want []string
	for i, size := range sizes {
		letter := string(rune('A' + i))
		want = append(want, fmt.Sprintf(`"%s%d"`, letter, size))
		fmt.Fprintf(near, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"count","arguments":{"Text":%q},"_meta":{%q:%q,%q:{}}}}`+"\n",
			i, strings.Repeat(letter, size), protocol.MetaVersion, protocol.V20260728, protocol.MetaClientCapabilities)
	}
	var got string
	replies := bufio.NewReader(near)
	for range sizes {
		reply, _ := replies.ReadString('\n')
		got += reply
	}
	for _, count := range want {
		if !strings.Contains(got, count) {
			t.Errorf("no reply has %s:\n%s", count, got)
		}
	}
}
