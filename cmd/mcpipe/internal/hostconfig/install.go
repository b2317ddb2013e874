package hostconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
	"github.com/tailscale/hujson"
)

// An Entry is a server as it is written to a file.
type Entry struct {
	Type    string   `json:"type,omitzero"`
	URL     string   `json:"url,omitzero"`
	Command string   `json:"command,omitzero"`
	Args    []string `json:"args,omitempty"`
}

// Install puts entry under name in a section of the file at path, which it
// creates if need be. All other text stays as it is. An entry of that name keeps
// its other settings, such as env. Install reports whether there was one.
func Install(path, section, name string, entry Entry) (replaced bool, err error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if target, err := os.Readlink(path); err == nil {
		return false, fmt.Errorf("%s is a link to %s, which cannot be found", path, target)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return false, err
	}
	// Installs take turns, or one would undo another. The lock is on the directory, since the file is replaced.
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	_ = lock.Lock() // Windows and some network drives cannot lock a directory
	defer func() { _ = lock.Close() }()
	text, err := ReadText(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if strings.ContainsRune(text, utf8.RuneError) {
		return false, fmt.Errorf("%s: %s", path, notUTF8)
	}
	old, _ := os.Stat(path) // it is nil if there is no file yet
	if old != nil && old.Mode().Perm()&0o200 == 0 {
		return false, fmt.Errorf("%s is read-only", path)
	}
	text, replaced, err = withEntry(path, text, section, name, entry)
	if err != nil {
		return false, err
	}
	err = atomic.WriteFile(path, strings.NewReader(text))
	if err == nil && old != nil {
		err = restoreOwner(path, old)
	}
	return replaced, err
}

var (
	onlyComments = regexp.MustCompile(`^(?:\s|//[^\n]*(?:\n|$)|/\*(?:[^*]|\*+[^*/])*\*+/)*$`)
	firstIndent  = regexp.MustCompile(`\n([ \t]+)"`)
)

func withEntry(path, text, section, name string, entry Entry) (edited string, replaced bool, err error) {
	e := editor{newline: "\n", indent: "  "}
	if strings.Contains(text, "\r\n") {
		e.newline = "\r\n"
	}
	if found := firstIndent.FindStringSubmatch(text); found != nil {
		e.indent = found[1]
	}
	if onlyComments.MatchString(text) {
		text = strings.TrimLeft(text+e.newline, " \t\r\n") + "{}" + e.newline
	}
	doc, err := parse(path, text)
	if err != nil {
		return "", false, err
	}
	parent := doc.root
	trail := []string{section, name}
	if section == "servers" && filepath.Base(path) == "settings.json" {
		trail = []string{"mcp", section, name}
	}
	for depth, key := range trail {
		child := parent.find(func(name string) bool { return name == key })
		replaced = child.exists()
		if !replaced {
			child = e.set(parent, depth, key, &hujson.Object{})
		}
		if !child.is('{') {
			child.failf("this has to be an object")
		}
		if len(doc.mistakes) > 0 {
			return "", false, errors.Join(doc.mistakes...)
		}
		parent = child
	}
	checkHeaders(parent, entry)
	if err := e.setEntry(parent, len(trail), entry); err != nil {
		return "", false, err
	}
	return strings.TrimSuffix(doc.root.value.String(), "\n"), replaced, errors.Join(doc.mistakes...) // parse has added a newline
}

// checkHeaders refuses to send the headers that a server has to a URL at another host.
func checkHeaders(server node, entry Entry) {
	headers, old := server.get("headers"), first(server, "httpUrl", "serverUrl", "url")
	if entry.URL != "" && len(headers.members()) > 0 && !strings.EqualFold(hostOf(old.text()), hostOf(entry.URL)) {
		headers.failf("these may hold credentials, and the new URL is at another host; remove them, or choose another name")
	}
}

var urlHost = regexp.MustCompile(`^\s*\w+://(?:[^/?#]*@)?(\[[^\]]*\]|[^/?#:]*)`)

// hostOf returns the host in a URL, whose other parts may be variables.
func hostOf(address string) string {
	if parts := urlHost.FindStringSubmatch(address); parts != nil {
		return parts[1]
	}
	return ""
}

// An editor changes a document in the layout that it has.
type editor struct{ newline, indent string }

// setEntry replaces the settings that say where a server is.
func (e editor) setEntry(server node, depth int, entry Entry) error {
	data, err := json.Marshal(entry, jsontext.SpaceAfterComma(true))
	if err != nil {
		return err
	}
	value, err := hujson.Parse(data)
	if err != nil {
		return err
	}
	wanted := node{document: server.document, value: &value}
	for _, member := range wanted.members() {
		e.set(server, depth, member.name, member.value.Value)
	}
	for _, setting := range []string{"type", "url", "serverUrl", "httpUrl", "command", "args"} {
		if !wanted.get(setting).exists() {
			remove(server.value.Value.(*hujson.Object), setting)
		}
	}
	return nil
}

// remove takes a member out of an object, and leaves the comments that stood before it.
func remove(object *hujson.Object, key string) {
	i := slices.IndexFunc(object.Members, func(m hujson.ObjectMember) bool { return m.Name.Value.(hujson.Literal).String() == key })
	if i < 0 {
		return
	}
	gone := object.Members[i]
	object.Members = slices.Delete(object.Members, i, i+1)
	before := slices.Concat(gone.Name.BeforeExtra, gone.Name.AfterExtra, gone.Value.BeforeExtra, gone.Value.AfterExtra)
	next := &object.AfterExtra
	if i < len(object.Members) {
		next = &object.Members[i].Name.BeforeExtra
	} else if i > 0 { // anything after the last value would be written with a trailing comma
		last := &object.Members[i-1].Value
		before, last.AfterExtra = slices.Concat(last.AfterExtra, before), nil
	}
	if len(bytes.TrimSpace(*next)) == 0 && bytes.Contains(*next, []byte("\n")) {
		before = bytes.TrimRight(before, " \t\r\n") // the member's line goes with it
	}
	*next = slices.Concat(before, *next)
}

// set gives a member of parent, an object at that depth, a value. A new member
// goes last, on a line of its own.
func (e editor) set(parent node, depth int, key string, value hujson.ValueTrimmed) node {
	isKey := func(name string) bool { return name == key }
	if member := parent.find(isKey); member.value != nil {
		member.value.Value = value
		return member
	}
	object := parent.value.Value.(*hujson.Object)
	member := hujson.ObjectMember{Name: hujson.Value{Value: hujson.String(key)}, Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: value}}
	if n := len(object.Members); n > 0 && object.Members[n-1].Value.AfterExtra != nil {
		member.Value.AfterExtra = hujson.Extra{} // the file has trailing commas
	}
	// The comments before the closing brace are about the members that were there.
	comments := strings.TrimRight(string(object.AfterExtra), " \t\r\n")
	_, closing, _ := strings.Cut(string(object.AfterExtra[len(comments):]), "\n")
	closing = cmp.Or(strings.TrimLeft(closing, "\r\n"), strings.Repeat(e.indent, depth))
	member.Name.BeforeExtra = hujson.Extra(comments + e.newline + closing + e.indent)
	object.Members = append(object.Members, member)
	object.AfterExtra = hujson.Extra(e.newline + closing)
	return parent.find(isKey)
}
