package docs_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience allows for a first build on a busy machine.
const patience = 5 * time.Minute

// A shell runs command lines for a new user, who shares only the Go caches and settings with the real one.
type shell struct {
	t         *testing.T
	home, dir string
	env       []string
}

func newShell(t *testing.T) *shell {
	home, bin := t.TempDir(), t.TempDir()
	env := os.Environ()
	for _, name := range []string{"GOENV", "GOCACHE", "GOMODCACHE", "GOPATH"} {
		value, err := exec.CommandContext(t.Context(), "go", "env", name).Output()
		if err != nil {
			t.Fatal(err)
		}
		env = append(env, name+"="+strings.TrimSpace(string(value)))
	}
	// The modules are those that this checkout has verified, so their sums need no look-up.
	env = append(env, "GOSUMDB=off", "HOME="+home, "XDG_CONFIG_HOME="+home, "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"))
	// "mcpipe login" must not open the browser of whoever runs the tests.
	for _, opener := range []string{"xdg-open", "open"} {
		if err := os.WriteFile(filepath.Join(bin, opener), []byte("#!/bin/sh\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	s := &shell{t: t, home: home, dir: home, env: env}
	s.start(s.dir, "go telemetry off").wait() // it would write to home while that is being removed
	return s
}

// A command is a command line that has been started, with all its children.
type command struct {
	t      *testing.T
	line   string
	cmd    *exec.Cmd
	output string // the path of a file
	exited chan struct{}
}

// start runs line, which is one command, in dir, at most until the test ends.
func (s *shell) start(dir, line string) *command {
	output, err := os.Create(filepath.Join(s.t.TempDir(), "output"))
	if err != nil {
		s.t.Fatal(err)
	}
	defer output.Close()
	c := &command{t: s.t, line: line, cmd: exec.Command("sh", "-c", "exec "+line), output: output.Name(), exited: make(chan struct{})}
	c.cmd.Dir, c.cmd.Env, c.cmd.Stdout, c.cmd.Stderr = dir, s.env, output, output
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := c.cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	go func() {
		_ = c.cmd.Wait()
		close(c.exited)
	}()
	s.t.Cleanup(c.interrupt)
	return c
}

// downloads are the lines that the go command prints only while its module cache lacks something.
var downloads = regexp.MustCompile(`(?m)^go: downloading .*\n`)

func (c *command) printed() string {
	data, _ := os.ReadFile(c.output)
	return downloads.ReplaceAllString(string(data), "")
}

// wait returns the exit code.
func (c *command) wait() int {
	select {
	case <-c.exited:
	case <-time.After(patience):
		c.t.Fatalf("%q did not exit. It printed:\n%s", c.line, c.printed())
	}
	return c.cmd.ProcessState.ExitCode()
}

// interrupt does what Ctrl-C does, and waits for the command to exit.
func (c *command) interrupt() {
	select {
	case <-c.exited:
	default:
		_ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGINT)
		c.wait()
	}
}

// until waits for something that the running command should do.
func (c *command) until(what string, done func() bool) {
	for deadline := time.After(patience); !done(); {
		select {
		case <-c.exited:
			c.t.Fatalf("%q exited, and did not %s. It printed:\n%s", c.line, what, c.printed())
		case <-deadline:
			c.t.Fatalf("%q did not %s. It printed:\n%s", c.line, what, c.printed())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// await returns the submatches of pattern, once the output has it.
func (c *command) await(pattern *regexp.Regexp) []string {
	c.until("print "+pattern.String(), func() bool { return pattern.MatchString(c.printed()) })
	return pattern.FindStringSubmatch(c.printed())
}

func (c *command) awaitListener(addr string) {
	c.until("listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			_ = conn.Close()
		}
		return err == nil
	})
}
