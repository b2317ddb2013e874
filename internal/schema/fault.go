package schema

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxFaults  = 10
	maxEcho    = 64 // bytes of a value or name that a fault repeats
	maxMessage = 400
)

// A Fault is one thing that is wrong with a document.
type Fault struct {
	// Path is as in records[3].id, and empty for the whole document.
	Path    string `json:"path"`
	Message string `json:"message"`
}

// Violations is the error of [Schema.Check].
type Violations struct {
	Faults []Fault `json:"faults"`
	// More is set when checking stopped with faults left out.
	More bool `json:"more,omitzero"`

	noRoom error // the error of the [Memory], if that ended the check
}

// Error lists each fault with its path.
func (v *Violations) Error() string {
	parts := make([]string, 0, len(v.Faults)+1)
	for _, f := range v.Faults {
		if f.Path != "" {
			f.Message = f.Path + ": " + f.Message
		}
		parts = append(parts, f.Message)
	}
	if v.More {
		parts = append(parts, "more faults follow these")
	}
	return strings.Join(parts, "\n")
}

func (v *Violations) add(path, message string) {
	if len(v.Faults) == maxFaults {
		v.More = true
		return
	}
	v.Faults = append(v.Faults, Fault{clip(path, maxMessage), clip(message, 2*maxMessage)})
}

func violation(message string) *Violations {
	return &Violations{Faults: []Fault{{Message: message}}}
}

func pathOf(steps []string) string {
	var b strings.Builder
	for _, step := range steps {
		step = clip(step, maxEcho)
		switch {
		case step != "" && strings.Trim(step, "0123456789") == "":
			b.WriteString("[" + step + "]")
		case step == "" || strings.ContainsFunc(step, needsQuotes):
			b.WriteString("[" + string(quote(step)) + "]")
		default:
			if b.Len() > 0 {
				b.WriteByte('.')
			}
			b.WriteString(step)
		}
	}
	return b.String()
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-$@…", r)
}

func joinPath(above, below string) string {
	if above == "" || below == "" || below[0] == '[' {
		return above + below
	}
	return above + "." + below
}

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit] + "…"
}

// maxName is the longest name that [Nearest] compares, as long as a tool's.
const maxName = 128

// Nearest returns the candidate that name is most likely a misspelling of, or
// "" if none is close. Ties go to the candidate that sorts first.
func Nearest(name string, candidates iter.Seq[string]) string {
	return nearest(name, candidates, min(max(len(name)/3, 1), 3))
}

func nearest(name string, candidates iter.Seq[string], limit int) (best string) {
	if len(name) > maxName {
		return ""
	}
	for c := range candidates {
		allowed := limit
		if best != "" && c >= best {
			allowed--
		}
		for allowed >= 0 && within(name, c, allowed) {
			best, limit = c, allowed
			allowed--
		}
	}
	return best
}

// within reports whether at most edits insertions, deletions, changes and swaps
// turn a into b, ignoring ASCII case.
func within(a, b string, edits int) bool {
	if len(a)-len(b) > edits || len(b)-len(a) > edits {
		return false
	}
	for a != "" && b != "" && lower(a[0]) == lower(b[0]) {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return true
	}
	if edits--; edits < 0 {
		return false
	}
	swapped := len(a) > 1 && len(b) > 1 && lower(a[0]) == lower(b[1]) && lower(a[1]) == lower(b[0])
	return within(a[1:], b[1:], edits) || within(a[1:], b, edits) || within(a, b[1:], edits) ||
		swapped && within(a[2:], b[2:], edits)
}

func lower(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}
