package main

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpipe/mcpipe/cmd/mcpipe/internal/hostconfig"
	"github.com/mcpipe/mcpipe/pipeline"
)

// filter returns the filter for the tools that a config names, and for the patterns
// of --allow and --deny. A pattern also matches SERVER_NAME where there is one
// upstream, and one of deny matches a tool's own name where there are several. So
// no item comes into view because an edit has changed its name.
func (u *upstreams) filter(allow, deny []string) pipeline.Filter {
	isAllowed, isDenied := allowing(allow), denying(deny)
	view := func(target pipeline.Target) bool {
		server, own, isCurrent := u.originOf(target)
		// A custom method can do whatever a tool can, so a config's lists of tools hold for it too.
		acts := target.Kind == pipeline.KindTool || target.Kind == pipeline.KindMethod
		if !isCurrent || acts && !servesTool(server, own) {
			return false
		}
		if len(allow)+len(deny) == 0 {
			return true
		}
		names := []string{target.Name, cmp.Or(target.URI, target.Name)}
		if server.Name != "" {
			names = append(names, server.Name+"_"+own)
		}
		return (len(allow) == 0 || slices.ContainsFunc(names, isAllowed)) && !slices.ContainsFunc(append(names, own), isDenied)
	}
	return func(context.Context, *pipeline.Request) (pipeline.View, error) { return view, nil }
}

// originOf returns the upstream of a tool, a prompt or a custom method, and the name
// that it has there. It reports false for an upstream that an edit is removing.
func (u *upstreams) originOf(target pipeline.Target) (server hostconfig.Server, own string, isCurrent bool) {
	if own, ok := target.Metadata["name"]; ok {
		server, isCurrent = (*u.current.Load())[target.Metadata["upstream"]]
		return server, own, isCurrent
	}
	for _, api := range *u.apis.loaded.Load() {
		if own, ok := api.ownNames[target.Name]; ok && target.Kind == pipeline.KindTool {
			return api.settings, own, true
		}
	}
	_, isOperation := target.Metadata["path"]
	return server, target.Name, !isOperation
}

func servesTool(server hostconfig.Server, name string) bool {
	return (server.IncludeTools == nil || slices.Contains(server.IncludeTools, name)) && !slices.Contains(server.ExcludeTools, name)
}

// withoutQuery cuts off the query and the fragment of a URI, which many servers ignore.
func withoutQuery(uri string) string {
	if end := strings.IndexAny(uri, "?#"); end >= 0 {
		return uri[:end]
	}
	return uri
}

// allowing returns the test for --allow. A pattern that does not speak of a query has
// to match without it too, or *.md would let file:///.env?.md through.
func allowing(patterns []string) func(name string) bool {
	all := compilePatterns(patterns)
	ofQueries := compilePatterns(slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool { return !strings.ContainsAny(pattern, "?#=") }))
	return func(name string) bool {
		bare := withoutQuery(name)
		return all.MatchString(name) && (bare == name || all.MatchString(bare) || ofQueries.MatchString(name))
	}
}

// denying returns the test for --deny, which nothing at the end of a URI gets around.
func denying(patterns []string) func(name string) bool {
	all := compilePatterns(patterns)
	return func(name string) bool {
		bare := withoutQuery(name)
		return len(patterns) > 0 && slices.ContainsFunc(slices.Compact([]string{name, bare, strings.TrimRight(bare, "/")}), all.MatchString)
	}
}

// compilePatterns joins patterns in which * is any text, slashes too, and ? is any character.
func compilePatterns(patterns []string) *regexp.Regexp {
	wildcards := strings.NewReplacer(`\\`, `\\`, `\*`, `.*`, `\?`, `.`)
	var choices []string
	for _, pattern := range patterns {
		choices = append(choices, wildcards.Replace(regexp.QuoteMeta(strings.ToValidUTF8(strings.TrimSpace(pattern), "?"))))
	}
	return regexp.MustCompile(`(?s)^(?:` + strings.Join(choices, "|") + `)$`)
}
