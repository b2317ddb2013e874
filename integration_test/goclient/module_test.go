package goclient

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	modzip "golang.org/x/mod/zip"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/integration_test/internal/rig"
)

var release = module.Version{Path: "github.com/mcpipe/mcpipe", Version: "v0.0.1"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runIn(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s%s", program, args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func goIn(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	return runIn(t, dir, env, "go", args...)
}

func put(t *testing.T, path string, data []byte) {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)))
}

// snapshot returns a new git repository whose one release is the checkout as it is now.
func snapshot(t *testing.T) string {
	repo, git := t.TempDir(), rig.Tool(t, "git")
	for name := range strings.SplitSeq(runIn(t, rig.Root(), nil, git, "ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00") {
		if name == "" {
			continue
		}
		if data, err := os.ReadFile(filepath.Join(rig.Root(), name)); !errors.Is(err, fs.ErrNotExist) {
			must(t, err)
			put(t, filepath.Join(repo, name), data)
		}
	}
	for _, step := range []string{"init", "add .", "-c user.name=test -c user.email=test@example.com commit -m release", "tag " + release.Version} {
		runIn(t, repo, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}, git, strings.Fields(step)...)
	}
	return repo
}

// proxyFor returns the URL of a module proxy on disk that has repo's release.
func proxyFor(t *testing.T, repo string) string {
	proxy := t.TempDir()
	var archive bytes.Buffer
	must(t, modzip.CreateFromDir(&archive, release, repo))
	mod, err := os.ReadFile(filepath.Join(repo, "go.mod"))
	must(t, err)
	for name, data := range map[string][]byte{
		"list": []byte(release.Version + "\n"), release.Version + ".zip": archive.Bytes(), release.Version + ".mod": mod,
		release.Version + ".info": []byte(`{"Version":"` + release.Version + `"}`),
	} {
		put(t, filepath.Join(proxy, release.Path, "@v", name), data)
	}
	return "file://" + filepath.ToSlash(proxy)
}

// aroundREADME makes a program of the README's server, given the module's path and that code.
const aroundREADME = `package main

import (
	"context"

	"%[1]s"
	"%[1]s/handlers"
)

%[2]s
func main() { _ = newServer().ServeStdio(context.Background()) }
`

// TestImportFromOutside builds the README's server in a module of its own, with an
// empty module cache. Its other dependencies come from this machine's own cache.
func TestImportFromOutside(t *testing.T) {
	repo := snapshot(t)
	readme, err := os.ReadFile(filepath.Join(repo, "README.md"))
	must(t, err)
	block := regexp.MustCompile("(?ms)^```go[^\n]*\n(.*?)^```").FindSubmatch(readme)
	if block == nil {
		t.Fatal("README.md has no Go block")
	}
	goIn(t, rig.Root(), nil, "mod", "download")
	others := "file://" + filepath.ToSlash(goIn(t, ".", nil, "env", "GOMODCACHE")) + "/cache/download"
	for source, env := range map[string][]string{
		"zip": {"GOPROXY=" + proxyFor(t, repo) + "," + others, "GONOPROXY=none"},
		"git": {"GOPROXY=" + others, "GONOPROXY=" + release.Path, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://" + filepath.ToSlash(repo) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + release.Path},
	} {
		t.Run(source, func(t *testing.T) {
			dir := t.TempDir()
			// With -trimpath, the build cache serves a module cache in any place.
			env = append(env, "GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOSUMDB=off", "GOWORK=off")
			put(t, filepath.Join(dir, "main.go"), fmt.Appendf(nil, aroundREADME, release.Path, block[1]))
			goIn(t, dir, env, "mod", "init", "example.com/greeter")
			goIn(t, dir, env, "get", release.Path)
			goIn(t, dir, env, "build", "-o", "greeter")
			c, err := client.Start(t.Context(), exec.Command(filepath.Join(dir, "greeter")))
			must(t, err)
			greeting, err := client.Call[string](t.Context(), c, "greet", object{"name": "Ada"})
			if must(t, errors.Join(err, c.Close())); !strings.Contains(greeting, "Ada") {
				t.Errorf("the greeting is %q", greeting)
			}
		})
	}
}
