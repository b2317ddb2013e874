package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/handlers"
)

func TestSlipsAreExplained(t *testing.T) {
	url := host(t, newServer())
	elsewhere := httptest.NewServer(http.NotFoundHandler())
	defer elsewhere.Close()
	t.Chdir(t.TempDir())
	save(t, "my-server", "")
	withoutAdvice := func(_, log string) bool { return !strings.Contains(log, quotingAdvice) }
	for _, c := range []trial{
		{args: words("dev -http 127.0.0.1:0"), code: exitUsage, log: "-http needs two dashes: --http\n"},
		{args: words("new shop -template http"), code: exitUsage, log: "--template\n"},
		{args: words("list -timeout=1s " + url), code: exitUsage, log: "--timeout\n"},
		{args: words("list --colour -- server -json"), code: exitUsage, log: "unknown flag: --colour\n"},
		{args: words("list --markdwon " + url), code: exitUsage, log: "did you mean --markdown?\n"},
		{args: words("call order " + url + " --jsno"), code: exitUsage, log: "did you mean --json? Or, if it is an argument"},
		{args: words("new"), code: exitUsage, log: "mcpipe new greeter"},
		{args: words("call order zip=N1 9GU " + url), code: exitUsage, log: "Quote what has spaces"},
		{args: words("call order {zip:a} " + url), code: exitUsage, log: quotingAdvice},
		{args: words("call order {'zip':'a'} " + url), code: exitUsage, log: quotingAdvice},
		{args: words(`call order {"zip":} ` + url), code: exitUsage, check: withoutAdvice},
		{args: words("call order zip=1 count=1 tags=[a,b] " + url), code: exitFailed, log: `tags='["a","b"]'`},
		{args: words("call order zip=[a] " + url), code: exitFailed, check: withoutAdvice},
		{args: words("list -- my-server"), code: exitUnreachable, log: "write ./my-server\n"},
		{args: words("list " + elsewhere.URL), code: exitUnreachable, log: "Most servers use /mcp"},
	} {
		c.run(t)
	}
}

func TestItemsOfAnotherKindAreExplained(t *testing.T) {
	srv := newServer()
	srv.MustAdd(
		handlers.Resource[string]{URI: "shop://hours", Name: "hours", Func: func(context.Context) (string, error) { return "", nil }},
		handlers.Template[topic, string]{URI: "shop://help/{topic}", Name: "help", Func: func(context.Context, topic) (string, error) { return "", nil }},
		// Some servers report an unknown tool in a result.
		handlers.Tool[none, string]{Name: "relay", Func: func(context.Context, none) (string, error) { return "", handlers.Failf("Unknown tool: relay") }},
	)
	url := host(t, srv)
	for line, want := range map[string]string{
		"call pitch topic=a":   "That is a prompt. Use: mcpipe prompt pitch\n",
		"call shop://sign":     "That is a resource. Use: mcpipe read shop://sign\n",
		"call hours":           "That is a resource. Use: mcpipe read shop://hours\n",
		"prompt help":          "That is a template of resources. Use: mcpipe read 'shop://help/{topic}'\n",
		"call shop://help/tea": "That is a template of resources. Use: mcpipe read shop://help/tea\n",
		"read hours":           "That is a resource. Use: mcpipe read shop://hours\n",
		"prompt order":         "That is a tool. Use: mcpipe call order\n",
		"read order":           "That is a tool. Use: mcpipe call order\n",
	} {
		trial{args: words(line + " " + url), code: exitRefused, log: strings.Replace(want, "\n", " "+url+"\n", 1)}.run(t)
	}
	withoutAdvice := func(_, log string) bool { return !strings.Contains(log, "That is") }
	trial{args: words("call absent " + url), code: exitRefused, check: withoutAdvice}.run(t)
	trial{args: words("call relay " + url), code: exitFailed, check: withoutAdvice}.run(t)
	trial{args: []string{"call", "pitch", "--", os.Args[0], "serve"}, code: exitRefused, log: "Use: mcpipe prompt pitch -- COMMAND...\n"}.run(t)
}

func TestSilentServerIsPointedOut(t *testing.T) {
	t.Parallel()
	silent := []string{"list", "--", "sh", "-c", "cat >/dev/null"}
	trial{args: silent, terminal: true, cue: "still waiting", act: func(interrupt func()) { interrupt() }, code: exitInterrupted, log: "if it serves HTTP"}.run(t)
}
