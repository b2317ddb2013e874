package login

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpipe/mcpipe/internal/oauth"
)

const redirectRule = "A redirect URI has at most 512 characters, and no user or fragment. It is https, http on loopback, or of an application's own scheme."

var (
	// plainURI and hostName leave out the characters that browsers and net/url read differently.
	plainURI = regexp.MustCompile(`^[A-Za-z0-9._~:/?\[\]@!$&'()*+,;=%-]{1,512}$`)
	hostName = regexp.MustCompile(`^([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?$`)

	// browserSchemes are those that a browser acts on itself, or that lead on to another URL.
	browserSchemes = []string{"about", "blob", "chrome", "chrome-extension", "data", "file", "filesystem", "ftp", "intent", "jar",
		"javascript", "mailto", "microsoft-edge", "moz-extension", "vbscript", "view-source", "ws", "wss"}
	// webScheme matches the schemes that open a website, which the consent page would call a program on the device.
	webScheme = regexp.MustCompile(`^(web\+.*|.+-https?|googlechromes?)$`)
)

// parseRedirect returns nil unless text keeps the redirectRule.
func parseRedirect(text string) *url.URL {
	u, err := url.Parse(text)
	_, errEscape := url.PathUnescape(text) // Parse lets a stray % pass in a query
	if err != nil || errEscape != nil || !plainURI.MatchString(text) || u.User != nil || !isAllowedDestination(u) {
		return nil
	}
	return u
}

func isAllowedDestination(u *url.URL) bool {
	switch u.Scheme {
	case "":
		return false
	case "https":
		return hostName.MatchString(u.Host)
	case "http":
		return hostName.MatchString(u.Host) && oauth.IsLoopback(u)
	}
	return !slices.Contains(browserSchemes, u.Scheme) && !webScheme.MatchString(u.Scheme)
}

// redirectURI returns the URI that a request names, if it is the client's. It must
// match exactly, except for the port on loopback, which a program picks as it starts.
func (c *client) redirectURI(named string) (string, error) {
	if named == "" && len(c.RedirectURIs) == 1 {
		named = c.RedirectURIs[0]
	}
	if parseRedirect(named) == nil {
		return "", invalidRequest("The redirect URI is missing or not allowed. %s", redirectRule)
	}
	if !slices.ContainsFunc(c.RedirectURIs, func(listed string) bool { return withoutLoopbackPort(listed) == withoutLoopbackPort(named) }) {
		return "", invalidRequest("The application asked to send you to an address that it has not registered.")
	}
	return named, nil
}

func isLoopbackRedirect(u *url.URL) bool {
	return u != nil && u.Scheme == "http" && oauth.IsLoopback(u)
}

func withoutLoopbackPort(text string) string {
	if u := parseRedirect(text); isLoopbackRedirect(u) {
		return strings.Replace(text, u.Host, strings.TrimSuffix(u.Host, ":"+u.Port()), 1)
	}
	return text
}

// responseURL returns the URL that takes an authorization response to the client.
func (s *Server) responseURL(a *authorization, params map[string]string) string {
	query := url.Values{"iss": {s.issuer}}
	for name, value := range params {
		query.Set(name, value)
	}
	if a.State != "" {
		query.Set("state", a.State)
	}
	if strings.Contains(a.RedirectURI, "?") {
		return a.RedirectURI + "&" + query.Encode()
	}
	return a.RedirectURI + "?" + query.Encode()
}

// redirect uses 303, after which a browser does not send the form again.
func redirect(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}
