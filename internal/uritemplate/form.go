package uritemplate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A form is a path with nothing optional in it, cut at its slashes.
type form struct {
	segments []segment
	span     int // the segment that may hold slashes, or -1
}

// A segment is a literal, then each variable with the literal after it.
type segment struct {
	prefix string
	slots  []slot
}

type slot struct {
	*variable
	// stop is a byte of the literal before that the value cannot hold, which fixes
	// where the value starts. The first variable of a segment has none.
	stop  byte
	after string
}

// suffix returns the literal that the segment ends in.
func (s segment) suffix() string {
	if s.slots == nil {
		return s.prefix
	}
	return s.slots[len(s.slots)-1].after
}

// separators can stand between two variables: expansion escapes them in values,
// save the dot, where the last one starts an extension.
const separators = ".:@!$&'()*+,;=[]"

func (t *Template) parsePath(path []piece) error {
	choices, optional := [][]piece{nil}, 0
	for i, p := range path {
		var next [][]piece
		for _, c := range choices {
			c = slices.Clip(c)
			if p.variable == nil || !p.optional {
				next = append(next, append(c, p))
				continue
			}
			// A run such as {/a}{/b} fills from the left.
			inRun := i > 0 && path[i-1].variable != nil && path[i-1].operator == p.operator
			if !inRun || len(c) > 0 && c[len(c)-1] == path[i-1] {
				next = append(next, append(c, piece{text: string(p.operator)}, p))
			}
			next = append(next, c)
		}
		if choices = next; p.variable != nil && p.optional {
			if optional++; optional > maxOptional {
				return fmt.Errorf("has more than %d optional variables in its path", maxOptional)
			}
		}
	}
	for _, c := range choices {
		f, err := newForm(c)
		if err != nil {
			return err
		}
		for _, fuller := range t.forms {
			if r := comparePaths([]form{fuller}, []form{f}); r.overlap && (r.onlyA || !r.onlyB) {
				return fmt.Errorf("is ambiguous: its optional variables can match %q in two ways", r.example)
			}
		}
		t.forms = append(t.forms, f)
	}
	return nil
}

func newForm(pieces []piece) (form, error) {
	f := form{segments: make([]segment, 1), span: -1}
	for _, p := range pieces {
		if p.variable == nil {
			f.addLiteral(p.text)
			continue
		}
		s, next := &f.segments[len(f.segments)-1], slot{variable: p.variable}
		if s.slots != nil {
			before := s.slots[len(s.slots)-1]
			at := strings.LastIndexAny(before.after, separators)
			if at < 0 || p.spans {
				return f, fmt.Errorf("is ambiguous: nothing marks where %s ends and %s begins; put a slash between them", before.name, p.name)
			}
			next.stop = before.after[at]
		}
		if p.spans {
			if f.span >= 0 {
				return f, errors.New("is ambiguous: only one variable can span slashes")
			}
			f.span = len(f.segments) - 1
		}
		s.slots = append(s.slots, next)
	}
	return f, nil
}

func (f *form) addLiteral(text string) {
	parts := strings.Split(text, "/")
	if s := &f.segments[len(f.segments)-1]; s.slots == nil {
		s.prefix += parts[0]
	} else {
		s.slots[len(s.slots)-1].after += parts[0]
	}
	for _, part := range parts[1:] {
		f.segments = append(f.segments, segment{prefix: part})
	}
}

// A capture is a variable's value, still escaped.
type capture struct {
	*variable
	text string
}

// matchPath appends the values of the fullest form that matches.
func (t *Template) matchPath(dst []capture, path string) ([]capture, bool) {
	for _, f := range t.forms {
		if captures, ok := f.match(dst, path); ok {
			return captures, true
		}
	}
	return nil, false
}

func (f form) match(dst []capture, path string) (_ []capture, ok bool) {
	for i, s := range f.segments {
		following, end := len(f.segments)-1-i, len(path)
		switch {
		case i == f.span:
			for ; following > 0 && end >= 0; following-- {
				end = strings.LastIndexByte(path[:end], '/')
			}
		case following > 0:
			end = strings.IndexByte(path, '/')
		case strings.Contains(path, "/"):
			return nil, false
		}
		if end < 0 {
			return nil, false
		}
		if dst, ok = s.match(dst, path[:end]); !ok {
			return nil, false
		}
		path = path[min(end+1, len(path)):]
	}
	return dst, true
}

// match works from the right, and leaves the first variable what remains.
func (s segment) match(dst []capture, text string) ([]capture, bool) {
	text, ok := strings.CutPrefix(text, s.prefix)
	for i := len(s.slots) - 1; ok && i >= 0; i-- {
		v, start := s.slots[i], 0
		text, ok = strings.CutSuffix(text, v.after)
		if i > 0 {
			before := s.slots[i-1].after
			start = strings.LastIndexByte(text, v.stop) + len(before) - strings.LastIndexByte(before, v.stop)
		}
		if !ok || start >= len(text) || !v.spans && strings.Contains(text[start:], "/") {
			return nil, false
		}
		dst, text = append(dst, capture{v.variable, text[start:]}), text[:start]
	}
	return dst, ok && text == ""
}
