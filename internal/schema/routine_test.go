package schema

import (
	"math/rand/v2"
	"strings"
	"testing"
)

// checkRoutine reports whether source is routine, and fails if it is and yet compiling it tells otherwise.
func checkRoutine(t *testing.T, source string) bool {
	t.Helper()
	deferred, err := Compile([]byte(source))
	if err != nil || deferred.deferred == nil {
		return false
	}
	raw, _ := compact([]byte(source), maxDepth)
	s, err := compile(raw, false)
	if err != nil {
		t.Fatalf("%s is taken for routine, but: %v", source, err)
	}
	if s.isObject != deferred.isObject || s.headers != nil || string(s.raw) != string(deferred.raw) {
		t.Fatalf("%s reads otherwise once it is compiled", source)
	}
	return true
}

func TestWhichSchemasAreCompiledOnFirstUse(t *testing.T) {
	for source, want := range map[string]bool{
		`{}`: true,
		`{"type":"object","properties":{"a":{"type":["string","null"],"default":null,"pattern":"^a+$"}},"required":["a"]}`: true,
		`{"$schema":"http://json-schema.org/draft-07/schema#","anyOf":[{"enum":["a",1]},{"minimum":-0.5}],"required":[]}`:  true,
		`{"properties":{"a":{"type":"string","x-mcp-header":"A"}}}`:                                                        false,
		`{"properties":{"a":{"$ref":"#"}}}`: false,
		`{"required":["a","\u0061"]}`:       false,
	} {
		if got := checkRoutine(t, source); got != want {
			t.Errorf("%s: routine is %v", source, got)
		}
	}
}

func TestRoutineSchemasCompile(t *testing.T) {
	keywords := strings.Fields(`properties items additionalProperties anyOf oneOf allOf type required enum examples title format
		uniqueItems deprecated minLength maxItems minimum exclusiveMaximum default const pattern $schema $ref`)
	values := strings.Fields(`null true false 0 -0 1 -1 1.0 1.5 1e2 1e999 99999999999999999999 "" "a" "(" "(?=a)" "object" "string" "integer"
		"date" "regex" [] ["a"] ["a","a"] ["a",1] [1,1.0] [0,-0] ["string","null"] ["null","null"] {} "http://json-schema.org/draft-07/schema#"`)
	r := rand.New(rand.NewPCG(1, 2))
	var subschema func(depth int) string
	subschema = func(depth int) string {
		var members []string
		for _, i := range r.Perm(len(keywords))[:1+r.IntN(3)] {
			value := values[r.IntN(len(values))]
			if depth > 0 && r.IntN(2) == 0 {
				inner := subschema(depth - 1)
				value = []string{inner, `[` + inner + `]`, `{"a":` + inner + `}`}[r.IntN(3)]
			}
			members = append(members, `"`+keywords[i]+`":`+value)
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	var sources []string
	for _, keyword := range keywords {
		for _, value := range values {
			member := `"` + keyword + `":` + value
			sources = append(sources, `{`+member+`}`, `{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"a":{"default":1.0,`+member+`}}}`)
		}
	}
	for range 5000 {
		sources = append(sources, subschema(2))
	}
	routine := 0
	for _, source := range sources {
		if raw, err := compact([]byte(source), maxDepth); err == nil && deferIfRoutine(raw) != nil && checkRoutine(t, source) {
			routine++
		}
	}
	if routine < 300 {
		t.Errorf("only %d schemas were routine", routine)
	}
}

func FuzzRoutine(f *testing.F) {
	f.Add(`{"type":"object","properties":{"a":{"type":["string","null"],"default":"a","pattern":"^a+$","format":"email"}},"required":["a"]}`)
	f.Add(`{"$schema":"http://json-schema.org/draft-07/schema#","allOf":[{"properties":{"~/%":{"enum":["a",1],"default":1.0,"maximum":2}}}]}`)
	f.Fuzz(func(t *testing.T, source string) { checkRoutine(t, source) })
}
