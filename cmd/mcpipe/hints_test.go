package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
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

func TestSilentServerIsPointedOut(t *testing.T) {
	t.Parallel()
	silent := []string{"list", "--", "sh", "-c", "cat >/dev/null"}
	trial{args: silent, terminal: true, cue: "still waiting", act: func(interrupt func()) { interrupt() }, code: exitInterrupted, log: "if it serves HTTP"}.run(t)
}
