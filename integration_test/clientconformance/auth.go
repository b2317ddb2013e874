package main

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"os"

	"github.com/go-json-experiment/json"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/client/oauth"
)

// runAuth lists and calls the tools of a server that wants a token.
func runAuth(ctx context.Context, url, scenario string) error {
	options, err := authOptions(scenario)
	if err != nil {
		return err
	}
	err = useTools(ctx, url, options)
	// Most scenarios give credentials without their issuer, which is on a new port in each run.
	// This stands in for a person who confirms the issuer. A real client must not do so by itself.
	if unnamed, ok := errors.AsType[*oauth.IssuerError](err); ok {
		options.Issuer = unnamed.Offered
		return useTools(ctx, url, options)
	}
	return err
}

func useTools(ctx context.Context, url string, options oauth.Options) error {
	login, err := oauth.New(url, options)
	if err != nil {
		return err
	}
	c, err := client.Dial(ctx, url, client.Options{HTTPClient: &http.Client{Transport: login}})
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := client.All(c.Tools(ctx)); err != nil {
		return err
	}
	_, err = c.CallTool(ctx, "test-tool", nil)
	return err
}

// authOptions returns what a user would have configured for a scenario.
func authOptions(scenario string) (oauth.Options, error) {
	var given struct {
		Issuer           string `json:"issuer"`
		ClientID         string `json:"client_id"`
		ClientSecret     string `json:"client_secret"`
		PrivateKey       string `json:"private_key_pem"`
		Workload         string `json:"valid_jwt"`
		ProviderClientID string `json:"idp_client_id"`
		ProviderToken    string `json:"idp_id_token"`
		ProviderTokenURL string `json:"idp_token_endpoint"`
	}
	if err := json.Unmarshal([]byte(cmp.Or(os.Getenv("MCP_CONFORMANCE_CONTEXT"), "{}")), &given); err != nil {
		return oauth.Options{}, err
	}
	options := oauth.Options{Issuer: given.Issuer, ClientID: given.ClientID, ClientSecret: given.ClientSecret}
	if block, _ := pem.Decode([]byte(given.PrivateKey)); block != nil {
		key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
		if err != nil {
			return options, err
		}
		options.Key, _ = key.(crypto.Signer)
	}
	switch scenario {
	case "auth/client-credentials-basic", "auth/client-credentials-jwt":
		options.Grant = oauth.ClientCredentials{}
	case "auth/wif-jwt-bearer":
		options.Grant = oauth.JWTBearer(func(context.Context, string) (string, error) { return given.Workload, nil })
	case "auth/enterprise-managed-authorization":
		options.Grant = oauth.Enterprise{TokenURL: given.ProviderTokenURL, ClientID: given.ProviderClientID,
			IDToken: func(context.Context) (string, error) { return given.ProviderToken, nil }}
	case "auth/basic-cimd":
		options.Open, options.MetadataURL = follow, "https://conformance-test.local/client-metadata.json" // which nobody fetches
	default:
		options.Open = follow
	}
	return options, nil
}

// follow stands in for the browser. The suite's authorization server redirects at once.
func follow(ctx context.Context, link string) error {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(r)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}
