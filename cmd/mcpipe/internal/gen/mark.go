package gen

import (
	"errors"
	"fmt"
	"go/ast"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The options of each kind of mark. Those that end in = take a value.
var markOptions = map[string][]string{
	"tool":     {"name=", "title=", "tags=", "readonly", "destructive", "idempotent", "task"},
	"resource": {"name=", "title=", "tags=", "mime="},
	"prompt":   {"name=", "title=", "tags="},
	"startup":  nil,
	"shutdown": nil,
}

// A mark is a comment such as //mcp:tool name=add readonly.
type mark struct {
	kind    string
	uri     string
	options map[string]string
}

var (
	// markLike also finds a mark with a space before it, which would silently do nothing.
	markLike = regexp.MustCompile(`^//(?:mcp:| ?mcp: ?(?:tool|resource|prompt|startup|shutdown)\b)`)
	markWord = regexp.MustCompile(`[a-z]+="(?:[^"\\]|\\.)*"|\S+`)
)

func parseMark(comment *ast.Comment) (mark, error) {
	directive, ok := ast.ParseDirective(comment.Slash, comment.Text)
	if !ok {
		return mark{}, errors.New("a mark is written as //mcp:tool, with no space in or before it")
	}
	m := mark{kind: directive.Name, options: map[string]string{}}
	allowed, known := markOptions[m.kind]
	if !known {
		return m, fmt.Errorf("//mcp:%s is not one of %s", m.kind, slices.Sorted(maps.Keys(markOptions)))
	}
	words := markWord.FindAllString(directive.Args, -1)
	if m.kind == "resource" {
		if len(words) == 0 || !uriStart.MatchString(words[0]) {
			return m, errors.New("//mcp:resource needs a URI first, such as config://{key}")
		}
		m.uri, words = words[0], words[1:]
	}
	for _, word := range words {
		key, value, hasValue := strings.Cut(word, "=")
		if !slices.Contains(allowed, strings.TrimSuffix(word, value)) || hasValue && value == "" {
			return m, fmt.Errorf("%s is not one of the options of //mcp:%s, %s", word, m.kind, allowed)
		}
		if _, twice := m.options[key]; twice {
			return m, fmt.Errorf("the option %s is given twice", key)
		}
		if m.options[key] = value; strings.HasPrefix(value, `"`) {
			var err error
			if m.options[key], err = strconv.Unquote(value); err != nil {
				return m, fmt.Errorf("the value of %s is not a Go string", key)
			}
		}
	}
	return m, nil
}

var uriStart = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:`)

func (m mark) has(option string) bool {
	_, ok := m.options[option]
	return ok
}
