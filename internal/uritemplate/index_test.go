package uritemplate_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	rfc6570 "github.com/yosida95/uritemplate/v3"

	"github.com/mcpipe/mcpipe/internal/uritemplate"
)

func parse(t testing.TB, pattern string) *uritemplate.Template {
	t.Helper()
	template, err := uritemplate.Parse(pattern)
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func index(t testing.TB, patterns ...string) *uritemplate.Index[string] {
	t.Helper()
	x := new(uritemplate.Index[string])
	for _, p := range patterns {
		if err := x.Add(parse(t, p), p); err != nil {
			t.Fatal(err)
		}
	}
	return x
}

var matches = []struct{ pattern, uri, want string }{
	{"config://{section}/{key}", "config://db/host", "map[key:[host] section:[db]]"},
	{"file:///{path}", "file:///tmp/demo.txt", "map[path:[tmp/demo.txt]]"},
	{"file:///{dir}/{name}.md", "file:///a/b/c.md", "map[dir:[a] name:[b/c]]"},
	{"user://{id}", "user://a@b.c", "map[id:[a@b.c]]"},
	{"user://{id}", "user://a%2Fb%20%C3%A9+", "map[id:[a/b é+]]"},
	{"user://{id}", "user://%252e%252e", "map[id:[%2e%2e]]"},
	{"user://{id}", "user://a..b", "map[id:[a..b]]"},
	{"x://{+path}/raw/{name}", "x://a/raw/b/raw/c", "map[name:[c] path:[a/raw/b]]"},
	{"x://{+url}", "x://h/p?a=1#f", "map[url:[h/p?a=1#f]]"},
	{"x://a{/b}{/c}", "x://a/1", "map[b:[1]]"},
	{"x://a{/b,c}", "x://a/1/2", "map[b:[1] c:[2]]"},
	{"x://a{/list*}", "x://a/1/2%2F3", "map[list:[1 2/3]]"},
	{"x://a{/list*}", "x://a", "map[]"},
	{"x://{name}{.ext}", "x://a.tar.gz", "map[ext:[gz] name:[a.tar]]"},
	{"x://{name}{.ext}", "x://a", "map[name:[a]]"},
	{"x://v{name}.json", "x://va.json.json", "map[name:[a.json]]"},
	{"x://{host}:p{port}", "x://a:b:p80", "map[host:[a:b] port:[80]]"},
	{"x://s{?a,b}{&c*}", "x://s?c=1&b=..&a=%26+&c=2", "map[a:[&+] b:[..] c:[1 2]]"},
	{"x://s{?a,b}", "x://s", "map[]"},
	{"x://s?t=1&q={text}{&a}", "x://s?q=hi&t=1", "map[text:[hi]]"},
	{"x://{id}{#part}", "x://a#b/c?", "map[id:[a] part:[b/c?]]"},

	{"user://{id}", "user://a/b", "no template matches"},
	{"user://{id}", "user://", "no template matches"},
	{"x://s?t=1{&a}", "x://s?t=2", "no template matches"},
	{"x://s{?a}", "x://s?b=1", `no template matches: x://s{?a} has no query variable "b"`},
	{"x://s{?a}", "x://s?a=1&%61=2", `the query variable "a" is repeated`},
	{"file:///{path}", "file:///a/../b", `the value of path has a ".." segment`},
	{"file:///{path}", "file:///a%2f%2E%2e", `the value of path has a ".." segment`},
	{"user://{id}", "user://..%5Cb", `the value of id has a ".." segment`},
	{"x://a{/list*}", "x://a/1/..", `the value of list has a ".." segment`},
	{"x://{+url}", "x://..?a", `the value of url has a ".." segment`},
	{"user://{id}", "user://a%00", "the URI holds a NUL character"},
	{"user://{id}", "user://%%32e", `the URI has the bad escape "%%3"`},
	{"user://{id}", "user://%ff", "the value of id is not valid UTF-8"},
}

func TestMatch(t *testing.T) {
	for _, tt := range matches {
		_, vars, err := match(index(t, tt.pattern), tt.uri)
		got := fmt.Sprint(vars)
		if err != nil {
			got = err.Error()
		}
		if got != tt.want || errors.Is(err, uritemplate.ErrNoMatch) != strings.HasPrefix(tt.want, "no template") {
			t.Errorf("%s on %s: got %s, want %s", tt.pattern, tt.uri, got, tt.want)
		}
	}
}

func TestParse(t *testing.T) {
	template := parse(t, "x://{a}{/b*}{?c}")
	if got := template.Names(); !slices.Equal(got, []string{"a", "b", "c"}) ||
		template.Optional("a") || !template.Optional("b") || !template.Optional("c") ||
		!template.Exploded("b") || template.Exploded("c") {
		t.Errorf("wrong variables: %v", got)
	}
	for pattern, want := range map[string]string{
		"": "bytes long", "x://{a": "x://{a", "x://{}": "x://{}", "{?a}": "nothing before",
		"x://{a}{b}": "ambiguous", "x://{a}-{b}": "ambiguous", "x://{+a}/{+b}": "ambiguous", "x://a{/x}/b{/y}": "ambiguous",
		"x://{a}/{a}": "twice", "x://s?a=1{&a}": "twice", "x://{a,b}": "several values", "x://{a*}": "several values",
		"x://{a:3}": "prefix", "x://s{;a}": "not supported", "x://s{&a}": "none has begun",
		"x://s{?a}/b": "whole value", "x://s{?a}{/b}": "belongs in the path",
	} {
		if _, err := uritemplate.Parse(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", pattern, err, want)
		}
	}
}

func TestMoreSpecificWins(t *testing.T) {
	winners := map[string]string{
		"x://a/b/c": "x://{+all}", "x://a/b": "x://{a}/{b}", "x://%61dmin/b": "x://admin/{b}",
		"x://admin/b.json": "x://admin/{b}.json", "x://admin/b.json?v=2": "x://admin/{b}.json?v=2",
	}
	var patterns []string
	for _, p := range winners {
		patterns = append(patterns, p)
	}
	slices.Sort(patterns)
	r := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		r.Shuffle(len(patterns), reflect.Swapper(patterns))
		x := index(t, patterns...)
		for uri, want := range winners {
			if got, _, err := match(x, uri); got != want {
				t.Fatalf("%v: %s went to %q, %v", patterns, uri, got, err)
			}
		}
	}
}

func TestConflicts(t *testing.T) {
	for _, tt := range [][3]string{
		{"x://{a}/b", "x://a/{b}", "x://a/b"},
		{"x://{a}", "x://{b}", "x://x"},
		{"x://s{?a}", "x://s{?b}", "x://s"},
		{"x://s?a=1", "x://s?b={b}", "x://s?b=x&a=1"},
		{"x://a{b}", "x://{a}b", "x://ab"},
		{"file:///{a}", "file:///{+b}", "file:///x"},
	} {
		err := index(t, tt[0]).Add(parse(t, tt[1]), "")
		for _, want := range tt {
			if err == nil || !strings.Contains(err.Error(), `"`+want+`"`) {
				t.Errorf("got %v, want it to name %s", err, want)
			}
		}
	}
}

func TestRemoveAndClone(t *testing.T) {
	x := index(t, "x://{+all}", "x://a{/b}")
	before := x.Clone()
	x.Remove(parse(t, "x://a{/b}"))
	x.Remove(parse(t, "y://{absent}"))
	after := x.Clone()
	if err := x.Add(parse(t, "x://a{/c}"), "again"); err != nil {
		t.Fatal(err)
	}
	for snapshot, want := range map[*uritemplate.Index[string]]string{before: "x://a{/b}", after: "x://{+all}", x: "again"} {
		if got, _, err := match(snapshot, "x://a/1"); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

// TestPairs holds conflicts and precedence to what trying every short URI shows.
func TestPairs(t *testing.T) {
	uris := []string{"x:"}
	for i := 0; len(uris[i]) < len("x:")+7; i++ {
		for _, c := range "a:/z" {
			uris = append(uris, uris[i]+string(c))
		}
	}
	r := rand.New(rand.NewPCG(3, 4))
	sets := map[string][]bool{}
	for len(sets) < 60 {
		pattern := "x:"
		for i := range 1 + r.IntN(3) {
			piece := []string{"a", "/", ":", "{v}", "{v}", "{+v}", "{/v}"}[r.IntN(7)]
			pattern += strings.Replace(piece, "v", fmt.Sprint("v", i), 1)
		}
		if _, err := uritemplate.Parse(pattern); err == nil && sets[pattern] == nil {
			x := index(t, pattern)
			for _, uri := range uris {
				_, _, err := match(x, uri)
				sets[pattern] = append(sets[pattern], err == nil)
			}
		}
	}
	for a, inA := range sets {
		for b, inB := range sets {
			shared, onlyA, onlyB := "", false, false
			for i, uri := range uris {
				if inA[i] && inB[i] {
					shared = uri
				}
				onlyA, onlyB = onlyA || inA[i] && !inB[i], onlyB || inB[i] && !inA[i]
			}
			x := index(t, a)
			err := x.Add(parse(t, b), b)
			if (err != nil) != (shared != "" && onlyA == onlyB) {
				t.Fatalf("%s and %s share %q: %v", a, b, shared, err)
			}
			if got, _, _ := match(x, shared); err == nil && shared != "" && (got == b) != onlyA {
				t.Fatalf("of %s and %s, %s went to %s", a, b, shared, got)
			}
		}
	}
}

func FuzzMatch(f *testing.F) {
	for _, tt := range matches {
		f.Add(tt.pattern, tt.uri)
	}
	const fixed = "x://{a}/b{/c}{?d}"
	roundTrip, expander := index(f, fixed), rfc6570.MustNew(fixed)
	f.Fuzz(func(t *testing.T, pattern, uri string) {
		if _, vars, err := match(roundTrip, "x://"+url.PathEscape(uri)+"/b"); err == nil {
			if vars.Get("a") != uri || slices.Contains(strings.Split(strings.ReplaceAll(uri, `\`, "/"), "/"), "..") {
				t.Fatalf("%q came out as %q", uri, vars)
			}
			// Escaped once more, the value must still be decoded only once.
			ascii := url.PathEscape(uri)
			value := rfc6570.String(ascii)
			expanded, _ := expander.Expand(rfc6570.Values{"a": value, "c": value, "d": value})
			if _, vars, err := match(roundTrip, expanded); vars.Get("c") != ascii || vars.Get("d") != ascii {
				t.Fatalf("%s came out as %q, %v", expanded, vars, err)
			}
		}

		template, err := uritemplate.Parse(pattern)
		if err != nil {
			return
		}
		x := index(t, pattern)
		if x.Add(template, "") == nil {
			t.Fatalf("%s does not conflict with itself", pattern)
		}
		if _, vars, err := match(x, uri); err == nil {
			for _, name := range template.Names() {
				if !vars.Has(name) && !template.Optional(name) || len(vars[name]) > 1 && !template.Exploded(name) ||
					strings.Contains(vars.Get(name), "\x00") {
					t.Fatalf("%s on %q gave %q", pattern, uri, vars)
				}
			}
		}
	})
}

var shapes = [][3]string{
	{"schemes", "res%d://{section}/{key}", "res%d://db/host"},
	{"segments", "res://{section}/t%d/{key}", "res://db/t%d/host"},
	{"prefixes", "res://t%d-{key}", "res://t%d-host"},
	{"suffixes", "res://{+path}/t%d", "res://a/b/t%d"},
}

func numbered(format string, count int) (patterns []string) {
	for i := range count {
		patterns = append(patterns, fmt.Sprintf(format, i))
	}
	return patterns
}

func BenchmarkMatch(b *testing.B) {
	for _, shape := range shapes {
		for _, count := range []int{10, 10_000} {
			b.Run(fmt.Sprint(shape[0], "/", count), func(b *testing.B) {
				x, uri := index(b, numbered(shape[1], count)...), fmt.Sprintf(shape[2], count-1)
				b.ReportAllocs()
				for b.Loop() {
					if _, _, err := match(x, uri); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func BenchmarkAdd(b *testing.B) {
	for _, shape := range shapes {
		for _, count := range []int{1000, 10_000} {
			b.Run(fmt.Sprint(shape[0], "/", count), func(b *testing.B) {
				patterns := numbered(shape[1], count)
				for b.Loop() {
					index(b, patterns...)
				}
			})
		}
	}
}

func match[V any](x *uritemplate.Index[V], uri string) (V, url.Values, error) {
	m, err := x.Match(uri)
	return m.Value, m.Vars, err
}

func TestEscapedDelimitersReachTheSameTemplate(t *testing.T) {
	x := index(t, "file:///{path}", "file:///private/{path}", "user://{id}/key", "user://root@corp/key", "doc://{id}", "doc://{a}/{b}")
	for uri, want := range map[string][2]string{
		"file:///private%2Fa":      {"file:///private/{path}", "file:///private/a"},
		"file:///%70rivate%2f1%25": {"file:///private/{path}", "file:///private/1%25"},
		"file:///private%252Fa":    {"file:///{path}", "file:///private%252Fa"},
		"user://root%40corp/key":   {"user://root@corp/key", "user://root@corp/key"},
		"doc://a%2Fb":              {"doc://{id}", "doc://a%2Fb"},
	} {
		if m, err := x.Match(uri); err != nil || [2]string{m.Value, m.URI} != want {
			t.Errorf("%s: got %+v, %v; want %v", uri, m, err, want)
		}
	}
}
