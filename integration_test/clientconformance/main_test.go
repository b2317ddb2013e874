package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mcpipe/mcpipe/integration_test/internal/rig"
)

const program = "node_modules/@modelcontextprotocol/conformance/dist/index.js"

var scenarioLine = regexp.MustCompile(`(?m)^  - (\S+) \[(.*)\]$`)

// neverSent names the checks on messages that revision 2026-07-28 does not have.
var neverSent = map[string]bool{"ClientMcpMethodHeader_initialize": true, "ClientMcpMethodHeader_notifications_initialized": true}

// TestClientConformance runs every client scenario of both revisions, scored or
// not, except those for OAuth.
func TestClientConformance(t *testing.T) {
	list, err := rig.Node(t, program, "list", "--client").Output()
	if err != nil {
		t.Fatal(err)
	}
	bin := rig.Build(t, "integration_test/clientconformance")
	for revision, want := range map[string]int{"2025-11-25": 5, "2026-07-28": 8} {
		found := 0
		for _, line := range scenarioLine.FindAllStringSubmatch(string(list), -1) {
			if name := line[1]; strings.Contains(line[2], revision) && !strings.HasPrefix(name, "auth/") {
				found++
				t.Run(revision+"/"+name, func(t *testing.T) { runScenario(t, bin, revision, name) })
			}
		}
		if found != want {
			t.Errorf("the suite has %d scenarios for %s, want %d", found, revision, want)
		}
	}
}

// runScenario reads the checks themselves, since the suite passes a scenario that
// warned, skipped or checked nothing.
func runScenario(t *testing.T, bin, revision, name string) {
	dir := t.TempDir()
	cmd := rig.Node(t, program, "client", "--command", `"$CLIENT"`, "--scenario", name, "--spec-version", revision, "--output-dir", dir)
	cmd.Env = append(os.Environ(), "CLIENT="+bin, "GORACE=atexit_sleep_ms=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out[max(len(out)-4000, 0):])
	}
	read := func(name string) []byte {
		files, _ := filepath.Glob(filepath.Join(dir, "*", name))
		if len(files) != 1 {
			t.Fatalf("the suite wrote %d of %s", len(files), name)
		}
		data, _ := os.ReadFile(files[0])
		return data
	}
	if complaint := read("stderr.txt"); len(complaint) > 0 {
		t.Errorf("the client said: %s", complaint)
	}
	var checks []map[string]any
	if err := json.Unmarshal(read("checks.json"), &checks); err != nil {
		t.Fatal(err)
	}
	passed := 0
	for _, check := range checks {
		switch name, _ := check["name"].(string); {
		case check["status"] == "SUCCESS":
			passed++
		case check["status"] != "INFO" && (check["status"] != "SKIPPED" || !neverSent[name]):
			t.Errorf("%s: %v: %v", name, check["status"], check["errorMessage"])
		}
	}
	if t.Logf("%d checks passed", passed); passed == 0 {
		t.Error("the scenario checked nothing")
	}
}
