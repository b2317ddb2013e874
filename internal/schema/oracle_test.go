package schema_test

import (
	"bytes"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/xeipuuv/gojsonschema"

	"github.com/mcpipe/mcpipe/internal/schema"
)

// plain has only rules that its published schema states in full.
type plain struct {
	A uint8           `json:"a" multipleOf:"2"`
	B *float64        `json:"b" exclusiveMinimum:"0" maximum:"2.5"`
	C string          `json:"c,omitempty" minLength:"1" maxLength:"2" pattern:"^[a-zé]"`
	D []int16         `json:"d,omitempty" minItems:"1" maxItems:"3" uniqueItems:"true"`
	E map[string]bool `json:"e,omitempty"`
	F []plain         `json:"f,omitempty"`
	G int32           `json:"g" enum:"-1,2" default:"2"`
	H *[2]string      `json:"h" enum:"a,é"`
}

type oracle struct {
	ours, written, modern *schema.Schema
	theirs                *gojsonschema.Schema
}

func newOracle(t testing.TB) oracle {
	s := input[plain](t)
	theirs, err := gojsonschema.NewSchema(gojsonschema.NewBytesLoader(s.JSON()))
	if err != nil {
		t.Fatal(err)
	}
	return oracle{s, compile(t, string(s.JSON())), compile(t, `{"$anchor":"a",`+string(s.JSON()[1:])), theirs}
}

func (o oracle) valid(t *testing.T, data []byte) bool {
	result, err := o.theirs.Validate(gojsonschema.NewBytesLoader(data))
	if err != nil {
		t.Fatal(err)
	}
	return result.Valid()
}

func (o oracle) agree(t *testing.T, data []byte) bool {
	out, err := o.ours.Check(data, false)
	// Only a dropped null may turn an invalid document into a valid one.
	if want := o.valid(t, data); (err == nil) != want && (want || !bytes.Contains(data, []byte("null"))) {
		t.Fatalf("%s: got %v, but gojsonschema's verdict is %t", data, err, want)
	}
	if err == nil && !o.valid(t, out) {
		t.Fatalf("%s became %s, which is invalid", data, out)
	}
	for _, s := range []*schema.Schema{o.written, o.modern} {
		if _, other := s.Check(data, false); (other == nil) != (err == nil) {
			t.Fatalf("%s: derived says %v, hand-written says %v", data, err, other)
		}
	}
	return err == nil
}

// document makes up a plain, often with a fault or two.
func document(r *rand.Rand, depth int) string {
	pick := func(options string) string {
		if r.IntN(25) == 0 {
			options = `null true 1 "a" [] {} [null] 1.5`
		}
		all := strings.Fields(options)
		return all[r.IntN(len(all))]
	}
	var members []string
	for _, m := range [][2]string{
		{"a", `0 2 254 2.0 1e1 -0 4 256 3`}, {"b", `1 2.5 25e-1 0.1 0 2.51`}, {"c", `"a" "éé" "\u0061b" "" "abc" "1"`},
		{"d", `[1] [1,2.0] [-32768,0,1] [] [1,1.0] [32768] [1,2,3,4]`}, {"e", `{} {"":true} {"a":1}`},
		{"f", ""}, {"g", `-1 2 2.0 1`}, {"h", `["a","é"] ["a"] ["a","b"]`}, {"i", `1`},
	} {
		switch chance := r.IntN(20); {
		case m[0] == "a" && chance == 0, m[0] != "a" && chance > 5, m[0] == "i" && chance > 0, m[0] == "f" && depth == 0:
		case m[0] == "f":
			members = append(members, `"f":[`+document(r, depth-1)+`]`)
		default:
			members = append(members, `"`+m[0]+`":`+pick(m[1]))
		}
	}
	r.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return "{" + strings.Join(members, " , ") + "}"
}

func TestVerdictsMatchGojsonschema(t *testing.T) {
	o, r, valid := newOracle(t), rand.New(rand.NewPCG(1, 2)), 0
	const runs = 3000
	for range runs {
		if o.agree(t, []byte(document(r, 2))) {
			valid++
		}
	}
	if valid < runs/10 || valid > runs*9/10 {
		t.Errorf("%d of %d documents were valid, which tests one side too little", valid, runs)
	}
}

// extreme finds numbers that stall gojsonschema or that it compares inexactly.
var extreme = regexp.MustCompile(`[eE][-+]?\d{3}|[\d.]{16}|-0`)

func FuzzVerdicts(f *testing.F) {
	o, r := newOracle(f), rand.New(rand.NewPCG(3, 4))
	for range 30 {
		f.Add([]byte(document(r, 2)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) < 500 && jsontext.Value(data).IsValid() && !extreme.Match(data) {
			o.agree(t, data)
		}
	})
}

func FuzzCoercion(f *testing.F) {
	s := input[arguments](f)
	for _, tt := range argumentRows {
		f.Add([]byte(tt.in))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		original := bytes.Clone(data)
		out, err := s.Check(data, true)
		if redacted := s.Redact(data); len(data) > 0 && !jsontext.Value(redacted).IsValid(jsontext.AllowDuplicateNames(true)) {
			t.Fatalf("%s was redacted to %s", data, redacted)
		}
		if !bytes.Equal(data, original) {
			t.Fatalf("%s was overwritten with %s", original, data)
		}
		if err != nil || !jsontext.Value(data).IsValid() {
			return
		}
		if again, err := s.Check(out, false); !jsontext.Value(out).IsValid() || !bytes.Equal(again, out) {
			t.Fatalf("%s became %s, then %s, %v", data, out, again, err)
		}
		if err := schema.Unmarshal(out, new(arguments)); err != nil {
			t.Fatalf("%s passed but does not decode: %v", out, err)
		}
	})
}
