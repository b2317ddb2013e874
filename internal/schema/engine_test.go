package schema

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"
)

func mustCompile(t *testing.T, raw string) *Schema {
	t.Helper()
	s, err := compileNow([]byte(raw))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func goesToGojsonschema(t *testing.T, s *Schema, data string) bool {
	t.Helper()
	doc, faults := decodeTree([]byte(data))
	if faults != nil {
		t.Fatal(faults)
	}
	fallible, _ := measure(s.engine.graph, doc.root, new(budget))
	return s.engine.classic().canJudge(doc, fallible)
}

func TestWhichValidatorJudges(t *testing.T) {
	many := "[" + strings.Repeat(`{"a":1},`, 20_000) + `{"a":1}]`
	for _, tt := range []struct {
		schema, data string
		classic      bool
	}{
		{`{"$id":"https://example.com/s","items":{"$ref":"https://example.com/s#/$defs/a"},"$defs":{"a":{"const":"a"}}}`, `["a"]`, true},
		{`{"$ref":"#/$defs/a","description":"d","x-order":1,"$defs":{"a":{}},"x-meta":{"id":1}}`, `1`, true},
		{`{"$schema":"http://json-schema.org/draft-07/schema#","$ref":"#/definitions/a","minimum":5,"definitions":{"a":{}}}`, `1`, true},
		{`{"items":{"properties":{"a":{"type":"integer","minimum":1}},"required":["a"]}}`, many, true},
		{`{"minimum":0,"not":{"enum":["a"]}}`, `9007199254740993`, true},
		{`{"enum":[]}`, `1`, true},

		{`{"$ref":"#/$defs/a","minimum":5,"$defs":{"a":{}}}`, `1`, false},
		{`{"prefixItems":[{}]}`, `[]`, false},
		{`{"pattern":"^(?!a)"}`, `"b"`, false},
		{`{"const":9007199254740992}`, `1`, false},
		{`{"enum":[0]}`, `1e-400`, false},
		{`{"uniqueItems":true}`, `[0,-0]`, false},
		{`{"items":{"minProperties":2}}`, many, false},
	} {
		if got := goesToGojsonschema(t, mustCompile(t, tt.schema), tt.data); got != tt.classic {
			t.Errorf("%s on %.40s: gojsonschema judges: %t", tt.schema, tt.data, got)
		}
	}
}

// rules are subschemas, each with values that break at most one of its keywords.
var rules = []struct{ schema, values string }{
	{`{"type":"integer","minimum":1,"exclusiveMaximum":10}`, `1 0 10 1.5 "a" null [] {} true`},
	{`{"type":"number","exclusiveMinimum":0.5,"maximum":2}`, `1 0.5 2.50 false`},
	{`{"type":["string","null"],"minLength":2,"maxLength":3}`, `"ab" null "é" "abcd" 1`},
	{`{"type":"string","pattern":"^a+$"}`, `"a" "b" "` + strings.Repeat("é", 100) + `"`},
	{`{"type":"string","format":"date"}`, `"2025-01-31" "soon"`},
	{`{"type":"string","enum":["a","b"]}`, `"a" "c" 1`},
	{`{"enum":["a","b"]}`, `"a" "c" {}`},
	{`{"enum":[]}`, `"a" 1`},
	{`{"type":"array","items":{"type":"boolean"},"minItems":1,"maxItems":2}`, `[true] [] [true,true,true] [1] "a"`},
	{`{"anyOf":[{"type":"integer","minimum":1},{"type":"null"}]}`, `1 null 0 "a"`},
	{`{"type":"object","properties":{"name":{"type":"string"}},"required":["name"],"additionalProperties":false}`,
		`{"name":"a"} {} {"name":"a","naem":1} {"name":"a","other":1} []`},
	{`{"type":"object","additionalProperties":{"type":"string"}}`, `{} {"a.b":1}`},
}

func TestValidatorsWordFaultsAlike(t *testing.T) {
	r, refused := rand.New(rand.NewPCG(5, 6)), 0
	for range 200 {
		rule := rules[r.IntN(len(rules))]
		values := strings.Fields(rule.values)
		raw, data := rule.schema, values[r.IntN(len(values))]
		for range r.IntN(3) {
			if r.IntN(2) == 0 {
				raw, data = `{"items":`+raw+`}`, `[`+data+`]`
			} else {
				raw, data = `{"properties":{"p":`+raw+`},"required":["p"]}`, `{"p":`+data+`}`
			}
		}
		secret := []string{``, `"writeOnly":true,`}[r.IntN(2)]
		// "then" keeps the rules from the checker, and $anchor keeps them from gojsonschema.
		plain := mustCompile(t, `{`+secret+raw[1:])
		classic := mustCompile(t, `{`+secret+`"if":true,"then":`+raw+`}`)
		modern := mustCompile(t, `{`+secret+`"$anchor":"a","if":true,"then":`+raw+`}`)
		if !goesToGojsonschema(t, classic, data) || goesToGojsonschema(t, modern, data) {
			t.Fatalf("%s does not reach both libraries", raw)
		}
		want := "<nil>"
		if _, faults := check(plain.root, []byte(data), plain.mode(Options{})); faults != nil {
			want = faults.Error()
			refused++
		}
		for _, s := range []*Schema{classic, modern} {
			if _, err := s.Check([]byte(data), false); fmt.Sprint(err) != want {
				t.Errorf("%s on %s:\n got %v\nwant %s", s.JSON(), data, err, want)
			}
		}
	}
	if refused < 100 {
		t.Errorf("only %d documents were refused", refused)
	}
}

func TestLibrariesAgreeBeyondTheChecker(t *testing.T) {
	const values = `0 1 2 1.0 -0 1e0 1e-400 9007199254740993 "a" "" null true [] [1] [1,1.0] [0,-0] [1,"a"] {} {"a":1} {"a":1,"b":2} {"b":"a"}`
	for _, keywords := range []string{
		`"const":1`, `"const":0`, `"enum":[0,"a",null,{"a":1}]`, `"not":{"enum":[]}`, `"multipleOf":2`, `"uniqueItems":true`,
		`"contains":{"type":"string"}`, `"minProperties":1,"maxProperties":1`, `"required":["b"]`, `"dependencies":{"a":["b"]}`,
		`"propertyNames":{"const":"a"}`, `"patternProperties":{"^a":{"type":"integer"}},"additionalProperties":false`,
		`"oneOf":[{"type":"integer"},{"minimum":1}]`, `"if":{"type":"array"},"then":{"minItems":1},"else":false`,
	} {
		classic, modern := mustCompile(t, `{`+keywords+`}`), mustCompile(t, `{"$anchor":"a",`+keywords+`}`)
		if !goesToGojsonschema(t, classic, `1`) {
			t.Errorf("%s does not reach gojsonschema", keywords)
		}
		for data := range strings.FieldsSeq(values) {
			_, got := classic.Check([]byte(data), false)
			if _, want := modern.Check([]byte(data), false); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%s on %s:\n got %v\nwant %v", keywords, data, got, want)
			}
		}
	}
}

func TestPatternsBeyondRE2(t *testing.T) {
	s := mustCompile(t, `{"properties":{"name":{"pattern":"^(?!tmp)\\w+$"},"pair":{"pattern":"^(.)\\1\\-\\u0041$"}},
		"patternProperties":{"(?<=x)y":{"const":1}}}`)
	for data, want := range map[string]string{
		`{"name":"notes","pair":"aa-A","xy":1,"y":2}`: "<nil>",
		`{"name":"tmp1"}`:    `name: expected a string that matches ^(?!tmp)\w+$, got "tmp1"`,
		`{"name":"notes\n"}`: `name: expected a string that matches`,
		`{"pair":"ab-A"}`:    `pair: expected a string that matches`,
		`{"xy":2}`:           `xy: expected 1, got 2`,
	} {
		if _, err := s.Check([]byte(data), false); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", data, err, want)
		}
	}
}

func TestSlowPatternsAreRefused(t *testing.T) {
	const slow = `"^(?=a)(a|aa)+$"`
	one := `"` + strings.Repeat("a", 80) + `!"`
	many := "[" + strings.Repeat(`"`+strings.Repeat("a", 24)+`!",`, 10_000) + `""]`
	for raw, data := range map[string]string{
		`{"not":{"pattern":` + slow + `}}`:           one, // giving up must not count as "no match"
		`{"items":{"not":{"pattern":` + slow + `}}}`: many,
		`{"patternProperties":{` + slow + `:false}}`: `{` + one + `:1}`,
	} {
		if _, err := mustCompile(t, raw).Check([]byte(data), false); !strings.Contains(fmt.Sprint(err), "too costly") {
			t.Errorf("%s: got %.200v", raw, err)
		}
	}
	secret := mustCompile(t, `{"patternProperties":{`+slow+`:{"writeOnly":true}}}`)
	if got := string(secret.Redact([]byte(`{` + one + `:1}`))); got != redacted {
		t.Errorf("got %s", got)
	}
}

func TestPublishedPatternsMatchWhatRE2Does(t *testing.T) {
	pieces := strings.Fields(`a k é - \. \- \_ \d \w \pL \p{Greek} [[:alpha:]] [^a] [\w-.] []a] [^]a] \Qa.\E \x{e9} \101 ` +
		`(?i) (?m) (?s:.) (?U) (?P<n>a|b) (a|) \A \z ^ $ \b * + ? {2} {1,} {,2} {02} { ] |`)
	letters := []rune("aAbkK\u212aéÉλ-._1]{\n")
	r, translated := rand.New(rand.NewPCG(7, 8)), 0
	for range 1500 {
		source := ""
		for range 1 + r.IntN(4) {
			source += pieces[r.IntN(len(pieces))]
		}
		ours, err := regexp.Compile(source)
		if err != nil {
			continue
		}
		published := ecmaScript(ours)
		if published != source {
			translated++
		}
		theirs, err := regexp2.Compile(published, regexp2.ECMAScript|regexp2.Unicode)
		if err != nil {
			t.Fatalf("%s was published as %s: %v", source, published, err)
		}
		for range 10 {
			text := ""
			for range r.IntN(4) {
				text += string(letters[r.IntN(len(letters))])
			}
			if got, _ := theirs.MatchString(text); got != ours.MatchString(text) {
				t.Errorf("%s was published as %.200s, which gives %t for %q", source, published, got, text)
			}
		}
	}
	if translated < 300 {
		t.Errorf("only %d patterns were translated", translated)
	}
}
