package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/integration_test/internal/rig"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w+)(?: (\\w+)=(\\S+))?\n(.*?)^```")
	loopback    = regexp.MustCompile(`127\.0\.0\.1:\d+`)
	exitsWith   = regexp.MustCompile(`# exits with (\d+)$`)
	signInLink  = regexp.MustCompile(`(http://\S+)\n`)
)

func TestTutorial(t *testing.T) { follow(t, "docs/tutorial.md") }

func TestREADME(t *testing.T) { follow(t, "README.md") }

// A reader does what a page says. It starts in the checkout, and has a home of its own.
type reader struct {
	*shell
	servers map[string]*command // by the address that they listen on
}

// follow acts on the blocks of a page in order, by what their opening fences say:
//
//	console            runs each line that starts with "$ ", and compares what it prints with the lines below it
//	go writes=FILE     writes the file
//	diff edits=FILE    adds the lines that start with "+" to the file
//	go shows=FILE      checks that the file has this text
//	text page=URL      checks that a browser shows this text
//
// It leaves other blocks alone. Each loopback address in the page is replaced with a free one.
func follow(t *testing.T, path string) {
	t.Parallel()
	r := &reader{shell: newShell(t), servers: map[string]*command{}}
	r.dir = rig.Root()
	page := r.read(filepath.Join(rig.Root(), path))
	free := map[string]string{}
	page = loopback.ReplaceAllStringFunc(page, func(addr string) string {
		if free[addr] == "" {
			free[addr] = rig.FreeAddr(t)
		}
		return free[addr]
	})
	if !strings.Contains(page, "```console\n$ ") {
		t.Fatalf("%s has no commands", path)
	}
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		language, action, subject, text := block[1], block[2], block[3], block[4]
		file := filepath.Join(r.dir, subject)
		switch {
		case language == "console":
			for _, step := range strings.Split("\n"+text, "\n$ ")[1:] {
				line, want, _ := strings.Cut(step, "\n")
				r.enter(line, want)
			}
		case action == "writes":
			write(t, file, []byte(text))
		case action == "edits":
			r.edit(file, text)
		case action == "shows":
			if !strings.Contains(r.read(file), text) {
				t.Fatalf("%s does not have:\n%s", subject, text)
			}
		case action == "page":
			r.visit(subject, strings.TrimSpace(text))
		case action != "":
			t.Fatalf("%s has a block with the unknown action %q", path, action)
		}
	}
}

func (r *reader) read(file string) string {
	data, err := os.ReadFile(file)
	if err != nil {
		r.t.Fatal(err)
	}
	return string(data)
}

func (r *reader) edit(file, diff string) {
	var before, after string
	for line := range strings.Lines(diff) {
		after += line[1:]
		if line[0] != '+' {
			before += line[1:]
		}
	}
	text := r.read(file)
	if count := strings.Count(text, before); count != 1 {
		r.t.Fatalf("%s has this %d times:\n%s", file, count, before)
	}
	write(r.t, file, []byte(strings.Replace(text, before, after, 1)))
}

// enter runs one command line, which must print want.
func (r *reader) enter(line, want string) {
	addr := loopback.FindString(line)
	switch {
	case strings.HasPrefix(line, "cd ~"):
		r.dir = r.home
	case r.dir == rig.Root() && !strings.HasPrefix(line, "go install "):
		r.t.Fatalf("%q would run in the checkout", line)
	case strings.HasPrefix(line, "cd "):
		r.dir = filepath.Join(r.dir, strings.TrimPrefix(line, "cd "))
	case strings.HasSuffix(line, "# leave it running"):
		if earlier := r.servers[addr]; earlier != nil {
			earlier.interrupt()
		}
		r.servers[addr] = r.start(r.dir, line)
		r.servers[addr].await(outputPattern(want + "\n…"))
		r.servers[addr].awaitListener(addr)
	case strings.HasPrefix(line, "mcpipe login "):
		login := r.start(r.dir, line)
		r.visit(login.await(signInLink)[1], "You can close this page", "Allow", "Sign in")
		r.check(login, want)
	default:
		r.check(r.start(r.dir, line), want)
	}
}

// check waits for a command, which must print what the page shows.
func (r *reader) check(c *command, want string) {
	wantCode := 0
	if match := exitsWith.FindStringSubmatch(c.line); match != nil {
		wantCode, _ = strconv.Atoi(match[1])
	}
	code := c.wait()
	if code != wantCode || !outputPattern(want).MatchString(c.printed()) {
		r.t.Fatalf("%q exited with %d, and printed:\n%s\nThe page shows:\n%s", c.line, code, c.printed(), want)
	}
}

// outputPattern matches the output that a page shows. There a line of "…" stands for any
// number of lines, and "…" within a line for any part of that line.
func outputPattern(shown string) *regexp.Regexp {
	pattern := "^"
	for line := range strings.Lines(shown) {
		switch line = strings.TrimSuffix(line, "\n"); line {
		case "…":
			pattern += `(?:.*\n)*`
		case "":
		default:
			pattern += `\n*` + strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*") + `\n`
		}
	}
	return regexp.MustCompile(pattern + "$")
}

func (r *reader) visit(url, text string, buttons ...string) {
	args := append([]string{"docs/visit.mjs", rig.Tool(r.t, "chromium"), url, text}, buttons...)
	if out, err := rig.Node(r.t, args...).CombinedOutput(); err != nil {
		r.t.Fatalf("visiting %s: %v\n%s", url, err, out)
	}
}
