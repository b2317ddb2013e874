package proxy

import (
	"strings"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/protocol"
)

const maxUpstreamName = 32

// shownName returns what the proxy calls a tool or a prompt of the upstream.
func (u *upstream) shownName(own string) string {
	full := u.fullPrefix()
	if full == "" {
		return own
	}
	limit := handlers.MaxName - len(full)
	name := u.prefix + handlers.PortableName(own, limit)
	// The tool b_c of the upstream a must not take the name of the tool c of a_b.
	for _, other := range u.proxy.all() {
		if u.prefix != "" && len(other.prefix) > len(u.prefix) && strings.HasPrefix(name, other.prefix) {
			return u.prefix + handlers.PortableName(own+" ", limit) // the space makes it end in a digest
		}
	}
	return name
}

// label names the upstream in messages and in pins.
func (u *upstream) label() string {
	if u.KeepNames && u.Name != "" {
		return u.fullPrefix() + handlers.PortableName(u.Name, maxUpstreamName)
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
