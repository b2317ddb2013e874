package schema

import (
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// kinds is a set of JSON Schema types. The empty set admits every value.
type kinds uint8

const (
	kindString kinds = 1 << iota
	kindInteger
	kindNumber
	kindBoolean
	kindArray
	kindObject
	kindNull
)

var kindNames = [...]string{"string", "integer", "number", "boolean", "array", "object", "null"}

func (k kinds) admits(other kinds) bool { return k == 0 || k&other != 0 }

func (k kinds) String() string {
	var names []string
	for i, name := range kindNames {
		if k&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// kindOf returns the types that a value which starts with b may have.
func kindOf(b byte) kinds {
	switch b {
	case '"':
		return kindString
	case 't', 'f':
		return kindBoolean
	case '[':
		return kindArray
	case '{':
		return kindObject
	case 'n':
		return kindNull
	}
	return kindInteger | kindNumber
}

// A node is what the checker knows about one place in a document.
type node struct {
	kinds    kinds
	nullable bool  // null passes, whatever the rest says
	opaque   bool  // nothing inside needs a look
	ref      *node // stands in for this node
	name     string

	enum    []jsontext.Value
	enumSet map[string]bool // strings unquoted, numbers as numberKey has them

	bits       int // of the Go number that receives the value; 0 if unknown
	unsigned   bool
	bounds     []bound
	multipleOf *number

	textual  bool // some rule needs the string's content
	length   span
	pattern  *regexp.Regexp
	format   *jsonschema.Format
	encoding encoding
	quoted   *node // the value inside the string, for the option ",string"

	prefix []*node
	items  *node
	count  span
	unique bool

	fields []*field
	byName map[string]*field
	wanted int   // fields that are required or have a default
	others *node // for members that are not fields; nil refuses them
	keys   *mapKey
}

// anything passes every value unread.
var anything = &node{opaque: true}

// A span bounds a length. Its zero value admits every length.
type span struct {
	min, max int
	capped   bool
}

// An encoding is a form that a string needs in order to decode.
type encoding uint8

const (
	encodingBase64 encoding = iota + 1
	encodingTime
)

// A field is a named member of an object.
type field struct {
	name     string
	quoted   string
	index    int
	node     *node
	required bool
	dropNull bool
	fill     jsontext.Value // the default
	notes    object         // keywords that a derived schema adds to the node's own
}

func (f *field) wanted() bool { return f.required || f.fill != nil }

func (n *node) addField(f *field) {
	f.quoted, f.index = string(quote(f.name)), len(n.fields)
	if n.byName == nil {
		n.byName = map[string]*field{}
	}
	n.fields, n.byName[f.name] = append(n.fields, f), f
	if f.wanted() {
		n.wanted++
	}
}

func (n *node) target() *node {
	for n.ref != nil {
		n = n.ref
	}
	return n
}

// expected names the values that n admits, for a fault.
func (n *node) expected() string {
	if n = n.target(); n.enum != nil {
		return "one of " + clip(string(array(n.enum)), maxMessage)
	}
	if n.kinds == 0 {
		return "any value"
	}
	return n.kinds.String()
}
