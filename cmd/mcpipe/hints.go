package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"os/exec"
	"regexp"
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

// unknownItem matches the words of the SDKs for a name that they lack. Some put those in a tool's result.
var unknownItem = regexp.MustCompile(`(?i)unknown (tool|prompt|resource)|(tool|prompt|resource) .*not found`)

// explainUnknown adds the command to use to an error about an unknown name, if that is an item of another kind.
func (r *remote) explainUnknown(ctx context.Context, err error, name string) error {
	if err == nil || !unknownItem.MatchString(err.Error()) {
		return err
	}
	kind, command, operand := r.identify(ctx, name)
	if kind == "" || command == r.name && operand == name {
		return err
	}
	server := "-- COMMAND..."
	if r.url != "" {
		server = shellWord(withoutSecrets(r.url))
	}
	return fmt.Errorf("%w\nThat is a %s. Use: mcpipe %s %s %s", err, kind, command, shellWord(oneLine(operand)), server)
}

// identify looks for name in the server's lists, and returns the command that gets the item.
func (r *remote) identify(ctx context.Context, name string) (kind, command, operand string) {
	for tool := range firstItems(r.Tools(ctx)) {
		if tool.Name == name {
			return "tool", "call", name
		}
	}
	for prompt := range firstItems(r.Prompts(ctx)) {
		if prompt.Name == name {
			return "prompt", "prompt", name
		}
	}
	for resource := range firstItems(r.Resources(ctx)) {
		if resource.URI == name || resource.Name == name {
			return "resource", "read", resource.URI
		}
	}
	for template := range firstItems(r.Templates(ctx)) {
		start, _, _ := strings.Cut(template.URITemplate, "{")
		switch {
		case start != "" && strings.HasPrefix(name, start):
			return "template of resources", "read", name
		case template.Name == name:
			return "template of resources", "read", template.URITemplate
		}
	}
	return "", "", ""
}

// maxSearched bounds what is read of a list only to give advice.
const maxSearched = 1000

// firstItems returns the start of a list, up to any error.
func firstItems[T any](list iter.Seq2[T, error]) iter.Seq[T] {
	return func(yield func(T) bool) {
		count := 0
		for item, err := range list {
			count++
			if err != nil || !yield(item) || count == maxSearched {
				return
			}
		}
	}
}
