package schema

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

const redacted = `"[redacted]"`

// Redact returns data with "[redacted]" for each writeOnly value, and for each
// member that a closed object does not know, which may be a misspelt secret.
// The data need not satisfy the schema; if it is not JSON, all of it goes.
func (s *Schema) Redact(data []byte) []byte {
	if len(data) == 0 {
		return data
	}
	s = s.compiled()
	g, err := s.graph()
	if err != nil {
		return []byte(redacted)
	}
	r := redactor{dec: jsontext.NewDecoder(bytes.NewBuffer(data), trusted...), data: data, secrets: s.secrets}
	slow := catchSlowMatch(func() { err = r.value([]*vertex{g.vertices[g.root]}, false) })
	if slow != nil || err != nil || len(bytes.Trim(data[r.dec.InputOffset():], whitespace)) > 0 {
		return []byte(redacted)
	}
	if r.out == nil {
		return data
	}
	return append(r.out, data[r.copied:]...)
}

type redactor struct {
	dec       *jsontext.Decoder
	data, out []byte
	copied    int
	secrets   bool
	budget    budget
}

// value reads one value, to which any of the schemas in set may apply.
func (r *redactor) value(set []*vertex, hide bool) error {
	var declared kinds
	set = withInPlace(set)
	for _, v := range set {
		hide = hide || v.WriteOnly
		declared |= v.kinds
	}
	// A secret may be inside JSON sent as a string, or in the wrong container.
	const containers = kindObject | kindArray
	got := kindOf(byte(r.dec.PeekKind()))
	hide = hide || r.secrets && declared&containers != 0 && got&(containers|kindString)&^declared != 0

	if hide || got&containers == 0 || len(set) == 0 {
		v, err := r.dec.ReadValue()
		if end := int(r.dec.InputOffset()); hide && err == nil {
			r.out = append(append(r.out, r.data[r.copied:end-len(v)]...), redacted...)
			r.copied = end
		}
		return err
	}
	if _, err := r.dec.ReadToken(); err != nil {
		return err
	}
	var below []*vertex
	for i := 0; r.dec.PeekKind() != '}' && r.dec.PeekKind() != ']'; i++ {
		var err error
		if below, hide, err = r.next(below[:0], set, got, i); err != nil {
			return err
		}
		if err := r.value(below, hide); err != nil {
			return err
		}
	}
	_, err := r.dec.ReadToken()
	return err
}

// next appends the schemas of a container's next value, reading its name if it
// has one, and reports whether that name is unknown.
func (r *redactor) next(dst, set []*vertex, container kinds, i int) (below []*vertex, unknown bool, err error) {
	if container == kindArray {
		for _, v := range set {
			dst = v.item(dst, i)
		}
		return withoutRepeats(dst), false, nil
	}
	token, err := r.dec.ReadToken()
	if err != nil {
		return nil, false, err
	}
	name, closed := token.String(), false
	for _, v := range set {
		dst = v.member(dst, name, &r.budget, 1)
		closed = closed || v.closed
	}
	dst = slices.DeleteFunc(dst, func(v *vertex) bool { return isFalse(v.Schema) })
	return withoutRepeats(dst), closed && len(dst) == 0, nil
}

func withoutRepeats(set []*vertex) []*vertex {
	kept := set[:0]
	for _, v := range set {
		if !slices.Contains(kept, v) {
			kept = append(kept, v)
		}
	}
	return kept
}
