package proxy

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/mcpipe/mcpipe/protocol"
)

const (
	maxName         = 64 // what the strictest hosts and model APIs accept
	maxUpstreamName = 32
	suffixLength    = 9
)

var refusedInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// acceptedName returns name if it is one that every host accepts within limit
// bytes. Otherwise it returns one that is, and that depends on nothing but name.
func acceptedName(name string, limit int) string {
	if len(name) <= limit && !refusedInName.MatchString(name) {
		return name
	}
	return withDigest(name, limit)
}

func withDigest(name string, limit int) string {
	readable := refusedInName.ReplaceAllString(name, "_")
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s_%x", readable[:min(len(readable), max(limit-suffixLength, 0))], sum[:suffixLength/2])
}

// shownName returns what the proxy calls a tool or a prompt of the upstream.
func (u *upstream) shownName(own string) string {
	full := u.fullPrefix()
	if full == "" {
		return own
	}
	limit := maxName - len(full)
	name := u.prefix + acceptedName(own, limit)
	// The tool b_c of the upstream a must not take the name of the tool c of a_b.
	for _, other := range u.proxy.all() {
		if u.prefix != "" && len(other.prefix) > len(u.prefix) && strings.HasPrefix(name, other.prefix) {
			return u.prefix + withDigest(own, limit)
		}
	}
	return name
}

// label names the upstream in messages and in pins.
func (u *upstream) label() string {
	if u.KeepNames && u.Name != "" {
		return u.fullPrefix() + acceptedName(u.Name, maxUpstreamName)
	}
	return strings.TrimSuffix(u.fullPrefix(), "_")
}

// aliasMark starts what an alias adds to a URI.
const aliasMark = "via-"

// alias returns the URI under which clients get one of the upstream's that would lead
// to another source. It stays valid, since only its scheme is longer, or for an app,
// whose scheme hosts insist on, its host.
func (u *upstream) alias(own string) string {
	scheme, rest := cutAppScheme(own)
	return scheme + u.aliasPrefix() + rest
}

// unalias returns the upstream's own URI, and reports whether uri is an alias of it.
func (u *upstream) unalias(uri string) (string, bool) {
	scheme, rest := cutAppScheme(uri)
	if !strings.HasPrefix(rest, aliasMark) {
		return "", false
	}
	rest, ok := strings.CutPrefix(rest, u.aliasPrefix())
	return scheme + rest, ok
}

func cutAppScheme(uri string) (scheme, rest string) {
	rest = strings.TrimPrefix(uri, protocol.AppScheme)
	return uri[:len(uri)-len(rest)], rest
}

func (u *upstream) aliasPrefix() string {
	return aliasMark + strings.NewReplacer("_", ".", "/", ".").Replace(strings.ToLower(u.label())) + "+"
}
