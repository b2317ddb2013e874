package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"

	"github.com/mcpipe/mcpipe/client/oauth"
	"github.com/mcpipe/mcpipe/protocol"
)

const secretVariable = "MCPIPE_CLIENT_SECRET" //nolint:gosec // it is a name

// configDir is a variable so that tests can keep their tokens elsewhere.
var configDir = os.UserConfigDir

func loginCommand(con *console) *cobra.Command {
	var options oauth.Options
	var noBrowser bool
	r := &remote{console: con}
	cmd := &cobra.Command{Use: "login URL", Short: "Sign in to a server, for the other commands", DisableFlagsInUseLine: true}
	flags := cmd.Flags()
	flags.StringArrayVar(&options.Scopes, "scope", nil, "also ask for this scope; repeatable")
	flags.StringVar(&options.ClientID, "client-id", "", "use a client that was registered beforehand; any secret comes from $"+secretVariable)
	flags.StringVar(&options.Issuer, "issuer", "", "use only the authorization server at this `URL`; a client with a secret needs it")
	flags.StringVar(&options.RedirectURL, "redirect-url", "", "take the redirect at this loopback URL, not on a free port")
	flags.BoolVar(&noBrowser, "no-browser", false, "only print the link")
	flags.DurationVar(&r.timeout, "timeout", 0, "give up after this long, such as 30s")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if options.ClientID != "" {
			options.ClientSecret = os.Getenv(secretVariable)
		}
		options.Scopes = strings.Fields(strings.Join(options.Scopes, " "))
		options.Open = func(_ context.Context, link string) error {
			con.logf("To sign in, open this link:\n\n%s\n", link)
			if !noBrowser {
				go openBrowser(link) // the opener may not return until the browser is closed
			}
			return nil
		}
		login, err := loginFor(args, options)
		if err != nil {
			return err
		}
		ctx, cancel := r.withTimeout(cmd.Context())
		defer cancel()
		err = login.Login(ctx)
		if unnamed, ok := errors.AsType[*oauth.IssuerError](err); ok {
			return usagef("the server names the authorization server %.200q, but $%s is sent only to one that you name: "+
				"set --issuer to the one that gave you the secret", unnamed.Offered, secretVariable)
		}
		if err != nil {
			return exitError{exitUnreachable, err}
		}
		if err := keepLoginFlags(ctx, args[0], options); err != nil {
			return err
		}
		r.options.HTTPClient = &http.Client{Transport: login}
		return r.run(ctx, args[0], nil, func(context.Context) error { return r.println("Signed in to " + withoutSecrets(args[0])) })
	}
	return cmd
}

func openBrowser(link string) {
	browser.Stdout, browser.Stderr = io.Discard, io.Discard
	_ = browser.OpenURL(link) // the user has the link as well
}

func logoutCommand(con *console) *cobra.Command {
	cmd := &cobra.Command{Use: "logout URL", Short: "Revoke and delete the tokens for a server"}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		login, err := loginFor(args, oauth.Options{})
		if err != nil {
			return err
		}
		signedIn, err := login.Logout(cmd.Context())
		switch {
		case err != nil:
			return err
		case !signedIn:
			return con.println("Not signed in to " + withoutSecrets(args[0]))
		}
		return con.println("Signed out of " + withoutSecrets(args[0]))
	}
	return cmd
}

// loginFor returns the transport, with the user's stored tokens, for the one URL in args.
func loginFor(args []string, options oauth.Options) (*oauth.Transport, error) {
	if len(args) != 1 || !serverURL.MatchString(args[0]) {
		return nil, usagef("name the server by one URL, such as https://example.com/mcp")
	}
	config, err := configDir()
	if err != nil {
		return nil, fmt.Errorf("there is no place to keep tokens: %w", err)
	}
	options.Store = oauth.Dir(filepath.Join(config, "mcpipe", "tokens"))
	login, err := oauth.New(args[0], options)
	if err != nil {
		return nil, exitError{exitUsage, err}
	}
	return login, nil
}

// useStoredTokens has the client send the tokens from "mcpipe login", unless the
// user gives other credentials, or could not have logged in.
func (r *remote) useStoredTokens(server string) {
	login, err := loginFor([]string{server}, oauth.Options{})
	if err == nil && r.options.Header.Get("Authorization") == "" {
		r.options.HTTPClient, r.canLogIn = &http.Client{Transport: login}, true
	}
}

// suggestLogin adds the command to run to an error that a login would help with.
func suggestLogin(err error, server string) error {
	refusal, refused := errors.AsType[*protocol.Error](err)
	scopes := oauth.MissingScopes(err)
	if !refused || len(scopes) == 0 && refusal.Status != http.StatusUnauthorized && !refusal.Is(protocol.ErrUnauthorized) {
		return err
	}
	return fmt.Errorf("%w\nTo sign in, %s", err, loginAdvice(server, scopes))
}

// withoutSecrets returns a valid URL without its user and its query.
func withoutSecrets(server string) string {
	u, _ := url.Parse(server)
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes text so that a POSIX shell takes it as one word, and runs none of it.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
