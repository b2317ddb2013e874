package client

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/protocol"
)

// A request is what to ask, on whichever session.
type request struct {
	method string
	// These two are apart from the other params, so that a tool call needs no map. They may be nil.
	name, arguments jsontext.Value // name is of the member that [jsonrpc.NameField] gives

	params       map[string]jsontext.Value
	capabilities jsontext.Value            // if set, in place of the client's own
	logLevel     protocol.LogLevel         // likewise
	meta         map[string]jsontext.Value // added to any that params has
	paramHeaders []protocol.ParamHeader
	purpose      decode.Purpose // of its result
	progress     func(protocol.ProgressParams)
	listen       func(method string, change *changeParams) // gets what subscriptions/listen brings
	observerMeta map[string]string

	// These get what comes in the request's own HTTP response. They may be nil.
	notified func(Notification)
	answer   AnswerFunc
}

func newRequest(method string, params any) (request, error) {
	r := request{method: method}
	data, err := encode.MarshalArguments(params)
	if err != nil {
		return r, unencodable(method, err)
	}
	if json.Unmarshal(data, &r.params) != nil {
		return r, fmt.Errorf("the params of %s must encode to a JSON object, not %T", method, params)
	}
	if field := jsonrpc.NameField(method); field != "" {
		r.name, r.arguments = r.params[field], r.params["arguments"]
		delete(r.params, field)
		delete(r.params, "arguments")
	}
	return r, nil
}

// newToolCall is newRequest without reading the arguments again, which may be long.
func newToolCall(name string, arguments any) (request, error) {
	var data []byte
	var err error
	switch given := arguments.(type) {
	case nil:
		data = []byte("{}")
	case []byte:
		data, err = encode.Append(nil, jsontext.Value(given))
	case jsontext.Value:
		data, err = encode.Append(nil, given)
	default:
		data, err = encode.MarshalArguments(given)
	}
	if err != nil {
		return request{}, unencodable(protocol.MethodCallTool, err)
	}
	return request{method: protocol.MethodCallTool, name: encode.AppendString(nil, name), arguments: data}, nil
}

func unencodable(method string, cause error) error {
	return fmt.Errorf("encoding the params of %s: %w", method, cause)
}

// A member is one of a JSON object. Its value is valid JSON, or empty for null.
type member struct {
	name  string
	value jsontext.Value
}

// usualMembers is room for the members of most params, and of most _meta.
const usualMembers = 8

// encode adds to r the _meta that the revision wants. The params are valid JSON
// already, and may be long, so they are only copied.
func (s *session) encode(r request, id protocol.ID) (*outgoing, error) {
	meta, err := s.appendMeta(make([]member, 0, usualMembers), &r, id)
	if err != nil {
		return nil, err
	}
	params := appendMap(make([]member, 0, usualMembers), r.params)
	params = slices.DeleteFunc(params, func(m member) bool { return m.name == "_meta" })
	if len(r.arguments) > 0 {
		params = append(params, member{"arguments", r.arguments})
	}
	if r.name != nil {
		params = append(params, member{jsonrpc.NameField(r.method), r.name})
	}

	const envelopeBytes = 96
	head, err := jsonrpc.AppendRequest(make([]byte, 0, envelopeBytes+sizeOf(meta)+sizeOf(params)), id, r.method, nil)
	if err != nil {
		return nil, err
	}
	o := encode.Object{Buf: head[:len(head)-1]}
	o.Raw("params", "{")
	if len(meta) > 0 {
		o.Raw("_meta", "{")
		addMembers(&o, meta)
		o.Keep(o.End())
	}
	addMembers(&o, params)
	o.Keep(o.End())
	data, err := o.End()
	return &outgoing{request: r, id: id, version: s.version, data: data, done: make(chan struct{})}, err
}

func appendMap(members []member, values map[string]jsontext.Value) []member {
	for name, value := range values {
		members = append(members, member{name, value})
	}
	return members
}

func sizeOf(members []member) (size int) {
	for _, m := range members {
		size += len(`"":,`) + len(m.name) + len(m.value)
	}
	return size
}

// addMembers adds members in the order of their names. Of those with one name, it takes the last.
func addMembers(o *encode.Object, members []member) {
	slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	for i, m := range members {
		if i+1 < len(members) && members[i+1].name == m.name {
			continue
		}
		if len(m.value) == 0 {
			m.value = jsontext.Value("null")
		}
		o.Comma()
		o.Buf = append(encode.AppendString(o.Buf, m.name), ':')
		o.Buf = append(o.Buf, encode.OneLine(m.value)...)
	}
}

// appendMeta appends the members of the request's _meta. A later one takes the place of an earlier.
func (s *session) appendMeta(meta []member, r *request, id protocol.ID) ([]member, error) {
	if s.version.Stateless() && !id.IsZero() {
		meta = s.appendStatelessMeta(meta, r)
	}
	if r.progress != nil {
		meta = append(meta, member{protocol.MetaProgressToken, id.AppendJSON(nil)})
	}
	if given := r.params["_meta"]; given != nil {
		var own map[string]jsontext.Value
		if json.Unmarshal(given, &own) != nil {
			return nil, errors.New("_meta must be a JSON object")
		}
		meta = appendMap(meta, own)
	}
	meta = appendMap(meta, r.meta)
	for name, value := range r.observerMeta {
		meta = append(meta, member{name, encode.AppendString(nil, value)})
	}
	return meta, nil
}

// appendStatelessMeta appends what the client says of itself in each request of the stateless era.
func (s *session) appendStatelessMeta(meta []member, r *request) []member {
	capabilities := r.capabilities
	if capabilities == nil {
		capabilities = s.capabilities
	}
	meta = append(meta, member{protocol.MetaClientCapabilities, capabilities}, member{protocol.MetaClientInfo, s.info})
	if level := cmp.Or(r.logLevel, s.options.LogLevel); level != "" {
		meta = append(meta, member{protocol.MetaLogLevel, encode.AppendString(nil, string(level))})
	}
	return append(meta, member{protocol.MetaVersion, encode.AppendString(nil, string(s.version))})
}
