// Package oauth holds what the JWT and the introspection verifiers share.
package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Timeout bounds one request to an authorization server.
const Timeout = 10 * time.Second

// MaxTokenBytes bounds a token.
const MaxTokenBytes = 16 << 10

// Claims are the claims of a token.
type Claims map[string]any

// Get returns a claim. A name that is not one is tried as a path, such as "realm_access.roles".
func (c Claims) Get(name string) any {
	if value, ok := c[name]; ok {
		return value
	}
	first, rest, nested := strings.Cut(name, ".")
	if inner, ok := c[first].(map[string]any); ok && nested {
		return Claims(inner).Get(rest)
	}
	return nil
}

// Text returns a claim that is a string or a whole number, or "".
func (c Claims) Text(name string) string {
	switch value := c.Get(name).(type) {
	case string:
		return value
	case float64:
		if n := int64(value); float64(n) == value && -1<<53 < n && n < 1<<53 { // past that, two ids could read as one
			return fmt.Sprint(n)
		}
	}
	return ""
}

// List returns a claim that is a list of strings, or one string.
func (c Claims) List(name string) []string {
	if text := c.Text(name); text != "" {
		return []string{text}
	}
	var list []string
	values, _ := c.Get(name).([]any)
	for _, value := range values {
		if text, ok := value.(string); ok {
			list = append(list, text)
		}
	}
	return list
}

// Caller returns the caller that verified claims describe. Its subject is only
// ever the named claim: falling back on client_id would make all users of a
// client one caller.
func (c Claims) Caller(issuer, subjectClaim, tenantClaim, rolesClaim string) (*pipeline.Caller, error) {
	if _, bound := c["cnf"]; bound {
		return nil, errors.New("the token is bound to a key, so it is no bearer token")
	}
	caller := &pipeline.Caller{
		Subject: c.Text(cmp.Or(subjectClaim, "sub")),
		Issuer:  issuer,
		Tenant:  c.Text(cmp.Or(tenantClaim, "tenant")),
		Scopes:  strings.Fields(strings.Join(append(c.List("scope"), c.List("scp")...), " ")),
		Roles:   c.List(cmp.Or(rolesClaim, "roles")),
		Claims:  c,
	}
	if seconds, ok := c["exp"].(float64); ok {
		const farFuture = 1 << 40
		caller.Expiry = time.Unix(int64(min(max(seconds, 1), farFuture)), 0)
	}
	return caller, nil
}

// CheckURL refuses an endpoint whose answers anyone on the network could forge.
func CheckURL(endpoint string) error {
	if u, err := url.Parse(endpoint); err == nil {
		addr, _ := netip.ParseAddr(u.Hostname())
		if u.Scheme == "https" && u.Host != "" || u.Scheme == "http" && (addr.IsLoopback() || u.Hostname() == "localhost") {
			return nil
		}
	}
	return fmt.Errorf("%q must be an https URL, or an http one on loopback", endpoint)
}

// Fetch returns the body of a 200 response. It follows no redirect, which could
// carry a token elsewhere. Any error is a [protocol.ErrUnavailable].
func Fetch(client *http.Client, r *http.Request) ([]byte, error) {
	const maxBody = 1 << 20
	direct := *cmp.Or(client, http.DefaultClient)
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	direct.Timeout = cmp.Or(direct.Timeout, Timeout)
	r.Header.Set("Accept", "application/json")
	response, err := direct.Do(r)
	if err != nil {
		return nil, Unavailable(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, Unavailable(fmt.Errorf("%s answered %s", r.URL.Redacted(), response.Status))
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxBody))
	if err != nil {
		return nil, Unavailable(err)
	}
	return body, nil
}

// Unavailable returns the error for a token that could not be checked.
func Unavailable(cause error) error {
	return protocol.ErrUnavailable.Withf("the token cannot be checked now; try again").WithCause(cause)
}
