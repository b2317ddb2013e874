package main

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/clienttest"
	"github.com/mcpipe/mcpipe/internal/oauthtest"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// asChild is the first argument with which the test binary is a server that tells of its process.
const asChild = "as-child"

// patience is how long a test waits for an event on a busy machine.
const patience = 3 * time.Minute

func serveChild() {
	fmt.Fprintln(os.Stderr, "started with", os.Getenv("KEY"), os.Args[2:])
	srv := mcpipe.New("child", "1")
	srv.MustAdd(
		handlers.Tool[topic, string]{Name: "env", Description: "Reads a variable" + os.Getenv("NOTE"), Annotations: protocol.ToolAnnotations{ReadOnly: true},
			Func: func(_ context.Context, in topic) (string, error) { return "=" + os.Getenv(in.Topic), nil }},
		handlers.Tool[none, string]{Name: "pid", Func: func(context.Context, none) (string, error) { return strconv.Itoa(os.Getpid()), nil }},
	)
	_ = srv.ServeStdio(context.Background())
}

// childEntry returns the settings that start that server, without their braces.
func childEntry() string {
	self, _ := os.Executable()
	return fmt.Sprintf(`"command": %q, "args": [%q, "--api-key", "in-an-argument"]`, self, asChild)
}

// A process is the command while it runs.
type process struct {
	t   *testing.T
	cmd *exec.Cmd
	url string

	mu      sync.Mutex
	log     string
	read    int // the log has been awaited up to here
	written chan none
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log += string(data)
	select {
	case p.written <- none{}:
	default:
	}
	return len(data), nil
}

func (p *process) logged() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log
}

// await waits for pattern in the log, after the last match, and returns its last group.
func (p *process) await(pattern string) string {
	p.t.Helper()
	for deadline := time.After(patience); ; {
		rest := p.logged()[p.read:]
		if at := regexp.MustCompile(pattern).FindStringSubmatchIndex(rest); at != nil {
			p.read += at[1]
			return rest[at[len(at)-2]:at[len(at)-1]]
		}
		select {
		case <-p.written:
		case <-deadline:
			p.t.Fatalf("the log lacks %q", pattern)
		}
	}
}

// listen starts cmd on a free port, and stops it with the test.
func listen(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, written: make(chan none, 1)}
	cmd.Args = slices.Insert(cmd.Args, 3, "--http", "127.0.0.1:0")
	cmd.Stderr = p
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.stop()
		if t.Failed() {
			t.Log(p.logged())
		}
	})
	p.url = "http://" + p.await(`address\W+(127\.0\.0\.1:\d+)`) + "/mcp"
	return p
}

func (p *process) stop() {
	if p.cmd.ProcessState != nil {
		return
	}
	_ = p.cmd.Process.Signal(os.Interrupt)
	if err := p.cmd.Wait(); err != nil {
		p.t.Errorf("after an interrupt: %v", err)
	}
}

func (p *process) dial(token string) (*client.Client, error) {
	options := client.Options{Header: http.Header{}}
	if token != "" {
		options.Header.Set("Authorization", "Bearer "+token)
	}
	c, err := client.Dial(p.t.Context(), p.url, options)
	if err == nil {
		p.t.Cleanup(func() { _ = c.Close() })
	}
	return c, err
}

func (p *process) connect(token string) *client.Client {
	p.t.Helper()
	c, err := p.dial(token)
	if err != nil {
		p.t.Fatal(err)
	}
	return c
}

// eventually waits for a change that nothing announces.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatal("waited in vain until " + what)
		}
	}
}

func sortedToolNames(t *testing.T, c *client.Client) string {
	t.Helper()
	names := strings.Fields(clienttest.ToolNames(t, c))
	slices.Sort(names)
	return strings.Join(names, " ")
}

func wantTools(t *testing.T, c *client.Client, want string) {
	t.Helper()
	if got := sortedToolNames(t, c); got != want {
		t.Errorf("the tools are %q, want %q", got, want)
	}
}

// subscribe returns a function that waits until the client is told of a change that leaves these tools.
func subscribe(t *testing.T, c *client.Client) func(want string) {
	sub, err := c.Subscribe(t.Context(), protocol.Interests{Tools: true})
	if err != nil {
		t.Fatal(err)
	}
	return func(want string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		for got := "?"; got != want; got = sortedToolNames(t, c) {
			if _, err := sub.Next(ctx); err != nil {
				t.Fatalf("the tools are %q, want %q: %v", got, want, err)
			}
		}
	}
}

func answer(t *testing.T, c *client.Client, tool string, arguments any) string {
	t.Helper()
	text, err := client.Call[string](t.Context(), c, tool, arguments)
	if err != nil {
		t.Fatalf("%s: %v", tool, err)
	}
	return text
}

func isRunning(pid string) bool {
	id, _ := strconv.Atoi(pid)
	found, err := os.FindProcess(id)
	return err == nil && found.Signal(syscall.Signal(0)) == nil
}

func TestServeBridgesStdioToAURL(t *testing.T) {
	srv := newServer()
	srv.Use(middleware.Auth(middleware.AuthOptions{Verifier: middleware.Tokens(map[string]pipeline.Caller{"upstream-key": {Subject: "ada"}})}))
	url := host(t, srv)
	t.Setenv("KEY", "upstream-key")
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	bridge := []string{"--", os.Args[0], asCommand, "serve", url, "--trace", "-H", "Authorization: Bearer ${KEY}"}
	trial{args: append(words("call order zip=upstream-key count=2"), bridge...), out: `{"zip":"upstream-key","count":2}` + "\n",
		log: `tools/call arguments={"count":2,"zip":"[hidden]"} name="order"`}.run(t)
	trial{args: append(words("call ask"), bridge...), terminal: true, stdin: "y\n\n007\n", out: "{007 4}\n"}.run(t)
}

func TestServeUsesStoredLogin(t *testing.T) {
	t.Parallel()
	site := oauthtest.New(t)
	home := t.TempDir()
	p := listen(t, program(t, home, "serve", site.URL))
	c := p.connect("")
	wantTools(t, c, "")
	p.await("run: mcpipe login " + site.URL)

	signIn := &process{t: t, cmd: program(t, home, "login", "--no-browser", site.URL), written: make(chan none, 1)}
	signIn.cmd.Stderr = signIn
	if err := signIn.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(oauthtest.Browse(t.Context(), signIn.await(`(http://\S+)\n`)), signIn.cmd.Wait()); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the login is used", func() bool { return sortedToolNames(t, c) == "read write" })
	site.Expire()
	if got := answer(t, c, "read", nil); got != "done" {
		t.Errorf("got %q", got)
	}
}

func TestListsOfToolsHoldForCustomMethods(t *testing.T) {
	t.Parallel()
	home, srv := t.TempDir(), newServer()
	srv.MustAdd(handlers.Method[none, none]{Name: "shop/wipe", Func: func(context.Context, none) (none, error) { return none{}, nil }})
	save(t, filepath.Join(home, "mcp.json"), fmt.Sprintf(`{"mcpServers": {"open": {"url": %[1]q}, "few": {"url": %[1]q, "includeTools": ["order"]},
		"named": {"url": %[1]q, "includeTools": ["shop/wipe"]}, "most": {"url": %[1]q, "excludeTools": ["shop/wipe"]}}}`, host(t, srv)))
	c := listen(t, program(t, home, words("serve --config mcp.json")...)).connect("")
	for name, want := range map[string]error{"open": nil, "few": protocol.ErrMethodNotFound, "named": nil, "most": protocol.ErrMethodNotFound} {
		if err := c.Do(t.Context(), name+"_shop/wipe", nil, nil); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestServeFollowsItsConfig(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	config, envFile := filepath.Join(home, "mcp.json"), filepath.Join(home, ".env")
	a := `"a": {` + childEntry() + `, "env": {"KEY": "${env:OUTER}"}},`
	b := `"b": {` + childEntry() + `, "envFile": ".env", "disabledTools": ["pid"]},`
	dead := `"dead": {"url": "http://ada:in-the-user@127.0.0.1:1/a-key-in-the-path-0123?key=in-the-query"},`
	edit := func(entries string) { save(t, config, "\ufeff// mine\r\n{\"mcpServers\": {"+entries+"}}") }
	edit(a + b + dead)
	save(t, envFile, "KEY=in-the-env-file")
	cmd := program(t, home, words("serve --config mcp.json --log --trace --token-env GATE")...)
	cmd.Env = append(cmd.Env, "OUTER=in-a-variable", "GATE=the-gate-token")
	p := listen(t, cmd)
	c := p.connect("the-gate-token")
	wantTools(t, c, "a_env a_pid b_env")
	awaitTools := subscribe(t, c)
	for variable, want := range map[string]string{"KEY": "=in-a-variable", "GATE": "="} {
		if got := answer(t, c, "a_env", topic{variable}); got != want {
			t.Errorf("%s%s, want %s", variable, got, want)
		}
	}
	if _, err := c.CallTool(t.Context(), "b_pid", nil); !errors.Is(err, protocol.ErrToolNotFound) {
		t.Errorf("a disabled tool gave %v", err)
	}
	pid := answer(t, c, "a_pid", nil)

	edit(dead + `"c": {"command": "${UNSET}"}`)
	p.await(`mcp.json:2:\d+: mcpServers.c.command: the variable UNSET is not set.*nothing has changed`)
	edit(dead + `"c": {"openapi": "absent.yaml"}`)
	p.await(`absent.yaml.*nothing has changed`)
	wantTools(t, c, "a_env a_pid b_env")

	edit(a + strings.Replace(b, `"pid"`, "", 1))
	awaitTools("a_env a_pid b_env b_pid")
	save(t, envFile, "KEY=rotated-key")
	eventually(t, "the env file is read again", func() bool { return answer(t, c, "b_env", topic{"KEY"}) == "=rotated-key" })
	if now := answer(t, c, "a_pid", nil); now != pid {
		t.Error("a server that had not changed was restarted")
	}
	edit(b)
	awaitTools("env")
	eventually(t, "the removed server has ended", func() bool { return !isRunning(pid) })
	p.stop()
	if leak := regexp.MustCompile(`.*(in-an?-|in-the-|rotated|gate-token).*`).FindString(p.logged()); leak != "" || !strings.Contains(p.logged(), "[a] started with [hidden]") {
		t.Errorf("the log has a secret, or lacks a child's line: %s", leak)
	}
}

func TestServeDoesNotStartItselfWithoutEnd(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	self, _ := os.Executable()
	save(t, filepath.Join(home, "mcp.json"), fmt.Sprintf(`{"servers": {"a": {%s}, "self": {"command": %q, "args": [%q, "serve", "--config", "mcp.json"]}}}`, childEntry(), self, asCommand))
	p := listen(t, program(t, home, words("serve --config mcp.json")...))
	wantTools(t, p.connect(""), "a_env a_pid")
	p.await("names the gateway that serves it")
}

func TestServeShowsAChildsUnfinishedLine(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	save(t, filepath.Join(home, "mcp.json"), `{"servers": {"a": {"command": "sh", "args": ["-c", "printf 'no database' >&2"]}}}`)
	p := listen(t, program(t, home, words("serve --config mcp.json --connect-timeout 3m")...))
	wantTools(t, p.connect(""), "")
	p.await(`\[a\] no database\n`)
}

func TestServeNamesAMissingDirectory(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	save(t, filepath.Join(home, "mcp.json"), `{"servers": {"a": {`+childEntry()+`, "cwd": "absent"}}}`)
	p := listen(t, program(t, home, words("serve --config mcp.json")...))
	wantTools(t, p.connect(""), "")
	if line := p.await(`.*could not connect.*`); !strings.Contains(line, "absent: no such file") {
		t.Errorf("the log says %s", line)
	}
}

func TestServeFilters(t *testing.T) {
	t.Parallel()
	home, url := t.TempDir(), host(t, newServer())
	save(t, filepath.Join(home, "two.json"), `{"servers": {"a": {`+childEntry()+`}, "shop": {"url": "`+url+`"}}}`)
	save(t, filepath.Join(home, "one.json"), `{"servers": {"a": {`+childEntry()+`}}}`)
	for flags, want := range map[string]string{
		"--config two.json --allow a_*,shop_o?der,shop://* --deny pid --deny *://sign": "a_env shop_order shop://logo",
		"--config one.json --deny a_pid":                                               "env",
		"--config two.json --read-only --deny shop://*":                                "a_env",
	} {
		c := listen(t, program(t, home, words("serve "+flags)...)).connect("")
		got := sortedToolNames(t, c)
		for resource, err := range c.Resources(t.Context()) {
			if err != nil {
				t.Fatal(err)
			}
			got += " " + resource.URI
		}
		_, readErr := c.ReadResource(t.Context(), "shop://sign")
		_, callErr := c.CallTool(t.Context(), "a_pid", nil)
		if got != want || !errors.Is(readErr, protocol.ErrResourceNotFound) || !errors.Is(callErr, protocol.ErrToolNotFound) {
			t.Errorf("%s shows %q, want %q; hidden items gave %v and %v", flags, got, want, readErr, callErr)
		}
	}
	c := listen(t, program(t, home, words("serve --config two.json --search --deny a_pid")...)).connect("")
	wantTools(t, c, "call_tool search_tools")
	if found := answer(t, c, "search_tools", map[string]string{"query": "read a variable or pid"}); !strings.Contains(found, "a_env") || strings.Contains(found, "a_pid") {
		t.Errorf("the search found %s", found)
	}
	if got := answer(t, c, "call_tool", map[string]any{"name": "a_env", "arguments": topic{"HOME"}}); got != "="+home {
		t.Errorf("call_tool gave %s", got)
	}
}

func TestServeTokens(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	tokens := filepath.Join(home, "tokens")
	save(t, tokens, "\ufeff# the team\r\nfirst== # Ada\r\n\r\nsecond\r\n")
	self, _ := os.Executable()
	p := listen(t, program(t, home, "serve", "--token-file", "tokens", "--state", "state.db", "--rate", "1000", "--", self, asChild))
	for _, token := range []string{"", "Ada", "#"} {
		if _, err := p.dial(token); exitCode(err) != exitDenied {
			t.Errorf("the token %q gave %v", token, err)
		}
	}
	ada, bob := p.connect("first=="), p.connect("second")
	pid := answer(t, ada, "pid", nil)
	if pid == answer(t, bob, "pid", nil) {
		t.Error("two callers share a process")
	}
	save(t, tokens, "second\nthird token\n")
	p.await("tokens:2: a line has one token")
	if _, err := ada.CallTool(t.Context(), "pid", nil); exitCode(err) != exitDenied {
		t.Errorf("a token that was removed gave %v", err)
	}
	answer(t, bob, "pid", nil)
	p.stop()
	if isRunning(pid) {
		t.Error("a child outlived the gateway")
	}
}

func TestServePins(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	edit := func(note string) {
		save(t, filepath.Join(home, "mcp.json"), `{"servers": {"a": {`+childEntry()+`, "env": {"NOTE": "`+note+`"}}}}`)
	}
	edit("")
	c := listen(t, program(t, home, words("serve --config mcp.json --pins pins.json")...)).connect("")
	wantTools(t, c, "env pid")
	awaitTools := subscribe(t, c)
	finish(t, program(t, home, "pins", "pins.json"), 0, "No tool is withheld")
	edit(", and more")
	awaitTools("pid")
	_, code, _ := strings.Cut(finish(t, program(t, home, "pins", "pins.json"), 0, "Reads a variable, and more"), "--approve ")
	finish(t, program(t, home, words("pins pins.json --approve env")...), exitFailed, "no change has the code")
	finish(t, program(t, home, "pins", "pins.json", "--approve", strings.TrimSpace(code)), 0, "Approved")
	awaitTools("env pid")
}

const petsDescription = `openapi: 3.1.0
info: {title: Pets, version: "1"}
security: [{key: []}]
components: {securitySchemes: {key: {type: apiKey, in: query, name: key}}}
paths:
  /pets:
    get: {operationId: list_pets, summary: Lists the pets}
    delete: {operationId: drop_pets, summary: Removes the pets}
`

func TestServeOpenAPI(t *testing.T) {
	t.Parallel()
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/pets.yaml" {
			say(w, "%s", petsDescription)
			return
		}
		say(w, "%s %s %s", r.Method, r.URL, r.Header.Get("X-Team"))
	}))
	defer api.Close()
	home := t.TempDir()
	save(t, filepath.Join(home, "pets.yaml"), petsDescription)
	for _, source := range []string{"pets.yaml --base-url " + api.URL, api.URL + "/pets.yaml"} {
		cmd := program(t, home, words("serve --read-only --credential key=${KEY} -H X-Team:red --openapi "+source)...)
		cmd.Env = append(cmd.Env, "KEY=k")
		c := listen(t, cmd).connect("")
		wantTools(t, c, "list_pets")
		if got := answer(t, c, "list_pets", nil); got != "GET /pets?key=k red" {
			t.Errorf("the API got %q", got)
		}
	}
	save(t, filepath.Join(home, "mcp.json"), `{"servers": {"a": {`+childEntry()+`}, "down": {"openapi": "http://127.0.0.1:1/api.json"},
		"zoo": {"openapi": "pets.yaml", "baseUrl": "`+api.URL+`", "credentials": {"key": "z"}, "excludeTools": ["drop_pets"]}}}`)
	c := listen(t, program(t, home, words("serve --config mcp.json")...)).connect("")
	wantTools(t, c, "a_env a_pid zoo_list_pets")
	awaitTools := subscribe(t, c)
	save(t, filepath.Join(home, "pets.yaml"), strings.Replace(petsDescription, "list_pets", "all_pets", 1))
	awaitTools("a_env a_pid zoo_all_pets")
	if got := answer(t, c, "zoo_all_pets", nil); !strings.HasPrefix(got, "GET /pets?key=z") {
		t.Errorf("the API got %q", got)
	}
}

func TestServeRefusesMistakes(t *testing.T) {
	home := t.TempDir()
	config := filepath.Join(home, "mcp.json")
	save(t, config, `{"servers": {"a": {"url": "http://127.0.0.1:1", "oauth": {}}}}`)
	trial{args: []string{"serve", "--check", "--config", config}, out: "a\n", log: "mcpipe login"}.run(t)
	trial{args: words("serve -- ./no-such-program"), code: exitUnreachable, log: "no-such-program"}.run(t)
	trial{args: words("serve --config absent.json"), code: exitFailed, log: "absent.json"}.run(t)
	trial{args: words("serve"), code: exitUsage, log: "--config"}.run(t)
	for flags, want := range map[string]string{
		"--http :0":        "without auth",
		"--http 0.0.0.0:0": "without auth",
		"--http [::]:0":    "without auth",
		"--http 0 --public-url https://mcp.example/mcp": "without auth",
		"--http 0 --token-env s3cret":                   "is not set",
		"--http 0 --token-file absent":                  "absent",
		"--http 0 --token-env HOME --no-auth":           "cannot go with",
		"--http 0 --jwt-issuer https://login.example":   "--jwt-audience",
		"--http 0 --login-domain acme.example":          "need --login",
		"--http 0 --login google --login-client-id a":   "--login-domain",
		"--token-env HOME":                              "need --http",
		"--redis redis://:s3cret@127.0.0.1:1":           redisPasswordVariable,
		"--http http://127.0.0.1:0/mcp":                 "takes an address",
		"-H A:${NO_SUCH_VARIABLE}":                      "NO_SUCH_VARIABLE is not set",
		"--transport smoke":                             "websocket",
		"--allow=":                                      "--allow is empty",
		"--http 0 --token-file=":                        "--token-file is empty",
		"--config mcp.json":                             "give one of",
		"http://127.0.0.1:2":                            "several servers need --config",
	} {
		trial{args: words("serve http://127.0.0.1:1 " + flags), code: exitUsage, log: want,
			check: func(out, log string) bool { return out == "" && !strings.Contains(log, "s3cret") }}.run(t)
	}
}

func TestServeJWT(t *testing.T) {
	t.Parallel()
	public, private, _ := ed25519.GenerateKey(nil)
	encode := base64.RawURLEncoding.EncodeToString
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		say(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"k","x":%q}]}`, encode(public))
	}))
	defer issuer.Close()
	tokenFor := func(audience string) string {
		signed := encode([]byte(`{"alg":"EdDSA","kid":"k"}`)) + "." + encode(fmt.Appendf(nil, `{"iss":%q,"aud":%q,"sub":"ada","exp":%d}`, issuer.URL, audience, time.Now().Add(time.Hour).Unix()))
		return signed + "." + encode(ed25519.Sign(private, []byte(signed)))
	}
	const address = "https://mcp.example/mcp"
	cmd := program(t, t.TempDir(), "serve", host(t, newServer()), "--allow", "order", "--public-url", address, "--jwt-issuer", issuer.URL, "--jwt-keys-url", issuer.URL, "--token-env", "ROBOT")
	cmd.Env = append(cmd.Env, "ROBOT=fixed")
	p := listen(t, cmd)
	wantTools(t, p.connect(tokenFor(address)), "order")
	wantTools(t, p.connect("fixed"), "order")
	_, err := p.dial(tokenFor("https://other.example"))
	if refusal, _ := errors.AsType[*protocol.Error](err); refusal == nil || !strings.Contains(refusal.Challenge, "https://mcp.example/.well-known/oauth-protected-resource/mcp") {
		t.Errorf("a token for another server gave %v", err)
	}
}
