package main

import (
	"context"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/oauthtest"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// signIn runs "mcpipe login", and follows the link that it prints.
func signIn(t *testing.T, line string) {
	t.Helper()
	out, log := new(screen), &screen{cue: "state="}
	log.act = func() {
		log.mu.Lock()
		link := regexp.MustCompile(`http://\S+`).FindString(log.text.String())
		log.mu.Unlock()
		if err := oauthtest.Browse(context.Background(), link); err != nil {
			t.Error(err)
		}
	}
	code := run(t.Context(), newConsole(strings.NewReader(""), out, log, func(any) bool { return false }), words("login --no-browser --timeout 1m "+line))
	if printed := out.text.String() + log.text.String(); code != 0 || !strings.HasPrefix(printed, "Signed in to ") || strings.Contains(printed, "secret") {
		t.Fatalf("exit code %d: %s", code, printed)
	}
}

func TestLogin(t *testing.T) {
	s := oauthtest.New(t)
	read, write := trial{args: words("call read " + s.URL), out: "done\n"}, trial{args: words("call write " + s.URL), out: "done\n"}
	refused := trial{args: words("list " + s.URL + "?key=1"), code: exitDenied, log: "run: mcpipe login " + s.URL + "\n"}
	refused.run(t)
	signIn(t, s.URL)
	read.run(t)
	trial{args: words("call read ws" + s.URL[len("http"):]), out: "done\n"}.run(t)
	trial{args: append(words("list -H"), "Authorization: Bearer other", s.URL), code: exitDenied,
		check: func(_, log string) bool { return !strings.Contains(log, "login") }}.run(t)
	trial{args: write.args, code: exitDenied, log: "run: mcpipe login " + s.URL + " --scope write\n"}.run(t)
	signIn(t, s.URL+" --scope write")
	s.Forget()
	refused.run(t)
	signIn(t, s.URL)
	s.Expire()
	write.run(t)
	read.run(t)

	trial{args: words("logout " + s.URL), out: "Signed out of " + s.URL + "\n"}.run(t)
	if left := s.Forget(); left != 0 {
		t.Errorf("%d tokens still work", left)
	}
	trial{args: words("logout " + s.URL), out: "Not signed in to " + s.URL + "\n"}.run(t)
	refused.run(t)
}

func TestLoginSendsASecretOnlyToTheNamedIssuer(t *testing.T) {
	t.Setenv(secretVariable, "secret")
	s := oauthtest.New(t)
	s.Metadata["token_endpoint_auth_methods_supported"] = []string{"client_secret_post"}
	login := "login --no-browser --timeout 1m --client-id app " + s.URL
	trial{args: words(login), code: exitUsage, log: "set --issuer", check: func(_, log string) bool { return strings.Contains(log, s.Issuer) }}.run(t)
	trial{args: words(login + " --issuer " + oauthtest.New(t).Issuer), code: exitDenied, log: "names the authorization server"}.run(t)
	if events := s.Events(); events != "" {
		t.Errorf("the authorization server saw %q", events)
	}
	signIn(t, s.URL+" --client-id app --issuer "+s.Issuer)
	s.Expire()
	trial{args: words("call read " + s.URL), out: "done\n"}.run(t)
	trial{args: words("logout " + s.URL), out: "Signed out of " + s.URL + "\n"}.run(t)
}

func TestAdviceRepeatsTheFlagsOfTheLastLogin(t *testing.T) {
	s := oauthtest.New(t)
	flags := " --client-id app --issuer " + s.Issuer
	signIn(t, s.URL+flags)
	trial{args: words("call write " + s.URL), code: exitDenied, log: "To sign in, run: mcpipe login " + s.URL + flags + " --scope write\n"}.run(t)

	t.Setenv(secretVariable, "secret")
	s.Metadata["token_endpoint_auth_methods_supported"] = []string{"client_secret_post"}
	signIn(t, s.URL+flags)
	s.Forget()
	socket := "ws" + s.URL[len("http"):]
	trial{args: words("call read " + socket), code: exitDenied, log: "To sign in, set " + secretVariable + " and run: mcpipe login " + socket + flags + "\n"}.run(t)

	delete(s.Metadata, "token_endpoint_auth_methods_supported")
	signIn(t, s.URL)
	trial{args: words("call write " + s.URL), code: exitDenied, log: "To sign in, run: mcpipe login " + s.URL + " --scope write\n"}.run(t)
}

func TestLoginFails(t *testing.T) {
	for _, c := range []trial{
		{args: words("login"), code: exitUsage, log: "one URL"},
		{args: words("logout example.com/mcp"), code: exitUsage, log: "one URL"},
		{args: words("login --no-browser http://mcp.example/mcp"), code: exitUsage, log: "https"},
		{args: words("login --no-browser " + host(t, newServer())), code: exitDenied, log: "asks for no token"},
		{args: words("login --no-browser --timeout 100ms " + oauthtest.New(t).URL), code: exitTimeout, log: "gave up"},
	} {
		c.run(t)
	}
}

func TestSuggestedCommandsRunNoTextOfTheServers(t *testing.T) {
	const scope = `a'b;$(c)"`
	err := suggestLogin(&protocol.Error{Challenge: `Bearer error="insufficient_scope", scope="a'b;$(c)\""`}, "https://mcp.example")
	_, command, _ := strings.Cut(err.Error(), "run: mcpipe ")
	got, err := exec.Command("sh", "-c", "printf '%s ' "+command).Output()
	if string(got) != "login https://mcp.example --scope "+scope+" " {
		t.Errorf("%s gave %s, %v", command, got, err)
	}
}

func TestTaskThatWasLeftRunning(t *testing.T) {
	srv, release := newServer(), make(chan none)
	srv.MustAdd(handlers.Tool[none, string]{Name: "slow", Task: handlers.TaskRequired, Func: func(context.Context, none) (string, error) {
		<-release
		return "whole", nil
	}})
	var refusing atomic.Bool
	refusing.Store(true)
	srv.Use(func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			if req.Method == protocol.MethodGetTask && refusing.Load() {
				return nil, protocol.ErrForbidden
			}
			return next.ServeMCP(ctx, req)
		})
	})
	var command string
	trial{args: words("call slow " + host(t, srv)), code: exitDenied, check: func(_, log string) (found bool) {
		_, command, found = strings.Cut(strings.TrimSpace(log), "run: mcpipe ")
		return found
	}}.run(t)
	refusing.Store(false)
	close(release)
	trial{args: words(command), out: "whole\n"}.run(t)
}
