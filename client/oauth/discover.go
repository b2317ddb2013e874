package oauth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
)

// resourceMetadata describes an MCP server (RFC 9728).
type resourceMetadata struct {
	Resource string   `json:"resource"`
	Issuers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported"`
}

// serverMetadata describes an authorization server (RFC 8414).
type serverMetadata struct {
	Issuer                string `json:"issuer"`
	AuthorizationEndpoint string `json:"authorization_endpoint"`
	TokenEndpoint         string `json:"token_endpoint"`
	RegistrationEndpoint  string `json:"registration_endpoint"`
	RevocationEndpoint    string `json:"revocation_endpoint"`

	Scopes           []string `json:"scopes_supported"`
	AuthMethods      []string `json:"token_endpoint_auth_methods_supported"`
	ChallengeMethods []string `json:"code_challenge_methods_supported"`
	SendsIssuer      bool     `json:"authorization_response_iss_parameter_supported"`
	TakesDocuments   bool     `json:"client_id_metadata_document_supported"`
}

var errNoDocument = errors.New("there is no such document")

// discover finds out which resource the server is, and who issues its tokens.
func (t *Transport) discover(ctx context.Context, refusal challenge) (*resourceMetadata, *serverMetadata, error) {
	const wellKnown = "/.well-known/oauth-protected-resource"
	origin, path := splitOrigin(t.server)
	places := []string{origin + wellKnown + path, origin + wellKnown}
	if refusal.metadataURL != "" {
		places = []string{refusal.metadataURL}
	}
	resource, err := fetchFirst[resourceMetadata](ctx, t, "resource", places)
	switch {
	case errors.Is(err, errNoDocument) && refusal.absent:
		return nil, nil, errors.New("the server asks for no token, and names no authorization server")
	case errors.Is(err, errNoDocument) && refusal.metadataURL == "":
		server, err := t.discoverAtOrigin(ctx, origin)
		return &resourceMetadata{Resource: origin + path}, server, err
	case err != nil:
		return nil, nil, fmt.Errorf("reading the server's metadata: %w", err)
	case !t.isPartOf(resource.Resource):
		return nil, nil, fmt.Errorf("the server at %s wants a token for another resource, %.200q", t.server, resource.Resource)
	case len(resource.Issuers) == 0:
		return nil, nil, errors.New("the server's metadata names no authorization server")
	}
	issuer, err := t.options.chooseIssuer(resource.Issuers)
	if err != nil {
		return nil, nil, err
	}
	server, err := t.discoverServer(ctx, issuer)
	return resource, server, err
}

// isPartOf reports whether the server is the given resource, or lies below it.
func (t *Transport) isPartOf(resource string) bool {
	u, err := url.Parse(resource)
	if err != nil || !sameOrigin(canonical(u), t.server) {
		return false
	}
	return strings.HasPrefix(t.server.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}

// splitOrigin returns the origin of u, and its path without a slash at the end.
func splitOrigin(u *url.URL) (origin, path string) {
	return u.Scheme + "://" + u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
}

// discoverAtOrigin follows revision 2025-03-26, in which an MCP server is its own
// authorization server, and has default endpoints if it has no metadata.
func (t *Transport) discoverAtOrigin(ctx context.Context, origin string) (*serverMetadata, error) {
	if t.options.lacksIssuer() {
		return nil, &IssuerError{Offered: origin}
	}
	if t.options.Issuer != "" && !sameIssuer(t.options.Issuer, origin) {
		return t.discoverServer(ctx, t.options.Issuer)
	}
	server, err := t.discoverServer(ctx, origin)
	if errors.Is(err, errNoDocument) {
		return &serverMetadata{Issuer: origin, AuthorizationEndpoint: origin + "/authorize", TokenEndpoint: origin + "/token",
			RegistrationEndpoint: origin + "/register", ChallengeMethods: []string{"S256"}}, nil
	}
	return server, err
}

// discoverServer reads an issuer's metadata from the issuer itself. Its endpoints
// may therefore be on other hosts: the MCP server has no say in them.
func (t *Transport) discoverServer(ctx context.Context, issuer string) (*serverMetadata, error) {
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	u, err := t.checkURL(issuer)
	if err != nil {
		return nil, err
	}
	origin, path := splitOrigin(u)
	server, err := fetchFirst[serverMetadata](ctx, t, "issuer", []string{origin + oauth + path, origin + openID + path, origin + path + openID})
	if err != nil {
		return nil, fmt.Errorf("reading the metadata of %.200q: %w", issuer, err)
	}
	// An origin is the same with and without its slash, which URL libraries add.
	if server.Issuer != issuer && (path != "" || strings.TrimSuffix(server.Issuer, "/") != origin) {
		return nil, fmt.Errorf("the metadata of %.200q is that of another issuer, %.200q", issuer, server.Issuer)
	}
	if server.TokenEndpoint == "" {
		return nil, fmt.Errorf("the metadata of %.200q has no token_endpoint", issuer)
	}
	for _, endpoint := range []string{server.AuthorizationEndpoint, server.TokenEndpoint, server.RegistrationEndpoint, server.RevocationEndpoint} {
		if _, err := t.checkURL(endpoint); endpoint != "" && err != nil {
			return nil, err
		}
	}
	return server, nil
}

// httpClient follows the redirects of a GET only, since other requests carry secrets.
func (t *Transport) httpClient() *http.Client {
	return &http.Client{Transport: t.options.Base, Timeout: requestTimeout, CheckRedirect: func(r *http.Request, via []*http.Request) error {
		if _, err := t.checkURL(r.URL.String()); err != nil || via[0].Method != http.MethodGet || len(via) > 5 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
}

// fetchFirst returns the first document that one of places has. Some sites answer
// every path with a page or with JSON, so only an object with the required field counts.
func fetchFirst[T any](ctx context.Context, t *Transport, required string, places []string) (*T, error) {
	for _, place := range slices.Compact(places) {
		if _, err := t.checkURL(place); err != nil {
			return nil, err
		}
		status, body, err := t.exchange(ctx, http.MethodGet, place, http.Header{}, nil)
		if err != nil {
			return nil, err
		}
		var fields map[string]jsontext.Value
		if status == http.StatusOK && decode.Unmarshal(body, &fields) == nil && fields[required] != nil {
			document := new(T)
			return document, decode.Unmarshal(body, document)
		}
	}
	return nil, errNoDocument
}

// exchange makes one request, and returns the response unless that says to try again later.
func (t *Transport) exchange(ctx context.Context, method, address string, header http.Header, body []byte) (int, []byte, error) {
	r, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	r.Header = header
	r.Header.Set("Accept", "application/json")
	resp, err := t.httpClient().Do(r)
	if err != nil {
		return 0, nil, unavailableError{err}
	}
	defer resp.Body.Close()
	if isUnavailable(resp.StatusCode) {
		return 0, nil, unavailableError{fmt.Errorf("%.200q answered with status %d", address, resp.StatusCode)}
	}
	data, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxDocument))
	if err != nil {
		return 0, nil, unavailableError{fmt.Errorf("reading %.200q: %w", address, err)}
	}
	return resp.StatusCode, data, nil
}
