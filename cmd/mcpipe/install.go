package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/mcpipe/mcpipe/cmd/mcpipe/internal/hostconfig"
)

// A hostFormat says how one host keeps its servers.
type hostFormat struct {
	file     string // relative to the project, unless perUser
	perUser  bool   // the file is in the user's configuration directory
	section  string
	hasTypes bool     // an entry says what type it is
	schemes  []string // those of the URLs that the host reaches by itself
}

var hostFormats = map[string]hostFormat{
	"claude-desktop": {file: "Claude/claude_desktop_config.json", perUser: true, section: "mcpServers"},
	"claude-code":    {file: ".mcp.json", section: "mcpServers", hasTypes: true, schemes: []string{"http", "https", "ws", "wss"}},
	"cursor":         {file: ".cursor/mcp.json", section: "mcpServers", schemes: []string{"http", "https"}},
	"vscode":         {file: ".vscode/mcp.json", section: "servers", hasTypes: true, schemes: []string{"http", "https"}},
}

func installCommand(con *console) *cobra.Command {
	var path string
	hosts := strings.Join(slices.Sorted(maps.Keys(hostFormats)), ", ")
	cmd := &cobra.Command{
		Use: "install HOST NAME [--file PATH] [URL] [-- COMMAND...]", Short: "Add a server to the config of a host", DisableFlagsInUseLine: true,
		Long: "install adds a server to the config of HOST, which is one of " + hosts + ".\nThe file's other entries and its comments stay as they are.",
	}
	cmd.Flags().StringVar(&path, "file", "", "edit the file at `PATH`, in place of the host's usual one")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkNoneEmpty(cmd); err != nil {
			return err
		}
		address, line, rest, err := findServer(cmd, args)
		if err != nil {
			return err
		}
		if len(rest) != 2 || strings.TrimSpace(rest[1]) == "" || !utf8.ValidString(rest[1]) {
			return usagef("give the host and a name for the server, as in: mcpipe install cursor notes https://example.com/mcp")
		}
		format, known := hostFormats[strings.ToLower(rest[0])]
		if !known {
			return usagef("%q is not one of %s", rest[0], hosts)
		}
		entry, err := format.entry(address, line)
		if err != nil {
			return err
		}
		if path == "" {
			path, err = format.path()
		}
		if err != nil {
			return err
		}
		replaced, err := hostconfig.Install(path, format.section, rest[1], entry)
		if err != nil {
			return fmt.Errorf("%w\nThe file was not changed", err)
		}
		if len(line) > 0 {
			warnIfMissing(con, entry.Command)
		}
		if format.perUser && slices.ContainsFunc(entry.Args, isRelativePath) {
			con.logf("mcpipe: %s starts servers in another directory, so a relative path in the command will not be found", rest[0])
		}
		if replaced {
			return con.println(fmt.Sprintf("Updated %s in %s", rest[1], path))
		}
		return con.println(fmt.Sprintf("Added %s to %s", rest[1], path))
	}
	return cmd
}

// warnIfMissing tells the user of a program that the host will not find. A name
// that is merely not on this PATH may still be on the host's.
func warnIfMissing(con *console, program string) {
	_, err := exec.LookPath(program)
	switch {
	case err == nil:
	case filepath.IsAbs(program) && errors.Is(err, fs.ErrNotExist):
		con.logf("mcpipe: %s does not exist yet; build it before you start the host", program)
	case filepath.Base(program) == program && isRelativePath(program):
		con.logf("mcpipe: %s is not on the PATH; for the one in this directory, install %s", program, shellWord("./"+program))
	}
}

// isRelativeProgram reports whether program is a path from the working directory,
// though it may not be built yet. A host fills in what starts with a variable or ~.
func isRelativeProgram(program string) bool {
	return filepath.Base(program) != program && !filepath.IsAbs(program) && strings.IndexAny(program, "$%~") != 0
}

func isRelativePath(word string) bool {
	_, err := os.Stat(word)
	return err == nil && !filepath.IsAbs(word)
}

func (f hostFormat) path() (string, error) {
	if !f.perUser {
		return filepath.Abs(f.file)
	}
	dir, err := configDir()
	return filepath.Join(dir, f.file), err
}

// entry describes a server to the host. A URL that the host cannot reach goes through "mcpipe serve".
func (f hostFormat) entry(address string, line []string) (entry hostconfig.Entry, err error) {
	parsed, err := url.Parse(address)
	switch {
	case err != nil:
		return entry, usagef("the server's URL is not valid")
	case slices.Contains(f.schemes, parsed.Scheme):
		entry = hostconfig.Entry{Type: strings.TrimSuffix(parsed.Scheme, "s"), URL: address}
	case address != "":
		entry = hostconfig.Entry{Type: "stdio", Args: []string{"serve", address}}
		entry.Command, err = os.Executable()
	default:
		entry = hostconfig.Entry{Type: "stdio", Command: line[0], Args: line[1:]}
		if isRelativeProgram(line[0]) {
			entry.Command, err = filepath.Abs(line[0])
		}
	}
	if !f.hasTypes {
		entry.Type = ""
	}
	return entry, err
}
