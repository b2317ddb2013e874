package main

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/protocol"
)

// explainParseError says what the user may have meant by args, which cmd could not parse.
func explainParseError(err error, cmd *cobra.Command, args []string) error {
	if dash := slices.Index(args, "--"); dash >= 0 {
		args = args[:dash]
	}
	var flags []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { flags = append(flags, f.Name) })
	for _, arg := range args {
		// Go's own package flag takes one dash, but here that starts a row of one-letter flags.
		flag, _, _ := strings.Cut(arg, "=")
		if name, dashed := strings.CutPrefix(flag, "-"); dashed && slices.Contains(flags, name) {
			return fmt.Errorf("%s needs two dashes: --%s", flag, name)
		}
	}
	name, unknown := strings.CutPrefix(err.Error(), "unknown flag: --")
	if !unknown {
		return err
	}
	var hints []string
	if near := schema.Nearest(name, slices.Values(flags)); near != "" {
		hints = append(hints, "did you mean --"+near+"?")
	}
	if strings.Contains(cmd.Use, argumentsSyntax) {
		hints = append(hints, "if it is an argument, write "+asPair(name, args))
	}
	if len(hints) == 0 {
		return err
	}
	return fmt.Errorf("%w; %s", err, strings.Join(hints, " Or, "))
}

// explainUnreachable adds the likely slip to an error from starting or dialling a server.
func explainUnreachable(err error) error {
	if missing, ok := errors.AsType[*exec.Error](err); ok && isRelativePath(missing.Name) {
		return fmt.Errorf("%w\nTo start the one in this directory, write %s", err, shellWord("./"+missing.Name))
	}
	refusal, refused := errors.AsType[*protocol.Error](err)
	if refused && (refusal.Status == http.StatusNotFound || refusal.Status == http.StatusMethodNotAllowed) {
		return fmt.Errorf("%w\nCheck the path of the URL. Most servers use /mcp", err)
	}
	return err
}
