package main

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/protocol"
)

// A builder builds the main package in dir, each time into a new file in out,
// since the last one may still be running.
type builder struct {
	dir, out string
	builds   int
	// packages are the directories of the packages that the user can edit, and
	// others are their go.mod files and what they embed.
	packages, others []string
	// embeds has the patterns of each package's go:embed lines, which a new file may match.
	embeds map[string][]string
}

func (b *builder) goCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...) //nolint:gosec // the arguments are our own
	cmd.Dir = b.dir
	cmd.Env = append(os.Environ(), "GOTMPDIR="+b.out) // so that an interrupted build leaves nothing behind
	cmd.WaitDelay = time.Second
	return cmd
}

const listSources = `{{if and .Module (or .Module.Main (and .Module.Replace (not .Module.Replace.Version)))}}package {{.Dir}}
file {{.Module.GoMod}}
file {{.Module.Dir}}/go.sum
{{range .EmbedFiles}}embed {{$.Dir}}/{{.}}
{{end}}{{range .EmbedPatterns}}pattern {{.}}
{{end}}{{range .Imports}}import {{.}} {{$.Module.Path}} {{$.Module.Dir}}
{{end}}{{end}}`

// findSources asks the go command what the server is made of. While go.mod is
// broken that fails, and the last answer stands.
func (b *builder) findSources(ctx context.Context) {
	listed, err := b.goCommand(ctx, "list", "-e", "-deps", "-f", listSources, ".").Output()
	if err != nil {
		return
	}
	b.packages, b.others, b.embeds = nil, nil, map[string][]string{}
	var dir string // of the package that the lines are about
	for line := range strings.Lines(string(listed)) {
		kind, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch path := filepath.Clean(value); kind {
		case "package":
			dir = path
			b.packages = append(b.packages, dir)
		case "import": // the package may not have been written yet
			imported, module, _ := strings.Cut(value, " ")
			module, root, _ := strings.Cut(module, " ")
			if inner, ok := strings.CutPrefix(imported, module+"/"); ok {
				b.packages = append(b.packages, filepath.Join(root, inner))
			}
		case "file":
			b.others = append(b.others, path)
		case "pattern":
			b.embeds[dir] = append(b.embeds[dir], strings.TrimPrefix(value, "all:"))
		case "embed":
			b.others = append(b.others, path)
			if parent := filepath.Dir(path); parent != dir {
				b.others = append(b.others, parent) // it changes when a file is added
			}
		}
	}
	slices.Sort(b.packages)
	b.packages = slices.Compact(b.packages)
	slices.Sort(b.others)
	b.others = slices.Compact(b.others)
}

// snapshot finds the sources, and returns how they are. It looks again if they have
// changed meanwhile, since a save may have added an import.
func (b *builder) snapshot(ctx context.Context) snapshot {
	for {
		before := snapshotOf(b.sources())
		b.findSources(ctx)
		if ctx.Err() != nil || maps.Equal(before, snapshotOf(b.sources())) {
			return before
		}
	}
}

// sources returns the files whose change calls for a new build.
func (b *builder) sources() []string {
	paths := append([]string{filepath.Join(b.dir, "go.mod")}, b.others...)
	for _, dir := range append([]string{b.dir}, b.packages...) {
		entries, _ := os.ReadDir(dir) // a directory that is gone has no files
		for _, entry := range entries {
			name := entry.Name()
			if slices.Contains([]string{".go", ".c", ".h", ".s"}, filepath.Ext(name)) && !strings.HasSuffix(name, "_test.go") && name[0] != '.' {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	for dir, patterns := range b.embeds {
		for _, pattern := range patterns {
			names, _ := fs.Glob(os.DirFS(dir), pattern) // the build reports a faulty pattern
			for _, name := range names {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	return paths
}

// build returns the path of a new executable, or the compiler's errors.
func (b *builder) build(ctx context.Context) (string, error) {
	b.builds++
	path := filepath.Join(b.out, fmt.Sprint("build", b.builds))
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	output, err := b.goCommand(ctx, "build", "-buildmode=exe", "-buildvcs=false", "-o", path, ".").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("the build failed: %w\n%s", err, strings.TrimSpace(string(output)))
	}
	return path, nil
}

const startTimeout = 20 * time.Second

// tryServer starts a server once, since one that compiles can still fail at
// start, as on a faulty struct tag. It returns what the server calls itself.
func tryServer(ctx context.Context, cmd *exec.Cmd) (protocol.Implementation, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var log strings.Builder
	cmd.Stderr = &log
	c, err := client.Start(ctx, cmd)
	if err != nil {
		return protocol.Implementation{}, fmt.Errorf("the build does not serve MCP on stdio: %w\n%s", err, strings.TrimSpace(log.String()))
	}
	_ = c.Close() // how it exits does not matter here
	return c.Server().Info, nil
}
