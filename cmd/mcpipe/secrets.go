package main

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mcpipe/mcpipe/cmd/mcpipe/internal/hostconfig"
)

// minSecret is the length below which a value is more likely a setting, such as "true" or a port.
const minSecret = 6

// secrets are the values that a gateway keeps out of its log, where an upstream's
// error or a child's own log could bring them. The zero value has none.
type secrets struct {
	mu       sync.Mutex
	values   map[string]bool
	replacer *strings.Replacer
}

func (s *secrets) add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string]bool{}
	}
	for _, value := range values {
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= minSecret && !isLoopback(line) {
				quoted := strconv.Quote(line)
				s.values[line], s.values[quoted[1:len(quoted)-1]], s.values[url.QueryEscape(line)] = true, true, true
			}
		}
	}
	var pairs []string
	for _, value := range slices.SortedFunc(maps.Keys(s.values), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, value, "[hidden]")
	}
	s.replacer = strings.NewReplacer(pairs...)
}

func (s *secrets) mask(text string) string {
	s.mu.Lock()
	replacer := s.replacer
	s.mu.Unlock()
	if replacer == nil {
		return text
	}
	return replacer.Replace(text)
}

var secretName = regexp.MustCompile(`(?i)key|token|secret|pass|auth|credential`)

// secretsOf returns the parts of a server's settings that can hold a secret.
func secretsOf(server hostconfig.Server) []string {
	values := slices.AppendSeq(slices.Collect(maps.Values(server.Env)), maps.Values(server.Credentials))
	for _, value := range slices.Concat(slices.Collect(maps.Values(server.Header))...) {
		values = append(values, value, lastWord(value))
	}
	for i, arg := range server.Command {
		if name, value, found := strings.Cut(strings.Replace(arg, ":", "=", 1), "="); found && secretName.MatchString(name) {
			values = append(values, lastWord(arg[len(arg)-len(value):]))
		}
		if i > 0 && strings.HasPrefix(server.Command[i-1], "-") && secretName.MatchString(server.Command[i-1]) {
			values = append(values, arg)
		}
	}
	for _, text := range slices.Concat(values, server.Command, []string{server.URL, server.OpenAPI, server.BaseURL}) {
		address, err := url.Parse(text)
		if err != nil || address.Host == "" {
			continue
		}
		password, hasPassword := address.User.Password()
		if !hasPassword {
			password = address.User.Username()
		}
		values = append(values, password, address.RawQuery)
		values = append(values, slices.Concat(slices.Collect(maps.Values(address.Query()))...)...)
		// Some services put the key in the path, where it is longer than any word.
		values = append(values, slices.DeleteFunc(strings.Split(address.Path, "/"), func(segment string) bool { return len(segment) < 16 })...)
	}
	return values
}

// lastWord returns the token of "Bearer TOKEN".
func lastWord(text string) string { return text[strings.LastIndexByte(text, ' ')+1:] }

// maxLine bounds the start of a line that a lineWriter holds back.
const maxLine = 64 << 10

// A lineWriter writes whole lines, after a prefix and with secrets masked.
type lineWriter struct {
	w       io.Writer
	prefix  string
	secrets *secrets

	mu      sync.Mutex
	partial []byte
}

func (l *lineWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range bytes.Lines(p) {
		l.partial = append(l.partial, line...)
		if bytes.HasSuffix(line, []byte("\n")) || len(l.partial) > maxLine {
			l.flush()
		}
	}
	return len(p), nil
}

// ReadFrom writes all of r, and also a last line that has no end. Package exec copies a child's output with it.
func (l *lineWriter) ReadFrom(r io.Reader) (int64, error) {
	n, err := io.Copy(struct{ io.Writer }{l}, r) // the struct hides this method from io.Copy
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.partial) > 0 {
		l.flush()
	}
	return n, err
}

func (l *lineWriter) flush() {
	say(l.w, "%s%s\n", l.prefix, l.secrets.mask(strings.TrimRight(string(l.partial), "\r\n")))
	l.partial = l.partial[:0]
}
