// Package scaffold writes the projects of "mcpipe new".
package scaffold

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"text/template"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
)

const framework = "github.com/mcpipe/mcpipe"

// Templates are the kinds of project, the default first.
var Templates = []string{"stdio", "http", "multi-tenant"}

// ErrInvalid is wrapped by the error for a [Project] that cannot be right.
var ErrInvalid = errors.New("cannot create the project")

//go:embed templates
var sources embed.FS

var projectName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)

// A Project says what to write.
type Project struct {
	Dir      string // new or empty; its last element is the name
	Template string
	Module   string // optional
	Replace  string // a checkout of mcpipe; by default the one that this program was built in, if any
}

// Create writes the project and resolves its dependencies. It returns what to do next.
func (p Project) Create(ctx context.Context) (guide string, err error) {
	dir, err := filepath.Abs(p.Dir)
	if err != nil {
		return "", err
	}
	name := filepath.Base(dir)
	p.Module = cmp.Or(p.Module, "example.com/"+name)
	p.Replace = cmp.Or(p.Replace, ownCheckout())
	present, _ := os.ReadDir(dir) // MkdirAll reports what matters
	switch {
	case !projectName.MatchString(name):
		err = fmt.Errorf("the name %q must be a letter, then letters, digits, - and _", name)
	case !slices.Contains(Templates, p.Template):
		err = fmt.Errorf("the template %q is not one of %s", p.Template, Templates)
	case len(present) > 0:
		err = fmt.Errorf("%s is not empty", p.Dir)
	default:
		err = module.CheckImportPath(p.Module)
	}
	files := map[string][]byte{}
	if err == nil {
		err = errors.Join(p.moduleFiles(files), p.sourceFiles(files, name))
	}
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if err := write(dir, files); err != nil {
		return "", err
	}
	tidy := exec.CommandContext(ctx, "go", "mod", "tidy")
	tidy.Dir, tidy.Env = dir, append(os.Environ(), "GOWORK=off")
	if out, err := tidy.CombinedOutput(); err != nil {
		return "", fmt.Errorf("wrote %s, but \"go mod tidy\" failed there: %w\n%s", p.Dir, err, bytes.TrimSpace(out))
	}
	return p.guide(dir, name)
}

func (p Project) moduleFiles(files map[string][]byte) error {
	mod := new(modfile.File)
	err := errors.Join(mod.AddModuleStmt(p.Module), mod.AddGoStmt("1.26.0"))
	if p.Replace != "" {
		checkout, _ := filepath.Abs(p.Replace) // failing that, it has no go.mod
		if !isCheckout(checkout) {
			return fmt.Errorf("%s is not a checkout of mcpipe", p.Replace)
		}
		files["go.sum"], _ = os.ReadFile(filepath.Join(checkout, "go.sum")) // saves looking the sums up
		err = errors.Join(err, mod.AddRequire(framework, "v0.0.0"), mod.AddReplace(framework, "", checkout, ""))
	} else if version := downloadedVersion(); version != "" {
		err = errors.Join(err, mod.AddRequire(framework, version))
	}
	files["go.mod"] = modfile.Format(mod.Syntax)
	return err
}

// downloadedVersion returns the version of this program if the go command downloaded it, and otherwise "".
func downloadedVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Sum != "" {
		return build.Main.Version
	}
	return ""
}

// ownCheckout returns the checkout that this program was built in, or "". The templates
// are written for that code, which no published version need match.
func ownCheckout() string {
	_, file, _, _ := runtime.Caller(0)
	dir := filepath.Join(filepath.Dir(file), "..", "..", "..", "..")
	if downloadedVersion() != "" || !filepath.IsAbs(dir) || !isCheckout(dir) {
		return ""
	}
	return dir
}

func isCheckout(dir string) bool {
	mod, _ := os.ReadFile(filepath.Join(dir, "go.mod"))
	return modfile.ModulePath(mod) == framework
}

// sourceFiles renders the common files, and over them the template's own.
func (p Project) sourceFiles(files map[string][]byte, name string) error {
	set, err := template.New("").Funcs(template.FuncMap{"secret": rand.Text}).ParseFS(sources, "templates/common/*", "templates/"+p.Template+"/*")
	if err != nil {
		return err
	}
	for _, t := range set.Templates() {
		var text bytes.Buffer
		if err := t.Execute(&text, map[string]string{"Name": name, "Template": p.Template, "Binary": binary(p.Module)}); err != nil {
			return err
		}
		files[strings.Replace(strings.TrimSuffix(t.Name(), ".tmpl"), "gitignore", ".gitignore", 1)] = text.Bytes()
	}
	return nil
}

// binary returns the name of the file that "go build" writes for a module.
func binary(path string) string {
	unversioned, _, _ := module.SplitPathVersion(path)
	return filepath.Base(cmp.Or(unversioned, path)) + map[string]string{"windows": ".exe"}[runtime.GOOS]
}

func write(dir string, files map[string][]byte) error {
	err := os.MkdirAll(dir, 0o755)
	for name, data := range files {
		mode := os.FileMode(0o644)
		if name == "users.json" {
			mode = 0o600
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), data, mode)
		}
	}
	return err
}

const guideFormat = `%s. In the new directory:

  go test
  %s

Try it:

  %s

"mcpipe install" adds the server to a host. To do that by hand, put this in the host's config:

%s`

func (p Project) guide(dir, name string) (string, error) {
	const url = "http://127.0.0.1:8080/mcp"
	start, try := "go run .", "mcpipe call "+url+" greet name=Ada"
	entry := map[string]any{"type": "http", "url": url}
	switch p.Template {
	case "stdio":
		start, try = "go build", "mcpipe call greet name=Ada -- go run ."
		entry = map[string]any{"command": filepath.Join(dir, binary(p.Module))}
	case "multi-tenant":
		try = `mcpipe list ` + url + ` -H "Authorization: Bearer TOKEN"    # tokens are in users.json`
		entry["headers"] = map[string]string{"Authorization": "Bearer TOKEN"}
	}
	config, err := json.Marshal(map[string]any{"mcpServers": map[string]any{name: entry}}, json.Deterministic(true), jsontext.WithIndent("  "))
	created := "Created " + p.Dir
	if p.Replace != "" {
		created += ", which uses the mcpipe checkout in " + p.Replace
	}
	return fmt.Sprintf(guideFormat, created, start, try, config), err
}
