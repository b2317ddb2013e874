package oauth

import (
	"fmt"
	"slices"
	"strings"
)

// An IssuerError says that a client has a ClientSecret, a Key or a Grant, but no
// [Options.Issuer]. None of them has been used.
type IssuerError struct {
	// Offered is the authorization server that the MCP server has named. A dishonest
	// one names its own, so a person must confirm it before it is used as the Issuer.
	Offered string
}

// Error names the offered issuer, and says what to set.
func (e *IssuerError) Error() string {
	return fmt.Sprintf("the server names the authorization server %.200q, but a ClientSecret, Key or Grant is used only with one that you name: "+
		"set Options.Issuer to the one at which the client is registered", e.Offered)
}

// sameIssuer ignores a slash at the end, since both spellings have the same metadata.
func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// lacksIssuer reports whether there are credentials, but nobody has said whom they are for.
func (o *Options) lacksIssuer() bool {
	return o.Issuer == "" && (o.ClientSecret != "" || o.Key != nil || o.Grant != nil)
}

// chooseIssuer returns which of the offered authorization servers to use. One at the
// MCP server's own origin gets no more trust than another, since the same party runs it.
func (o *Options) chooseIssuer(offered []string) (string, error) {
	if o.lacksIssuer() {
		return "", &IssuerError{Offered: offered[0]}
	}
	if o.Issuer == "" {
		return offered[0], nil
	}
	i := slices.IndexFunc(offered, func(issuer string) bool { return sameIssuer(issuer, o.Issuer) })
	if i < 0 {
		return "", fmt.Errorf("the server names the authorization server %.200q, not %q", offered[0], o.Issuer)
	}
	return offered[i], nil
}
