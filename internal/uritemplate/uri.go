package uritemplate

import (
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"
)

// reserved are the characters whose escapes may have a meaning of their own.
const reserved = "%/?#{}:@!$&'()*+,;=[]"

// normalize decodes every escape except those of keep, so that %61dmin cannot
// slip past a template for admin to a more general one. Keeping %25 means that
// values are still decoded only once.
func normalize(s, keep string) (string, error) {
	if strings.Contains(s, "\x00") || strings.Contains(s, "%00") {
		return "", errors.New("the URI holds a NUL character")
	}
	if !strings.Contains(s, "%") {
		return s, nil
	}
	const hex = "0123456789ABCDEF"
	b := make([]byte, 0, len(s))
	for {
		before, after, found := strings.Cut(s, "%")
		if b = append(b, before...); !found {
			return string(b), nil
		}
		digits := after[:min(2, len(after))]
		c, err := strconv.ParseUint(digits, 16, 8)
		if err != nil || len(digits) < 2 {
			return "", fmt.Errorf("the URI has the bad escape %q", "%"+digits)
		}
		if s = after[2:]; strings.IndexByte(keep, byte(c)) >= 0 {
			b = append(b, '%', hex[c>>4], hex[c&15])
		} else {
			b = append(b, byte(c))
		}
	}
}

// members yields the query's keys and values, then the fragment. The tail is
// empty or starts with ? or #.
func members(tail string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		query, fragment, hasFragment := strings.Cut(tail, "#")
		for member := range strings.SplitSeq(strings.TrimPrefix(query, "?"), "&") {
			if key, value, _ := strings.Cut(member, "="); member != "" && !yield(key, value) {
				return
			}
		}
		if hasFragment {
			yield(fragmentKey, fragment)
		}
	}
}

// matchParams reports whether tail has every member that t requires.
func (t *Template) matchParams(tail string) bool {
	for _, p := range t.params {
		found := !p.required()
		for key, value := range members(tail) {
			if found {
				break
			}
			if key == p.key {
				value, _ = url.PathUnescape(value) // normalize has seen the escapes
				found = p.variable != nil || value == p.value
			}
		}
		if !found {
			return false
		}
	}
	return true
}

// bind decodes the values of a URI that t matches.
func (t *Template) bind(captures []capture, tail string) (url.Values, error) {
	vars := make(url.Values, len(t.vars))
	backing := make([]string, len(captures))
	for i, c := range captures {
		values := backing[i : i+1 : i+1]
		if values[0] = c.text; c.exploded {
			values = strings.Split(c.text, "/")
		} else if c.variable == t.open && tail != "" {
			if _, err := c.decodePath(c.text); err != nil {
				return nil, err
			}
			values[0], tail = c.text+tail, ""
		}
		for j, text := range values {
			var err error
			if values[j], err = c.decodePath(text); err != nil {
				return nil, err
			}
		}
		vars[c.name] = values
	}
	if tail == "" {
		return vars, nil
	}
	return vars, t.bindParams(vars, tail)
}

func (t *Template) bindParams(vars url.Values, tail string) error {
	seen := map[*param]bool{}
	for key, text := range members(tail) {
		p := t.param(key)
		switch {
		case p == nil && key == fragmentKey:
			return fmt.Errorf("%w: %s has no fragment", ErrNoMatch, t)
		case p == nil:
			return fmt.Errorf("%w: %s has no query variable %q", ErrNoMatch, t, clip(key))
		case seen[p] && (p.variable == nil || !p.exploded):
			return fmt.Errorf("the query variable %q is repeated", key)
		}
		if seen[p] = true; p.variable != nil {
			value, err := p.decode(text)
			if err != nil {
				return err
			}
			vars.Add(p.name, value)
		}
	}
	return nil
}

func (v *variable) decode(text string) (string, error) {
	value, err := url.PathUnescape(text)
	if err != nil {
		return "", fmt.Errorf("the value of %s has a bad escape: %w", v.name, err)
	}
	if !utf8.ValidString(value) {
		return "", fmt.Errorf("the value of %s is not valid UTF-8", v.name)
	}
	return value, nil
}

func (v *variable) decodePath(text string) (string, error) {
	value, err := v.decode(text)
	if strings.Contains(value, "..") {
		for segment := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == '/' || r == '\\' }) {
			if segment == ".." {
				return "", fmt.Errorf(`the value of %s has a ".." segment`, v.name)
			}
		}
	}
	return value, err
}

func clip(s string) string {
	const limit = 200
	if len(s) > limit {
		return strings.ToValidUTF8(s[:limit], "") + "…"
	}
	return s
}
