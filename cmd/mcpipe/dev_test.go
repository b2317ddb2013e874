package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/protocol"
)

// devServer is written without mcpipe, so that it builds quickly. Its tool's name is in a package of its own.
const devServer = `package main

import (
	"encoding/json"
	"fmt"
	"os"

	"example.com/demo/names"
)

func main() {
	for input := json.NewDecoder(os.Stdin); ; {
		var request struct {
			ID     json.RawMessage
			Method string
		}
		if input.Decode(&request) != nil {
			return
		}
		reply := map[string]string{
			"initialize": "\"result\":{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{\"tools\":{}},\"serverInfo\":{\"name\":\"demo\",\"version\":\"1\"}}",
			"tools/list": fmt.Sprintf("\"result\":{\"tools\":[{\"name\":%q,\"inputSchema\":{\"type\":\"object\"}}]}", names.Tool),
			"tools/call": fmt.Sprintf("\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"%d\"}]}", os.Getpid()),
		}[request.Method]
		if reply == "" {
			reply = "\"error\":{\"code\":-32601,\"message\":\"unknown\"}"
		}
		if request.ID != nil {
			fmt.Printf("{\"jsonrpc\":\"2.0\",\"id\":%s,%s}\n", request.ID, reply)
		}
	}
}
`

// develop runs "mcpipe dev" on devServer in dir, whose package of names is still to be written.
func develop(t *testing.T, dir, temporary string) *process {
	save(t, filepath.Join(dir, "go.mod"), "module example.com/demo\ngo 1.26\n")
	save(t, filepath.Join(dir, "main.go"), devServer)
	cmd := program(t, dir, "dev")
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "GOWORK=off", "TMPDIR="+temporary) // the real home has the build cache
	return listen(t, cmd)
}

func saveNames(t *testing.T, dir, code string) {
	if err := os.MkdirAll(filepath.Join(dir, "names"), 0o700); err != nil {
		t.Fatal(err)
	}
	save(t, filepath.Join(dir, "names", "names.go"), "package names\n"+code)
}

func TestDevBringsEditsToAnOpenSession(t *testing.T) {
	t.Parallel()
	dir, temporary := t.TempDir(), t.TempDir()
	edit := func(code string) { saveNames(t, dir, code) }
	edit(`const Tool = `)
	p := develop(t, dir, temporary)
	if !strings.Contains(p.logged(), "Nothing is served until the next save") {
		t.Error("the first build did not fail")
	}
	c, err := client.Dial(t.Context(), p.url, client.Options{Version: protocol.V20251125})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	awaitTools := subscribe(t, c)

	edit(`const Tool = "first"`)
	awaitTools("first")
	first := answer(t, c, "first", nil)
	p.await(`→ #\d+ tools/call .*name="first"(?s:.*)← #\d+ result in \S+ .*` + first)

	edit(`const Tool = missing`)
	p.await(`names.go:2:\d+: undefined: missing\nThe last good build is still served`)
	edit(`const Tool = "never"; func init() { panic("at start") }`)
	p.await(`panic: at start(?s:.*)The last good build is still served`)
	if answer(t, c, "first", nil) != first {
		t.Error("a broken build replaced the good one")
	}
	p.await("the last build failed, so this request")

	edit(`const Tool = "second"`)
	second := answer(t, c, "second", nil) // it waits for the build
	awaitTools("second")
	p.stop()
	if left, _ := os.ReadDir(temporary); isRunning(first) || isRunning(second) || len(left) > 0 {
		t.Errorf("the processes %s and %s, or the files %v, are left", first, second, left)
	}
}

func TestDevSeesFilesThatWereMissing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := develop(t, dir, t.TempDir()).connect("")
	wantTools(t, c, "")

	saveNames(t, dir, `const Tool = "first"`)
	wantTools(t, c, "first")

	saveNames(t, dir, "import _ \"embed\"\n//go:embed all:*.txt\nvar Tool string")
	wantTools(t, c, "first")
	save(t, filepath.Join(dir, "names", "tool.txt"), "second")
	wantTools(t, c, "second")
}

func TestDevGivesTheNameOfTheServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	saveNames(t, dir, `const Tool = "first"`)
	url := develop(t, dir, t.TempDir()).url
	for _, revision := range words("2025-06-18 2026-07-28") {
		trial{args: words("list --revision " + revision + " " + url), check: has("demo 1 (MCP " + revision)}.run(t)
	}
}

func TestDevInTheWrongDirectory(t *testing.T) {
	trial{args: []string{"dev", t.TempDir()}, code: exitUsage, log: "has no Go files"}.run(t)
}

func TestTrace(t *testing.T) {
	url := host(t, newServer())
	for _, transport := range words("http sse websocket") {
		for _, line := range []string{` tools/call arguments={} name="loud"`, `← notifications/message `, ` result `} {
			trial{args: words("call loud --trace --log-level info --transport " + transport + " " + url), out: spelt + "\n", log: line}.run(t)
		}
	}
}
