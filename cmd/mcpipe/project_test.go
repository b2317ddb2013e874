package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mcpipe/mcpipe/cmd/mcpipe/internal/gen"
	"github.com/mcpipe/mcpipe/cmd/mcpipe/internal/scaffold"
)

func goIn(t *testing.T, dir string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("go %s: %v\n%s", args, err, out)
	}
}

// create runs "mcpipe new", and returns the project's directory and its config entry.
// The project uses this checkout, since the command was built in it.
func create(t *testing.T, template string) (dir string, entry map[string]any) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "a b", "demo")
	var config map[string]map[string]map[string]any
	trial{args: []string{"new", dir, "--template", template}, check: func(out, _ string) bool {
		_, text, _ := strings.Cut(out, "config:")
		return json.Unmarshal([]byte(text), &config) == nil
	}}.run(t)
	if t.Failed() {
		t.FailNow()
	}
	return dir, config["mcpServers"]["demo"]
}

func TestNewProjectsWork(t *testing.T) {
	for _, template := range scaffold.Templates {
		t.Run(template, func(t *testing.T) {
			dir, entry := create(t, template)
			goIn(t, dir, "test", "-vet=all")
			if template == "stdio" {
				goIn(t, dir, "build")
				trial{args: []string{"call", "greet", "name=Ada", "--", entry["command"].(string)}, out: "Hello, Ada!\n"}.run(t)
			} else if entry["url"] != "http://127.0.0.1:8080/mcp" {
				t.Errorf("the config entry is %v", entry)
			}
			trial{args: []string{"new", dir, "--replace", "../.."}, code: exitUsage, log: "not empty"}.run(t)
		})
	}
}

func TestNewRefusesBeforeWriting(t *testing.T) {
	parent := t.TempDir()
	for want, args := range map[string][]string{
		"must be a letter": {filepath.Join(parent, `a"b`)},
		"not one of":       {filepath.Join(parent, "a"), "-t", "grpc"},
		"import path":      {filepath.Join(parent, "a"), "--module", "a\nreplace b"},
		"not a checkout":   {filepath.Join(parent, "a"), "--replace", parent},
	} {
		trial{args: append([]string{"new"}, args...), code: exitUsage, log: want}.run(t)
	}
	if written, _ := os.ReadDir(parent); len(written) > 0 {
		t.Errorf("it wrote %v", written)
	}
}

func put(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestGen(t *testing.T) {
	root, _ := create(t, "stdio")
	if err := os.CopyFS(root, os.DirFS("testdata/gen")); err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(root, "marked")
	generated := filepath.Join(dir, gen.FileName)
	trial{args: []string{"gen", dir, "--check"}, code: exitFailed, log: "out of date"}.run(t)
	trial{args: []string{"gen", dir}}.run(t)
	trial{args: []string{"gen", dir, "--check"}}.run(t)
	got, _ := os.ReadFile(generated)
	if want, _ := os.ReadFile("testdata/marked.golden"); string(got) != string(want) {
		t.Errorf("it generated:\n%s", got)
	}
	goIn(t, dir, "test", "-vet=all")

	put(t, generated, "package marked\n")
	trial{args: []string{"gen", dir}, code: exitFailed, log: "not written by mcpipe gen"}.run(t)
	trial{args: []string{"gen", root}, code: exitFailed, log: "no function"}.run(t)

	// Each line after a "want" comment must be reported with those words, and no other.
	dir = filepath.Join(root, "faulty")
	source, _ := os.ReadFile(filepath.Join(dir, "faulty.txt")) // gofmt would move its marks
	put(t, filepath.Join(dir, "faulty.go"), string(source))
	trial{args: []string{"gen", dir}, code: exitFailed, check: func(_, log string) bool {
		faults := strings.Split(strings.TrimSpace(log), "\n")
		for i, line := range strings.Split(string(source), "\n") {
			if want, ok := strings.CutPrefix(line, "// want "); ok {
				if len(faults) == 0 || !strings.Contains(faults[0], fmt.Sprintf("faulty.go:%d:", i+2)) || !strings.Contains(faults[0], want) {
					t.Errorf("line %d is not reported as %q", i+2, want)
					return false
				}
				faults = faults[1:]
			}
		}
		return len(faults) == 0
	}}.run(t)
	put(t, filepath.Join(dir, "broken.go"), "package faulty\n\nfunc (\n")
	trial{args: []string{"gen", dir}, code: exitFailed, log: "broken.go:3"}.run(t)
}
