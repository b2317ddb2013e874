package proxy

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// This file keeps another spelling of a hidden URI from passing as one that no list
// covers. Filters would judge it as unknown, and the server might serve the hidden one.

var (
	plainScheme = regexp.MustCompile(`^[a-z][a-z0-9+.-]*:`)
	// disguise matches a segment of dots, a control character, a backslash, space at the end, and
	// the escape of a letter, a digit or one of - . _ ~. A server may read each as another URI.
	disguise = regexp.MustCompile(`(?i)(/|:|%2f|%5c)\.\.?(/|%2f|%5c|[?#]|$)|[\x00-\x1f\\]|\s$|%(2[de]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5f|7e)`)
)

// isPlain reports whether a URI that no list covers is spelt as a filter would expect it.
func isPlain(uri string) bool { return plainScheme.MatchString(uri) && !disguise.MatchString(uri) }

// bareURI leaves out the query, the fragment and final slashes, which many servers ignore.
func bareURI(uri string) string {
	if end := strings.IndexAny(uri, "?#"); end >= 0 {
		uri = uri[:end]
	}
	return strings.TrimRight(uri, "/")
}

// uriKey is the same for the spellings of a URI that a server may take for one.
func uriKey(uri string) string {
	uri = bareURI(uri)
	if plain, err := url.PathUnescape(uri); err == nil {
		uri = plain
	}
	return strings.ToLower(uri)
}

// resemblesListed reports whether a server may take uri for one that those lists cover. They may be nil.
func resemblesListed(resources, templates *list, uri string) bool {
	key, bare := uriKey(uri), bareURI(uri)
	if resources != nil && resources.uriKeys[key] {
		return true
	}
	return templates != nil && slices.ContainsFunc([]string{bare, bare + "/", key, key + "/"}, func(other string) bool {
		entry, _ := templates.templates.Find(other) // a URI that is refused has no entry
		return entry != nil
	})
}
