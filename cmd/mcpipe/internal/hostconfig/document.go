package hostconfig

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

const (
	maxDepth    = 200
	maxServers  = 1000
	maxMessages = 20
)

// A document is a file of JSON with comments, and the mistakes found in it so far.
type document struct {
	path, source string
	root         node
	mistakes     []error
}

var (
	brackets    = regexp.MustCompile(commentPattern + `|` + stringPattern + `|[\[\]{}]`)
	syntaxError = regexp.MustCompile(`^hujson: line (\d+), column (\d+): (?s:(.*))`)
)

func parse(path, text string) (*document, error) {
	if strings.TrimSpace(text) == "" {
		return nil, fmt.Errorf("%s is empty", path)
	}
	if strings.Contains(text, "\x00") {
		return nil, fmt.Errorf("%s is not text, or is UTF-16 without a byte order mark; save it as UTF-8", path)
	}
	if isTooDeep(text) {
		return nil, fmt.Errorf("%s is nested more than %d levels deep", path, maxDepth)
	}
	value, err := hujson.Parse([]byte(text + "\n")) // a comment on the last line needs its end
	if err != nil {
		return nil, explain(path, text, err)
	}
	d := &document{path: path, source: text}
	d.root = node{document: d, value: &value}
	if value.Value.Kind() != '{' {
		return nil, fmt.Errorf("%s: the file is not a JSON object", d.root.place())
	}
	return d, nil
}

// isTooDeep protects the stack of the parser, which has no limit of its own.
func isTooDeep(text string) bool {
	depth, deepest := 0, 0
	brackets.ReplaceAllStringFunc(text, func(token string) string {
		switch token {
		case "[", "{":
			depth++
		case "]", "}":
			depth--
		}
		deepest = max(deepest, depth)
		return ""
	})
	return deepest > maxDepth
}

// explain words a syntax error without the text that the parser quotes.
func explain(path, text string, err error) error {
	parts := syntaxError.FindStringSubmatch(err.Error())
	if parts == nil {
		return fmt.Errorf("%s is not JSON", path)
	}
	line, _ := strconv.Atoi(parts[1])
	column, _ := strconv.Atoi(parts[2])
	cause := parts[3]
	lines := strings.Split(text+"\n", "\n")
	rest := lines[line-1][min(column-1, len(lines[line-1])):]
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case strings.ContainsRune("“”„‘’'", first):
		cause = `JSON takes only straight double quotes (")`
	case first == ':' && strings.HasSuffix(cause, "after top-level value"):
		cause = "the file needs braces, { and }, around all of it"
	case first == '#':
		cause = "a comment starts with //"
	case strings.HasPrefix(cause, `invalid literal: "`):
		cause = `this string is not closed, or has a tab or a single backslash; write a backslash as \\`
	case strings.HasPrefix(cause, "invalid literal"):
		cause = "this is not a JSON value; text needs double quotes"
	case strings.HasSuffix(cause, "unexpected EOF"):
		cause = "the file ends before a bracket, a string or a comment is closed"
	case strings.Contains(cause, "expecting ','"):
		cause = "a comma or a closing bracket is missing before this"
	}
	return fmt.Errorf("%s:%d:%d: %s", path, line, column, cause)
}

// A node is a value in a document. Its methods record a mistake where the value
// has the wrong type, and treat null like a value that is absent.
type node struct {
	*document
	value *hujson.Value // nil if it is absent
	name  string        // in its object
	trail string        // such as mcpServers.github.args[1]
}

func (n node) exists() bool { return n.value != nil && n.value.Value.Kind() != 'n' }

func (n node) is(kind hujson.Kind) bool { return n.value != nil && n.value.Value.Kind() == kind }

// isComment reports whether the node is a member that stands in for a comment, as in "//": "text".
func (n node) isComment() bool {
	return strings.HasPrefix(n.name, "//") || n.is('"') && strings.IndexAny(n.name, "_$#") == 0
}

func (n node) line() int { return 1 + strings.Count(n.source[:n.value.StartOffset], "\n") }

func (n node) place() string {
	before := n.source[:n.value.StartOffset]
	column := 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
	return strings.TrimSuffix(fmt.Sprintf("%s:%d:%d: %s", n.path, n.line(), column, n.trail), ": ")
}

func (n node) failf(format string, args ...any) {
	if len(n.mistakes) == maxMessages {
		return
	}
	mistake := fmt.Errorf("%s: %s", n.place(), fmt.Sprintf(format, args...))
	if !slices.ContainsFunc(n.mistakes, func(other error) bool { return other.Error() == mistake.Error() }) {
		n.mistakes = append(n.mistakes, mistake)
	}
}

// matching returns the members whose names match, if the node is an object.
func (n node) matching(match func(name string) bool) []node {
	if !n.is('{') {
		return nil
	}
	var members []node
	object := n.value.Value.(*hujson.Object)
	for i := range object.Members {
		if name := object.Members[i].Name.Value.(hujson.Literal).String(); match(name) {
			members = append(members, node{n.document, &object.Members[i].Value, name, strings.TrimPrefix(n.trail+"."+name, ".")})
		}
	}
	return members
}

// members returns the members of an object. An empty list counts as an empty object.
func (n node) members() []node {
	if n.exists() && !n.is('{') && (!n.is('[') || len(n.elements()) > 0) {
		n.failf(`this has to be an object, as in {"name": …}`)
	}
	return distinct(n.matching(func(string) bool { return true }))
}

// distinct drops a node that repeats another. Two of one name that differ are a mistake.
func distinct(nodes []node) []node {
	seen := map[string]node{}
	return slices.DeleteFunc(nodes, func(n node) bool {
		first, repeated := seen[n.name]
		if repeated {
			n.checkSame(first)
		} else {
			seen[n.name] = n
		}
		return repeated
	})
}

func (n node) checkSame(first node) {
	compact := func(n node) string {
		value := n.value.Clone()
		value.Minimize()
		return value.String()
	}
	if len(n.mistakes) < maxMessages && !n.isComment() && compact(n) != compact(first) {
		n.failf("line %d gives this another value; keep one of the two", first.line())
	}
}

// find returns the one member whose name matches.
func (n node) find(match func(name string) bool) node {
	found := n.matching(match)
	if len(found) == 0 {
		return node{document: n.document}
	}
	for _, other := range found[1:] {
		other.checkSame(found[0])
	}
	return found[0]
}

// get follows a path of settings. It takes env_file and envfile for envFile.
func (n node) get(path ...string) node {
	for _, setting := range path {
		setting = fold(setting)
		n = n.find(func(name string) bool { return fold(name) == setting })
	}
	return n
}

var separators = strings.NewReplacer("_", "", "-", "")

func fold(name string) string {
	name = strings.ToLower(strings.TrimSpace(name))
	if strings.HasPrefix(name, "_") {
		return name // people put that before a setting to turn it off
	}
	return separators.Replace(name)
}

func (n node) elements() []node {
	if !n.is('[') {
		if n.exists() {
			n.failf(`this has to be a list, as in ["one", "two"]`)
		}
		return nil
	}
	array := n.value.Value.(*hujson.Array)
	elements := make([]node, len(array.Elements))
	for i := range elements {
		elements[i] = node{document: n.document, value: &array.Elements[i], trail: fmt.Sprintf("%s[%d]", n.trail, i)}
	}
	return elements
}

// text returns a string, or a number or a boolean as it is written.
func (n node) text() string {
	if !n.exists() {
		return ""
	}
	literal, ok := n.value.Value.(hujson.Literal)
	if !ok {
		n.failf("this has to be a string")
		return ""
	}
	if strings.ContainsRune(string(literal), utf8.RuneError) {
		n.failf(notUTF8)
	}
	return literal.String()
}

func (n node) isTrue() bool {
	value, err := strconv.ParseBool(n.text())
	if err != nil && n.exists() {
		n.failf("this has to be true or false")
	}
	return value
}
