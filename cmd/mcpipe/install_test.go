package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// asCommand is the first argument with which the test binary is the mcpipe command.
const asCommand = "as-mcpipe"

// program returns the command as a process of its own, which has home for its
// home and its working directory.
func program(t *testing.T, home string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self, append([]string{asCommand}, args...)...)
	cmd.Dir = home
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "HOME="+home, "USERPROFILE="+home, "AppData="+home, "XDG_CONFIG_HOME="+filepath.Join(home, ".config"))
	return cmd
}

// finish runs cmd, and checks its exit code and a part of its output.
func finish(t *testing.T, cmd *exec.Cmd, code int, part string) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	if cmd.ProcessState.ExitCode() != code || !strings.Contains(string(out), part) {
		t.Errorf("%q exited %d with %q, want %d and %q", cmd.Args[2:], cmd.ProcessState.ExitCode(), out, code, part)
	}
	return string(out)
}

func save(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func contents(path string) string {
	text, _ := os.ReadFile(path) // a missing file reads as empty
	return string(text)
}

func TestInstallWritesWhatEachHostReads(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the paths are those of Linux")
	}
	self, _ := os.Executable()
	for line, want := range map[string][2]string{
		"claude-desktop a https://a.example/mcp": {".config/Claude/claude_desktop_config.json", `{ "mcpServers": { "a": { "command": "` + self + `", "args": ["serve", "https://a.example/mcp"] } } }`},
		"claude-code a https://a.example/mcp":    {".mcp.json", `{ "mcpServers": { "a": { "type": "http", "url": "https://a.example/mcp" } } }`},
		"claude-code a wss://a.example":          {".mcp.json", `{ "mcpServers": { "a": { "type": "ws", "url": "wss://a.example" } } }`},
		`cursor a"/~ -- npx -y "b"`:              {".cursor/mcp.json", `{ "mcpServers": { "a\"/~": { "command": "npx", "args": ["-y", "\"b\""] } } }`},
		"vscode a -- ./server":                   {".vscode/mcp.json", `{ "servers": { "a": { "type": "stdio", "command": "HOME/server" } } }`},
	} {
		home := t.TempDir()
		save(t, filepath.Join(home, "server"), "")
		finish(t, program(t, home, words("install "+line)...), 0, "Added")
		if got := oneLine(contents(filepath.Join(home, want[0]))); got != strings.ReplaceAll(want[1], "HOME", home) {
			t.Errorf("%s wrote %s", line, got)
		}
	}
}

func TestInstallBeforeTheBuild(t *testing.T) {
	home := t.TempDir()
	save(t, filepath.Join(home, "built"), "")
	for given, want := range map[string]struct{ command, output string }{
		"./server":                  {filepath.Join(home, "server"), "server does not exist yet"},
		"bin/server":                {filepath.Join(home, "bin", "server"), "server does not exist yet"},
		"built":                     {"built", "install ./built"},
		"${workspaceFolder}/server": {"${workspaceFolder}/server", "mcp.json"},
	} {
		finish(t, program(t, home, "install", "cursor", "a", "--", given), 0, want.output)
		if got := contents(filepath.Join(home, ".cursor", "mcp.json")); !strings.Contains(got, `"command": `+strconv.Quote(want.command)) {
			t.Errorf("%s wrote %s", given, got)
		}
	}
}

func TestInstallKeepsTheRestOfTheFile(t *testing.T) {
	home := t.TempDir()
	path, link := filepath.Join(home, "kept.json"), filepath.Join(home, "link.json")
	if err := os.Symlink(path, link); err != nil {
		t.Skip(err)
	}
	for before, after := range map[string]string{
		"// mine\r\n{\r\n\t\"n\": 9007199254740993,\r\n\t\"mcpServers\": {\r\n\t\t\"b\": {\"command\": \"b\"} // about b\r\n\t}\r\n}":    "// mine\r\n{\r\n\t\"n\": 9007199254740993,\r\n\t\"mcpServers\": {\r\n\t\t\"b\": {\"command\": \"b\"}, // about b\r\n\t\t\"a\": {\r\n\t\t\t\"url\": \"http://a\"\r\n\t\t}\r\n\t}\r\n}",
		"{\n  \"mcpServers\": {\n    \"a\": {\n      \"command\": \"old\",\n      \"env\": {\"K\": \"v\"}, /* key */\n    },\n  },\n}\n": "{\n  \"mcpServers\": {\n    \"a\": {\n      \"env\": {\"K\": \"v\"}, /* key */\n      \"url\": \"http://a\",\n    },\n  },\n}\n",
		"// nothing yet": "// nothing yet\n{\n  \"mcpServers\": {\n    \"a\": {\n      \"url\": \"http://a\"\n    }\n  }\n}\n",
	} {
		save(t, path, before)
		for range 2 {
			finish(t, program(t, home, words("install cursor a --file link.json http://a")...), 0, "link.json")
			if got := contents(path); got != after {
				t.Errorf("got  %q\nwant %q", got, after)
			}
		}
	}
	for _, broken := range []string{`{"mcpServers": {`, `[]`, `{"mcpServers": ["b"]}`, `{"mcpServers": {"b": {}}, "mcpServers": {}}`, "{} // caf\xe9"} {
		save(t, path, broken)
		finish(t, program(t, home, words("install cursor a --file kept.json http://a")...), exitFailed, "was not changed")
		if got := contents(path); got != broken {
			t.Errorf("%q became %q", broken, got)
		}
	}
	finish(t, program(t, home, words("install emacs a http://a")...), exitUsage, "claude-desktop")
	finish(t, program(t, home, words("install cursor http://a")...), exitUsage, "a name")
}

func TestInstallKeepsTheCommentsOfSettingsThatItRemoves(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mcp.json")
	save(t, path, `{"mcpServers": {"a": {
  // Ask before you change this.
  "command": "old", // the program
  "env": {},
  /* its flags */ "args": ["-v"] // verbose
}}}`)
	trial{args: words("install cursor a http://a --file " + path), check: has("Updated")}.run(t)
	const want = `{"mcpServers": {"a": {
  // Ask before you change this.
  // the program
  "env": {},
  /* its flags */ // verbose
      "url": "http://a"
    }}}`
	if got := contents(path); oneLine(got) != oneLine(want) {
		t.Errorf("got\n%s", got)
	}
	trial{args: words("serve --check --config " + path), out: "a\n"}.run(t)

	save(t, path, `{"mcpServers": {"a": {"command": "old" , "args": []}}}`)
	trial{args: words("install cursor a --file " + path + " -- new"), check: has("Updated")}.run(t)
	if got := contents(path); !jsontext.Value(got).IsValid() {
		t.Errorf("plain JSON became %s", got)
	}
}

func TestInstallGivesHeadersToNoOtherHost(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mcp.json")
	const before = `{"mcpServers": {"a": {"url": "https://a.example/sse", "headers": {"Authorization": "Bearer key"}}}}`
	save(t, path, before)
	trial{args: words("install cursor a https://b.example/mcp --file " + path), code: exitFailed, log: "mcpServers.a.headers: these may hold"}.run(t)
	if got := contents(path); got != before {
		t.Errorf("got %s", got)
	}
	trial{args: words("install cursor a https://A.example:8443/mcp --file " + path), check: has("Updated")}.run(t)
	if got := contents(path); got != strings.Replace(before, "a.example/sse", "A.example:8443/mcp", 1) {
		t.Errorf("got %s", got)
	}
}

func TestInstallsAtOnceLoseNoEntry(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a directory cannot be locked")
	}
	path, names := filepath.Join(t.TempDir(), "new", "mcp.json"), words("a b c d e f g h")
	var installs sync.WaitGroup
	for _, name := range names {
		installs.Go(func() {
			trial{args: words("install cursor " + name + " http://a --file " + path), check: has("Added")}.run(t)
		})
	}
	installs.Wait()
	if got := contents(path); strings.Count(got, "http://a") != len(names) {
		t.Errorf("got %s", got)
	}
}

func TestInstallEditsOnlyTheFileThatIsMeant(t *testing.T) {
	home := t.TempDir()
	finish(t, program(t, home, "install", "cursor", "a", "http://a", "--file", ""), exitUsage, "--file is empty")
	if err := os.Symlink("unmounted/mcp.json", filepath.Join(home, "link.json")); err != nil {
		t.Skip(err)
	}
	finish(t, program(t, home, words("install cursor a http://a --file link.json")...), exitFailed, "link.json is a link to unmounted/mcp.json")
}
