package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const quotingAdvice = "JSON needs double quotes around its strings, and single quotes around it all to keep them from the shell"

// arguments are as the user gave them: either JSON, or text by name.
type arguments struct {
	json  map[string]jsontext.Value
	pairs map[string]string
}

// parseArguments reads key=value pairs, one JSON object, or "-" for one on stdin.
func parseArguments(args []string, stdin io.Reader) (a arguments, err error) {
	if len(args) == 1 && (args[0] == "-" || strings.HasPrefix(strings.TrimSpace(args[0]), "{")) {
		if args[0] != "-" {
			stdin = strings.NewReader(args[0])
		}
		if err := json.UnmarshalRead(stdin, &a.json); err != nil {
			if args[0] != "-" && !strings.Contains(args[0], `"`) {
				err = fmt.Errorf("%w\n%s, as in '{\"name\":\"Ada\"}'", err, quotingAdvice)
			}
			return a, usagef("the arguments are not a JSON object: %w", err)
		}
		return a, nil
	}
	a.pairs = map[string]string{}
	for _, arg := range args {
		key, value, found := strings.Cut(arg, "=")
		if _, twice := a.pairs[key]; twice {
			return a, usagef("the argument %q is given twice", key)
		}
		if !found || key == "" {
			return a, usagef(`%q is not key=value. Quote what has spaces, as in name="Ada Lovelace", or give one JSON object in single quotes`, arg)
		}
		a.pairs[key] = value
	}
	return a, nil
}

// asPair rewrites the flag --name among args as key=value.
func asPair(name string, args []string) string {
	for i, arg := range args {
		if strings.HasPrefix(arg, "--"+name+"=") {
			return arg[2:]
		}
		if arg == "--"+name && i+1 < len(args) && !strings.HasPrefix(args[i+1], "--") {
			return name + "=" + args[i+1]
		}
	}
	return name + "=VALUE"
}

// typed returns the arguments for a tool with that input schema.
func (a arguments) typed(schema jsontext.Value) map[string]jsontext.Value {
	if a.pairs == nil {
		return a.json
	}
	isText := textKeys(schema)
	values := map[string]jsontext.Value{}
	for key, text := range a.pairs {
		values[key] = toJSON(text, isText(key))
	}
	return values
}

// misquoted returns the key of a pair that starts as a JSON array or object, but
// lacks the quotes to be one, or "". It passes over those that the tool takes as text.
func (a arguments) misquoted(schema jsontext.Value) string {
	for _, key := range slices.Sorted(maps.Keys(a.pairs)) {
		text := a.pairs[key]
		startsAsJSON := strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{")
		if startsAsJSON && !strings.Contains(text, `"`) && !jsontext.Value(text).IsValid() && !textKeys(schema)(key) {
			return key
		}
	}
	return ""
}

// textKeys returns a function that reports whether a tool with that input schema takes a string for a key.
func textKeys(schema jsontext.Value) func(key string) bool {
	var root map[string]any
	_ = json.Unmarshal(schema, &root) // without it, values speak for themselves
	properties, _ := root["properties"].(map[string]any)
	return func(key string) bool { return takesText(root, properties[key], map[string]bool{}) }
}

// texts returns the arguments for a prompt.
func (a arguments) texts() map[string]string {
	if a.pairs != nil {
		return a.pairs
	}
	texts := map[string]string{}
	for key, value := range a.json {
		text := string(value)
		if value.Kind() == jsontext.KindString {
			_ = json.Unmarshal(value, &text) // it is a valid string
		}
		if value.Kind() != jsontext.KindNull {
			texts[key] = text
		}
	}
	return texts
}

// toJSON reads text as JSON, unless it is none or is meant as a string.
func toJSON(text string, isString bool) jsontext.Value {
	if value := jsontext.Value(text); !isString && value.IsValid() {
		return value
	}
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 becomes U+FFFD
	return quoted
}

// takesText reports whether a schema within root says that it allows a string.
func takesText(root map[string]any, schema any, followed map[string]bool) bool {
	keywords, _ := schema.(map[string]any)
	types, _ := keywords["type"].([]any)
	enum, _ := keywords["enum"].([]any)
	isString := func(v any) bool { _, ok := v.(string); return ok }
	if keywords["type"] == "string" || slices.Contains(types, "string") || slices.ContainsFunc(append(enum, keywords["const"]), isString) {
		return true
	}
	var options []any
	for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
		listed, _ := keywords[keyword].([]any)
		options = append(options, listed...)
	}
	if ref, _ := keywords["$ref"].(string); strings.HasPrefix(ref, "#/") && !followed[ref] {
		followed[ref] = true
		target := root
		for name := range jsontext.Pointer(ref[1:]).Tokens() {
			target, _ = target[name].(map[string]any)
		}
		options = append(options, target)
	}
	return slices.ContainsFunc(options, func(option any) bool { return takesText(root, option, followed) })
}
