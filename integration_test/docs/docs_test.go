// Package docs_test checks that the manual's code compiles and its links lead somewhere.
package docs_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/go-json-experiment/json"
	"golang.org/x/tools/imports"

	"github.com/mcpipe/mcpipe/integration_test/internal/rig"
)

var (
	goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	fenced  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	code    = regexp.MustCompile("`[^`\n]+`")
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#{1,6} (.+)$`)
	testRef = regexp.MustCompile("`((?:Test|Fuzz)[A-Z]\\w+)`")
)

// preamble imports whatever a page might use; what it does not use is removed.
func preamble() string {
	text := "package page\nimport goredis \"github.com/redis/go-redis/v9\"\nimport \"github.com/rs/zerolog\"\n"
	for _, path := range strings.Fields(". client client/browser client/oauth client/otelclient handlers handlers/openapi handlers/proxy mcptest middleware middleware/jwt middleware/login middleware/otel middleware/search pipeline protocol state state/bolt state/redis state/statetest transport") {
		text += fmt.Sprintf("import %q\n", filepath.ToSlash(filepath.Join("github.com/mcpipe/mcpipe", path)))
	}
	return text
}

// tracked returns the contents of the project's files that have an extension.
func tracked(t *testing.T, suffix string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(rig.Root(), func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "node_modules" || entry.Name() == "templates" || entry.Name()[0] == '.') && path != rig.Root() {
			return filepath.SkipDir
		}
		if err == nil && strings.HasSuffix(path, suffix) {
			var data []byte
			data, err = os.ReadFile(path)
			files[path] = string(data)
		}
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files: %v", len(files), err)
	}
	return files
}

// A block that starts with a package clause is a file. The other blocks of a page are one file together.
func TestCodeCompiles(t *testing.T) {
	sources := map[string]string{}
	for path, text := range tracked(t, ".md") {
		page := filepath.Base(filepath.Dir(path)) + "_" + strings.TrimSuffix(filepath.Base(path), ".md")
		declarations := ""
		for i, block := range goBlock.FindAllStringSubmatch(text, -1) {
			if strings.HasPrefix(block[1], "package ") {
				sources[fmt.Sprint(page, i)] = block[1]
			} else {
				declarations += block[1] + "\n"
			}
		}
		if declarations != "" {
			source, err := imports.Process(filepath.Join(rig.Root(), "page.go"), []byte(preamble()+declarations), nil)
			if err != nil {
				t.Errorf("%s: %v", path, err)
			}
			sources[page] = string(source)
		}
	}
	overlay, scratch := map[string]string{}, t.TempDir()
	args := []string{"build", "-C", rig.Root(), "-o", os.DevNull, "-overlay", filepath.Join(scratch, "overlay.json")}
	for page, source := range sources {
		file := filepath.Join(scratch, page+".go")
		overlay[filepath.Join(rig.Root(), "docs", page, "page.go")], args = file, append(args, "./docs/"+page)
		write(t, file, []byte(source))
	}
	data, _ := json.Marshal(map[string]any{"Replace": overlay})
	write(t, filepath.Join(scratch, "overlay.json"), data)
	if out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil || len(sources) == 0 {
		t.Fatalf("building %d pages: %v\n%s", len(sources), err, out)
	}
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestNamedTestsExist(t *testing.T) {
	var tests strings.Builder
	for _, source := range tracked(t, "_test.go") {
		tests.WriteString(source)
	}
	for path, text := range tracked(t, ".md") {
		prose := goBlock.ReplaceAllString(text, "")
		for _, match := range testRef.FindAllStringSubmatch(prose, -1) {
			if !strings.Contains(tests.String(), "func "+match[1]+"(") {
				t.Errorf("%s names %s, which does not exist", path, match[1])
			}
		}
	}
}

func TestLinksResolve(t *testing.T) {
	pages := tracked(t, ".md")
	for path, text := range pages {
		prose := code.ReplaceAllString(fenced.ReplaceAllString(text, ""), "code")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			file, anchor := match[1], match[2]
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", path, file)
			} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s links to %s#%s, but that page has no such heading", path, file, anchor)
			}
		}
	}
}

// anchors returns the names that GitHub gives to the headings of a page.
func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.Map(func(r rune) rune {
			switch {
			case r == ' ':
				return '-'
			case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
				return unicode.ToLower(r)
			default:
				return -1
			}
		}, match[1]))
	}
	return names
}
