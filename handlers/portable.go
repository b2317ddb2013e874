package handlers

import (
	"crypto/sha256"
	"fmt"
	"regexp"

	"github.com/mcpipe/mcpipe/internal/schema"
)

// MaxName is the length of the longest name of a tool that the strictest hosts and model APIs accept.
const MaxName = 64

var refusedInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// PortableName returns name if it has at most limit letters, digits, _ and -, which
// every host accepts. Otherwise it returns the start of name and a digest of it,
// so the result is the same on every start. That takes at least 9 characters.
func PortableName(name string, limit int) string {
	readable := refusedInName.ReplaceAllString(name, "_")
	if readable == name && len(name) <= limit {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("_%x", sum[:4])
	return readable[:min(len(readable), max(limit-len(suffix), 0))] + suffix
}

// PortablePattern returns a regular expression of unknown origin in the syntax that
// JSON Schema asks for. It reports false if it cannot tell how to read it.
func PortablePattern(pattern string) (string, bool) { return schema.PortablePattern(pattern) }
