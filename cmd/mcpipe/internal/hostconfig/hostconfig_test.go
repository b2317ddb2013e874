package hostconfig

import (
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
)

func environment(home string) Environment {
	variables := map[string]string{"KEY": "s3cret", "EMPTY": "", "API_KEY": "asked", "TRICKY": "${KEY}"}
	return Environment{Home: home, Dir: filepath.Join(home, "work"), Lookup: func(name string) (string, bool) {
		value, isSet := variables[name]
		return value, isSet
	}}
}

// load writes files, given as names and texts, into a new home, and loads the first.
// It returns the servers as JSON, with HOME for that directory.
func load(t *testing.T, files ...string) (string, error) {
	t.Helper()
	home := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(home, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(files[i+1], "HOME", home)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	config, err := Load(filepath.Join(home, files[0]), environment(home))
	return strings.ReplaceAll(describe(config.Servers...), home, "HOME"), err
}

func describe(servers ...Server) string {
	text, _ := json.Marshal(servers, json.Deterministic(true))
	return string(text)
}

func one(entry string) string { return `{"mcpServers": {"a": ` + entry + `}}` }

type variables = map[string]string

func TestHosts(t *testing.T) {
	bearer := http.Header{"Authorization": {"Bearer s3cret"}}
	for name, c := range map[string]struct {
		files []string
		want  []Server
	}{
		"Claude Desktop": {[]string{"p/claude_desktop_config.json", `{"globalShortcut": "", "mcpServers": {
			"files": {"command": "npx", "args": ["-y", "files", "C:\\Users\\me", "~/x", "$KEY", ""]},
			"remote": {"command": "npx", "args": ["--header", "Authorization:${AUTH}"], "env": {"AUTH": "Bearer pa$KEY"}}}}`},
			[]Server{
				{Name: "files", Command: []string{"npx", "-y", "files", `C:\Users\me`, "~/x", "$KEY", ""}, Dir: "HOME/p"},
				{Name: "remote", Command: []string{"npx", "--header", "Authorization:Bearer pa$KEY"}, Env: variables{"AUTH": "Bearer pa$KEY"}, Dir: "HOME/p"}}},
		"Claude Code": {[]string{".claude.json", `{"numStartups": 3, "mcpServers": {"a": {"type": "ws", "url": "wss://a"}, "b": {"url": "http://old"}, "c": {"url": "${NO}"}},
			"projects": {"/other": {"mcpServers": {"d": {"url": "http://d"}}}, "HOME/work": {"disabledMcpServers": ["c"], "mcpServers":
			{"b": {"type": "http", "url": "${BASE:-http://b}/mcp", "headers": {"Authorization": "Bearer\u00a0${KEY}"}}}}}}`},
			[]Server{{Name: "a", URL: "wss://a", Transport: "websocket"}, {Name: "b", URL: "http://b/mcp", Header: bearer}}},
		"a plugin": {[]string{"p/.mcp.json", `{"a": {"type": "sse", "url": "http://a/sse"}}`}, []Server{{Name: "a", URL: "http://a/sse", Transport: "sse"}}},
		"Cursor": {[]string{"p/.cursor/mcp.json", one(`{"command": "uv run \"my server.py\"", "args": ["${workspaceFolderBasename}${/}x", "${userHome}"], "cwd": "sub"}`)},
			[]Server{{Name: "a", Command: []string{"uv", "run", "my server.py", "p/x", "HOME"}, Dir: "HOME/p/sub"}}},
		"VS Code": {[]string{"p/.vscode/mcp.json", `{"inputs": [{"id": "api-key"}, {"id": "zone", "default": "eu"}], "servers": {
			"a": {"type": "stdio", "command": "~/bin/a", "args": ["~/x", 8080], "envFile": "${workspaceFolder}/.env", "dev": {"watch": "*"},
			      "env": {"A": "${input:api-key}", "Z": "${input:zone}", "PORT": 1.50, "ON": true, "GONE": null, "B": "${C}"}},
			"b": {"command": "b", "sandboxEnabled": true}}}`, "p/.env", "A=file\nC=c\nGONE=1"},
			[]Server{{Name: "a", Command: []string{"HOME/bin/a", "HOME/x", "8080"}, Dir: "HOME/p", Unset: []string{"GONE"},
				Env: variables{"A": "asked", "Z": "eu", "PORT": "1.50", "ON": "true", "B": "c", "C": "c"}}}},
		"the settings of VS Code": {[]string{"p/settings.json", `{"editor.tabSize": 2, "editor.tabSize": 4, "mcp": {"servers": {"a": {"url": "http://a/$KEY"}}}}`},
			[]Server{{Name: "a", URL: "http://a/$KEY"}}},
		"Windsurf": {[]string{"p/mcp_config.json", `{"mcpServers": {"off": {"disabled": true, "command": "${NO}"},
			"a": {"serverUrl": "http://a", "headers": {"authorization": "Bearer ${file:~/token}"}, "disabledTools": ["drop"], "disabled": false}}}`, "token", "s3cret\r\n"},
			[]Server{{Name: "a", URL: "http://a", Header: bearer, ExcludeTools: []string{"drop"}}}},
		"Gemini CLI": {[]string{"p/.gemini/settings.json", `{"mcp": {"excluded": ["b"]}, "mcpServers": {"b": {"url": "http://b"}, "a": {"httpUrl": "http://a",
			"headers": {"Authorization": "Bearer $KEY", "X": "pa$sword"}, "timeout": 5000, "trust": true, "includeTools": ["x"], "excludeTools": ["y"]}}}`},
			[]Server{{Name: "a", URL: "http://a", Header: http.Header{"Authorization": {"Bearer s3cret"}, "X": {"pa$sword"}}, IncludeTools: []string{"x"}, ExcludeTools: []string{"y"}}}},
		"an API": {[]string{"p/c.json", one(`{"openapi": "api.yaml", "baseUrl": "http://a", "headers": {"Authorization": "Bearer ${env:KEY}"}}`)},
			[]Server{{Name: "a", OpenAPI: "HOME/p/api.yaml", BaseURL: "http://a", Header: bearer}}},
		"variables": {[]string{"p/c.json", one(`{"command": "sh", "args": ["${EMPTY}", "${EMPTY:-d}", "${NO:-${KEY}}", "${env:NO:-}", "${NO:-{\"a\":1}}", "${TRICKY}", "${1} ${x%y} $$"]}`)},
			[]Server{{Name: "a", Command: []string{"sh", "", "d", "s3cret", "", `{"a":1}`, "${KEY}", "${1} ${x%y} $$"}, Dir: "HOME/p"}}},
		"paths as they are typed": {[]string{"p/c.json", one(`{"command": "C:\Program Files\node\node.exe", "args": ["C:\new\table", "D:\users\\me\", "C:\\a\"b"]}`)},
			[]Server{{Name: "a", Command: []string{`C:\Program Files\node\node.exe`, `C:\new\table`, `D:\users\me\`, `C:\a"b`}, Dir: "HOME/p"}}},
		"an env file": {[]string{"p/c.json", one(`{"command": "a", "env_file": ".env"}`), "p/.env",
			"\ufeff# note\r\n\r\nexport A = b c # note\r\nB=\"1\\n2 # 3\"\r\nC='$A\r\nx'\r\nD=pa$KEY#1==\r\nE= # none\r\nF=\"C:\\new\"\r\nG="},
			[]Server{{Name: "a", Command: []string{"a"}, Dir: "HOME/p", Env: variables{"A": "b c", "B": "1\n2 # 3", "C": "$A\nx", "D": "pa$KEY#1==", "E": "", "F": `C:\new`, "G": ""}}}},
		"no servers yet": {[]string{"c.json", `{"mcpServers": {}}`}, nil},
	} {
		if got, err := load(t, c.files...); got != describe(c.want...) || err != nil {
			t.Errorf("%s: %v\n got %s\nwant %s", name, err, got, describe(c.want...))
		}
	}
}

func TestWaysToSaveAFile(t *testing.T) {
	const clean = "{\n  \"mcpServers\": {\n    \"café\": {\"url\": \"http://a//b/*c*/\"} // note\n  }\n}"
	want := describe(Server{Name: "café", URL: "http://a//b/*c*/"})
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		return text
	}
	for _, text := range []string{
		clean, "\ufeff" + clean, "\ufeff\ufeff" + clean, utf16(unicode.LittleEndian), utf16(unicode.BigEndian), clean + "\x1a", "```json\n" + clean + "\n```",
		strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), strings.ReplaceAll(clean, " ", "\u00a0"),
		"/* it's \"mine */" + clean + "// the end", strings.ReplaceAll(clean, "note", "caf\xe9"), strings.ReplaceAll(clean, `"}`, `",},`),
		strings.ReplaceAll(clean, "mcpServers", "mcp_servers"), strings.ReplaceAll(clean, `"url": "`, `"command": "", "_url": 1, "type": "Streamable-HTTP", "URL": " `),
		strings.ReplaceAll(clean, `"café"`, `"//": "a", "//": "b", "café"`),
	} {
		if got, err := load(t, "c.json", text); got != want || err != nil {
			t.Errorf("%q gave %s, %v", text, got, err)
		}
	}
}

var mistakes = map[string]string{
	"":                                 "c.json is empty",
	"[]":                               "c.json:1:1: the file is not a JSON object",
	`{"mcpServer": {}}`:                `no "mcpServers"`,
	strings.Repeat("[", 1000):          "nested",
	"{\x00}\x00":                       "save it as UTF-8",
	`{"a": "s3cret`:                    "the file ends",
	"{\"a\": 1\n \"b\": 2}":            "c.json:2:2: a comma",
	`"mcpServers": {}`:                 "braces",
	`{"a": s3cret}`:                    "c.json:1:7: this is not a JSON value",
	`{"a": “s3cret”}`:                  "straight double quotes",
	`{"a": "s3cret\q"}`:                "backslash",
	one(`"s3cret"`):                    "mcpServers.a: a server has to be an object",
	one(`{}`):                          `needs a "command"`,
	one(`{"comand": "s3cret"}`):        `did you mean "command"`,
	one(`{"url": "s3cret.example/a"}`): "a.url: this is not a URL",
	one("{\"command\": \"a\",\n \"args\": [\"s3cret${NO}\"]}"):      "c.json:2:11: mcpServers.a.args[0]: the variable NO is not set",
	one(`{"url": "http://a", "disable": true}`):                     `did you mean "disabled"`,
	one(`{"url": "http://a", "disabled": "maybe"}`):                 "true or false",
	one(`{"url": "http://a", "type": "s3cret"}`):                    "the type has to be",
	one(`{"url": "http://a", "command": "a"}`):                      "both",
	one(`{"url": "http://a", "headers": {"A": "s3cret\nB: c"}}`):    "line break",
	one(`{"url": "http://a", "headers": {"A: s3cret": ""}}`):        "header's name",
	one(`{"url": "http://a", "headers": ["A: s3cret"]}`):            "has to be an object",
	one(`{"command": "a", "args": "-k s3cret"}`):                    "has to be a list",
	one(`{"command": "a", "env": {"A": "${input:my-key}"}}`):        "set the variable MY_KEY",
	one(`{"command": "a", "env": {"A": "${command:pick}"}}`):        "cannot be filled in",
	one(`{"command": "a", "env": {"A=s3cret": ""}}`):                `has "=" in it`,
	one("{\"command\": \"s3cret\xe9\"}"):                            "save the file as UTF-8",
	one(`{"command": "a", "envFile": "absent"}`):                    "absent: no such file",
	one(`{"command": "a", "envFile": "bad.env"}`):                   "line 2 of that file",
	one("{\"url\": \"http://a\"},\n\"a\": {\"url\": \"http://b\"}"): "c.json:2:6: mcpServers.a: line 1 gives this another value",
}

func TestMistakesAreNamedWithoutValues(t *testing.T) {
	for text, want := range mistakes {
		got, err := load(t, "c.json", text, "bad.env", "A=1\nB=\"s3cret\n")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") || got != "[]" {
			t.Errorf("%.80q gave %s, %v; want %q", text, got, err, want)
		}
	}
}

// FuzzRead checks that each server that is read can be started, and that an
// installed entry is read back beside the same others.
func FuzzRead(f *testing.F) {
	for text := range mistakes {
		f.Add(text)
	}
	f.Add("// a\r\n" + one(`{"command": "a 'b c'", "args": ["${KEY:-${A}}", "C:\a"], "env": {"A": 1,}, /* b */}`))
	f.Add(`{"servers": {"a": {"url": "http://a", "headers": {"A": "${env:KEY}"}, "tools": ["*"]}, "b": {"openapi": "a.json"}, }}`)
	home := f.TempDir()
	path := filepath.Join(home, "c.json")
	f.Fuzz(func(t *testing.T, text string) {
		// The fuzzer must not choose files to open, so such a text is read as an env file only.
		_, _ = parseEnv(text)
		if strings.Contains(fold(text), "file") || strings.Contains(text, `\u`) {
			return
		}
		before, err := read(path, text, environment(home))
		for _, s := range before.Servers {
			if s.Name == "" || len(s.Command) == 0 && s.URL == "" && s.OpenAPI == "" || s.URL != "" && !IsURL(s.URL) {
				t.Errorf("%+v cannot be started", s)
			}
		}
		edited, replaced, editErr := withEntry(path, text, "mcpServers", "installed", Entry{URL: "http://new"})
		if editErr != nil {
			return
		}
		doc, editErr := parse(path, edited)
		if editErr != nil || doc.root.value.Find("/mcpServers/installed/url") == nil {
			t.Fatalf("%q became %q: %v", text, edited, editErr)
		}
		if original, _ := parse(path, text); err != nil || replaced || original == nil || original.root.value.Find("/mcpServers") == nil {
			return
		}
		after, _ := read(path, edited, environment(home))
		for _, s := range before.Servers {
			if !slices.ContainsFunc(after.Servers, func(other Server) bool { return reflect.DeepEqual(s, other) }) {
				t.Errorf("%q became %q, which lacks %+v", text, edited, s)
			}
		}
	})
}
