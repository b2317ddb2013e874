package main

import (
	"bytes"
	"cmp"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/protocol"
)

// A page is a catalog's reference page in Markdown. What a server says stays
// text on it: it can add no HTML, link, image or heading.
type page struct{ w io.Writer }

func markdownSection[T any](p page, kind string, list iter.Seq2[T, error], document func(page, T)) error {
	heading := "\n## " + strings.ToUpper(kind[:1]) + kind[1:] + "\n"
	for item, err := range list {
		if err != nil {
			return err
		}
		say(p.w, "%s", heading)
		heading = ""
		document(p, item)
	}
	return nil
}

func (p page) server(server protocol.DiscoverResult) {
	say(p.w, "# %s\n", plainText(cmp.Or(server.Info.Title, server.Info.Name)+" "+server.Info.Version))
	p.paragraphs(server.Info.Description)
	p.paragraphs(server.Instructions)
}

func (p page) item(name, title, description string) {
	say(p.w, "\n### %s\n", codeSpan(name))
	if title = plainText(title); title != "" && title != plainText(name) {
		say(p.w, "\n**%s**\n", title)
	}
	p.paragraphs(description)
}

func (p page) tool(tool protocol.Tool) {
	hints := cmp.Or(tool.Annotations, &protocol.ToolAnnotations{})
	p.item(tool.Name, cmp.Or(tool.Title, hints.Title), tool.Description)
	switch {
	case hints.ReadOnly:
		say(p.w, "\nThis tool is read-only.\n")
	case hints.Destructive != nil && *hints.Destructive:
		say(p.w, "\nThis tool is destructive.\n")
	}
	p.table("Argument", fieldsOf(tool.InputSchema))
	p.table("Result", fieldsOf(tool.OutputSchema))
}

func (p page) resource(r protocol.Resource) {
	p.item(r.URI, cmp.Or(r.Title, r.Name), r.Description)
	p.mimeType(r.MIMEType)
}

func (p page) template(t protocol.Template) {
	p.item(t.URITemplate, cmp.Or(t.Title, t.Name), t.Description)
	p.mimeType(t.MIMEType)
}

func (p page) mimeType(name string) {
	if name != "" {
		say(p.w, "\nIts type is %s.\n", codeSpan(name))
	}
}

func (p page) prompt(prompt protocol.Prompt) {
	p.item(prompt.Name, prompt.Title, prompt.Description)
	var fields []field
	for _, argument := range prompt.Arguments {
		fields = append(fields, field{argument.Name, "string", argument.Required, plainText(argument.Description)})
	}
	p.table("Argument", fields)
}

var paragraphBreak = regexp.MustCompile(`\n\s*\n`)

func (p page) paragraphs(text string) {
	for _, paragraph := range paragraphBreak.Split(text, -1) {
		if paragraph = plainText(paragraph); paragraph != "" {
			say(p.w, "\n%s\n", paragraph)
		}
	}
}

// A field is a row of a table. Its description is Markdown already.
type field struct {
	name, kind  string
	required    bool
	description string
}

func (p page) table(heading string, fields []field) {
	if len(fields) > 0 {
		say(p.w, "\n| %s | Type | Required | Description |\n|---|---|---|---|\n", heading)
	}
	cell := strings.NewReplacer("|", `\|`).Replace
	for _, f := range fields {
		required := map[bool]string{true: "yes", false: "no"}[f.required]
		say(p.w, "| %s | %s | %s | %s |\n", cell(codeSpan(f.name)), cell(plainText(f.kind)), required, cell(f.description))
	}
}

// Bounds of one table, since a schema can refer to itself.
const (
	maxFieldDepth = 4
	maxFields     = 1000
)

// A member is a name and its value in a JSON object.
type member struct {
	name  string
	value jsontext.Value
}

// An object is the members of a JSON object or the elements of an array, in their order.
type object []member

func objectOf(value jsontext.Value) (members object) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(value))
	open, err := dec.ReadToken()
	isObject := err == nil && open.Kind() == '{'
	for err == nil && dec.PeekKind() != '}' && dec.PeekKind() != ']' {
		var m member
		if isObject {
			name, _ := dec.ReadToken() // an error comes up again with the value
			m.name = name.String()
		}
		m.value, err = dec.ReadValue()
		if err == nil {
			members = append(members, member{m.name, m.value.Clone()})
		}
	}
	return members
}

func (o object) get(name string) jsontext.Value {
	if i := slices.IndexFunc(o, func(m member) bool { return m.name == name }); i >= 0 {
		return o[i].value
	}
	return nil
}

func textOf(value jsontext.Value) string {
	text, _ := jsontext.AppendUnquote(nil, value) // any other value has no text
	return string(text)
}

// A schemaWalk turns a schema into rows, with one for each nested property too.
type schemaWalk struct {
	definitions map[string]object // by their references
	fields      []field
}

func fieldsOf(schema jsontext.Value) []field {
	root, w := objectOf(schema), schemaWalk{definitions: map[string]object{}}
	for _, keyword := range []string{"$defs", "definitions"} {
		for _, definition := range objectOf(root.get(keyword)) {
			w.definitions["#/"+keyword+"/"+definition.name] = objectOf(definition.value)
		}
	}
	w.walk("", w.resolve(schema), 0)
	return w.fields
}

// resolve returns a schema's keywords, followed by those of the definition that it refers to.
func (w *schemaWalk) resolve(schema jsontext.Value) object {
	keywords := objectOf(schema)
	return append(keywords, w.definitions[textOf(keywords.get("$ref"))]...)
}

func (w *schemaWalk) walk(prefix string, schema object, depth int) {
	required := map[string]bool{}
	for _, name := range objectOf(schema.get("required")) {
		required[textOf(name.value)] = true
	}
	for _, property := range objectOf(schema.get("properties")) {
		if depth == maxFieldDepth || depth > 0 && len(w.fields) >= maxFields {
			return
		}
		name, keywords := prefix+property.name, w.resolve(property.value)
		kind := w.typeOf(keywords, 0)
		keywords = append(keywords, w.onlyChoice(keywords)...)
		items := w.resolve(keywords.get("items"))
		w.fields = append(w.fields, field{name, kind, required[property.name], describeField(keywords, items)})
		w.walk(name+".", keywords, depth+1)
		w.walk(name+"[].", items, depth+1)
	}
}

// choicesOf returns the schemas that a schema is made of. Older generators wrap a reference in an allOf.
func choicesOf(schema object) object {
	choices := slices.Concat(objectOf(schema.get("anyOf")), objectOf(schema.get("oneOf")))
	if all := objectOf(schema.get("allOf")); len(all) == 1 {
		return append(choices, all...)
	}
	return choices
}

// onlyChoice returns the keywords of a schema's one choice apart from null, which is how many write an optional value.
func (w *schemaWalk) onlyChoice(schema object) object {
	choices := slices.DeleteFunc(choicesOf(schema), func(choice member) bool { return textOf(objectOf(choice.value).get("type")) == "null" })
	if len(choices) != 1 {
		return nil
	}
	return w.resolve(choices[0].value)
}

func (w *schemaWalk) typeOf(schema object, depth int) string {
	kind := textOf(schema.get("type"))
	if depth == 2 {
		return cmp.Or(kind, "any")
	}
	if items := schema.get("items"); kind == "array" && items != nil {
		return "array of " + w.typeOf(w.resolve(items), depth+1)
	}
	var choices []string
	if kind == "" {
		for _, name := range objectOf(schema.get("type")) {
			choices = append(choices, textOf(name.value))
		}
		for _, choice := range choicesOf(schema) {
			choices = append(choices, w.typeOf(w.resolve(choice.value), depth+1))
		}
	}
	return cmp.Or(kind, strings.Join(slices.Compact(choices), " or "), "any")
}

var shownKeywords = strings.Fields(`enum const default format pattern minimum exclusiveMinimum maximum exclusiveMaximum
	minLength maxLength minItems maxItems`)

func describeField(schema, items object) string {
	parts := []string{plainText(textOf(schema.get("description")))}
	for _, keyword := range shownKeywords {
		if value := schema.get(keyword); value != nil {
			parts = append(parts, "("+keyword+" "+codeSpan(string(value))+")")
		}
	}
	if values := items.get("enum"); values != nil {
		parts = append(parts, "(each of "+codeSpan(string(values))+")")
	}
	return strings.TrimSpace(strings.Join(parts, " "))
}

var (
	// markup matches what Markdown would act on, and snake_case words, on which it does not.
	markup    = regexp.MustCompile("[[:alnum:]]+(?:_[[:alnum:]]+)+|[\\\\`*_<>\\[\\]&~#]|^[-+=]|^[0-9]+[.)]")
	backticks = regexp.MustCompile("`+")
)

// plainText returns text on one line, with its markup escaped.
func plainText(text string) string {
	return markup.ReplaceAllStringFunc(oneLine(text), func(found string) string {
		last := len(found) - 1
		if last > 0 && strings.Contains(found, "_") {
			return found
		}
		return found[:last] + `\` + found[last:]
	})
}

func codeSpan(text string) string {
	text = oneLine(text)
	fence := "`"
	for _, run := range backticks.FindAllString(text, -1) {
		fence = max(fence, run+"`")
	}
	if fence != "`" || text == "" {
		text = " " + text + " "
	}
	return fence + text + fence
}
