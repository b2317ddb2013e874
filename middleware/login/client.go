package login

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/oidc"
)

const (
	authNone        = "none"
	authSecretBasic = "client_secret_basic"
	authSecretPost  = "client_secret_post"
	authAssertion   = "private_key_jwt"

	grantCode    = "authorization_code"
	grantRefresh = "refresh_token"
)

var (
	authMethods = []string{authNone, authSecretBasic, authSecretPost, authAssertion}
	grantTypes  = []string{grantCode, grantRefresh}
)

// clientMetadata is what this server uses of a registration or a metadata document (RFC 7591).
type clientMetadata struct {
	Name         string         `json:"client_name,omitzero"`
	RedirectURIs []string       `json:"redirect_uris"`
	AuthMethod   string         `json:"token_endpoint_auth_method"`
	KeysURL      string         `json:"jwks_uri,omitzero"`
	Keys         jsontext.Value `json:"jwks,omitzero"`
}

// A client is a program that asks for tokens.
type client struct {
	clientMetadata
	id         string
	publisher  string // the host of its metadata document, if it has one
	secretHash string
}

func invalidMetadata(format string, args ...any) *oauthError {
	return refuse("invalid_client_metadata", format, args...)
}

// normalize checks how the client authenticates, drops keys that it will not use, and makes its name fit to show.
func (m *clientMetadata) normalize(defaultMethod string) error {
	m.Name = displayName(m.Name)
	m.AuthMethod = cmp.Or(m.AuthMethod, defaultMethod)
	switch {
	case !slices.Contains(authMethods, m.AuthMethod):
		return invalidMetadata("token_endpoint_auth_method must be one of %s.", strings.Join(authMethods, ", "))
	case m.AuthMethod != authAssertion:
		m.KeysURL, m.Keys = "", nil
	case m.KeysURL == "" && m.Keys.Kind() != '{':
		return invalidMetadata("%s needs jwks_uri or jwks.", authAssertion)
	case m.KeysURL == "" && !oidc.IsKeySet(m.Keys):
		return invalidMetadata("jwks must be a JSON Web Key Set.")
	case m.KeysURL != "" && !isDocumentURL(m.KeysURL):
		return invalidMetadata("jwks_uri must be an https URL with a path.")
	}
	return nil
}

func (m *clientMetadata) usesSecret() bool {
	return m.AuthMethod == authSecretBasic || m.AuthMethod == authSecretPost
}

// displayName shortens a name, and removes what could hide or reorder the text around it.
func displayName(name string) string {
	const longest = 80
	visible := strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || unicode.IsSpace(r) {
			return r
		}
		return -1
	}, name)
	runes := []rune(strings.Join(strings.Fields(visible), " "))
	return string(runes[:min(len(runes), longest)])
}
