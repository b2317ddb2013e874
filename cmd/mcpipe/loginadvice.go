package main

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mcpipe/mcpipe/client/oauth"
)

// loginFlags are the flags of the last login to a server which the next one needs too.
type loginFlags struct {
	Format      int    `json:"v"`
	ClientID    string `json:"clientId,omitzero"`
	Issuer      string `json:"issuer,omitzero"`
	RedirectURL string `json:"redirectUrl,omitzero"`
	HasSecret   bool   `json:"hasSecret,omitzero"`
}

const loginFlagsFormat = 1

// loginFlagsOf returns where the flags for a server are kept. Its http and ws URLs share them, as they do its tokens.
func loginFlagsOf(server string) (store oauth.Dir, key string, err error) {
	config, err := configDir()
	key = strings.TrimSuffix(withoutSecrets(server), "/")
	if rest, ok := strings.CutPrefix(key, "ws"); ok {
		key = "http" + rest
	}
	return oauth.Dir(filepath.Join(config, "mcpipe", "logins")), key, err
}

func keepLoginFlags(ctx context.Context, server string, options oauth.Options) error {
	store, key, err := loginFlagsOf(server)
	if err != nil {
		return err
	}
	flags := loginFlags{loginFlagsFormat, options.ClientID, options.Issuer, options.RedirectURL, options.ClientSecret != ""}
	return store.Update(ctx, key, func([]byte) ([]byte, error) { return json.Marshal(flags) })
}

// lastLoginFlags returns no flags if none can be read, since they only add to advice.
func lastLoginFlags(server string) loginFlags {
	store, key, err := loginFlagsOf(server)
	if err != nil {
		return loginFlags{}
	}
	var flags loginFlags
	record, err := store.Load(context.Background(), key)
	if err != nil || json.Unmarshal(record, &flags) != nil || flags.Format != loginFlagsFormat {
		return loginFlags{}
	}
	return flags
}

// loginAdvice says how to sign in to a server as before, and with those scopes.
func loginAdvice(server string, scopes []string) string {
	advice := "run: mcpipe login " + shellWord(withoutSecrets(server))
	add := func(flag, value string) {
		if value != "" {
			advice += " --" + flag + " " + shellWord(value)
		}
	}
	last := lastLoginFlags(server)
	add("client-id", last.ClientID)
	add("issuer", last.Issuer)
	add("redirect-url", last.RedirectURL)
	for _, scope := range scopes {
		add("scope", scope)
	}
	if last.HasSecret {
		return "set " + secretVariable + " and " + advice
	}
	return advice
}
