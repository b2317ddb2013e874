package clients

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/mcpipe/mcpipe/integration_test/internal/rig"
)

// A browser is headless Chromium, driven through the pipes of its DevTools protocol.
type browser struct {
	t      *testing.T
	in     *bufio.Reader
	out    *os.File
	tab    string
	lastID int
}

func newBrowser(t *testing.T) *browser {
	cmd := exec.Command(rig.Tool(t, "chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	commands, out, err := os.Pipe()
	must(t, err)
	in, replies, err := os.Pipe()
	must(t, err)
	cmd.ExtraFiles = []*os.File{commands, replies}
	must(t, cmd.Start())
	_, _ = commands.Close(), replies.Close()
	t.Cleanup(func() {
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_, _ = out.WriteString(`{"id":0,"method":"Browser.close"}` + "\x00")
		_, _, _ = cmd.Wait(), in.Close(), out.Close()
	})
	must(t, in.SetReadDeadline(time.Now().Add(2*time.Minute)))
	b := &browser{t: t, in: bufio.NewReader(in), out: out}
	target := b.do("Target.createTarget", map[string]any{"url": "about:blank"}).Result.TargetID
	b.tab = b.do("Target.attachToTarget", map[string]any{"targetId": target, "flatten": true}).Result.SessionID
	return b
}

type devtoolsMessage struct {
	ID     int
	Method string
	Error  any
	Result struct {
		TargetID, SessionID string
		Result              struct{ Value string }
	}
}

func (b *browser) do(method string, params map[string]any) devtoolsMessage {
	b.lastID++
	command := map[string]any{"id": b.lastID, "method": method, "params": params}
	if b.tab != "" {
		command["sessionId"] = b.tab
	}
	data, _ := json.Marshal(command)
	_, err := b.out.Write(append(data, 0))
	must(b.t, err)
	for {
		data, err := b.in.ReadBytes(0)
		must(b.t, err)
		var m devtoolsMessage
		if must(b.t, json.Unmarshal(data[:len(data)-1], &m)); m.ID == b.lastID {
			if m.Error != nil {
				b.t.Fatalf("%s: %v", method, m.Error)
			}
			return m
		}
	}
}

// clickAndWatch presses the button, and gives each value of the progress bar and then the output.
const clickAndWatch = `new Promise((done) => {
	const run = () => {
		const [button, bar, output] = ["button", "progress", "output"].map((name) => document.querySelector(name));
		const seen = [];
		new MutationObserver(() => bar.value && seen.push(bar.value + "/" + bar.max)).observe(bar, { attributes: true });
		new MutationObserver(() => button.disabled || done(seen + " " + output.value)).observe(button, { attributes: true });
		button.click();
	};
	document.readyState === "complete" ? run() : addEventListener("load", run);
})`

func TestPageCallsAToolOverWebSocket(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	_, url := rig.Serve(t, rig.Build(t, "cookbook/websocket"))
	b.do("Page.navigate", map[string]any{"url": strings.TrimSuffix(url, "mcp")})
	got := b.do("Runtime.evaluate", map[string]any{"expression": clickAndWatch, "awaitPromise": true}).Result.Result.Value
	if want := "1/5,2/5,3/5,4/5,5/5 Counted to 5."; got != want {
		t.Errorf("the page showed %q, not %q", got, want)
	}
}
