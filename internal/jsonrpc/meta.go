package jsonrpc

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/protocol"
)

// RequestMeta holds the reserved members of a request's _meta.
type RequestMeta struct {
	Version            protocol.Version
	ClientInfo         jsontext.Value
	ClientCapabilities jsontext.Value
	LogLevel           protocol.LogLevel
	ProgressToken      protocol.ID
}

func (p *parser) meta(meta *RequestMeta) (jsontext.Value, error) {
	raw, err := p.object(func(name []byte) error {
		value, err := p.value()
		switch string(name) {
		case protocol.MetaVersion:
			meta.Version = protocol.V20260728 // the usual one needs no new string
			if string(value) != `"`+string(protocol.V20260728)+`"` {
				meta.Version = protocol.Version(encode.Unquote(value))
			}
		case protocol.MetaClientInfo:
			meta.ClientInfo = value
		case protocol.MetaClientCapabilities:
			meta.ClientCapabilities = asObject(value)
		case protocol.MetaLogLevel:
			meta.LogLevel = protocol.LogLevel(encode.Unquote(value))
			if meta.LogLevel == "" {
				meta.LogLevel = protocol.LogLevel(encode.OrNil(value)) // no string, so no valid level
			}
		case protocol.MetaProgressToken:
			if encode.OrNil(value) != nil && meta.ProgressToken.UnmarshalJSON(value) != nil {
				p.refuse(protocol.ErrInvalidParams, "progressToken must be a string or an integer")
			}
		}
		return err
	})
	return p.wantObject("_meta", raw), err
}

// mayBeAsked looks for signs of the capabilities that questions need. It does not parse them.
func mayBeAsked(capabilities []byte) bool {
	for _, sign := range [...]string{"elicitation", "sampling", "roots", `\`} {
		if bytes.Contains(capabilities, []byte(sign)) {
			return true
		}
	}
	return false
}

// ReadMeta returns what [Message.Meta] was. A request does not keep that, since few need it again.
func (p *Params) ReadMeta() (meta RequestMeta) {
	if p.Meta == nil {
		return meta
	}
	again := parsers.Get().(*parser)
	defer again.release()
	again.start(p.Meta)
	_, _ = again.meta(&meta) // It has been parsed before.
	return meta
}

// Check reports what a request of the stateless era lacks in its _meta.
func (m *RequestMeta) Check() *protocol.Error {
	var fault *protocol.Error
	switch {
	case m.Version == "":
		fault = protocol.ErrInvalidParams.Withf("params._meta needs the string %q", protocol.MetaVersion)
	case !m.Version.Stateless() || !m.Version.Supported():
		return UnsupportedVersion(m.Version)
	case m.ClientCapabilities.Kind() != jsontext.KindBeginObject:
		fault = protocol.ErrInvalidParams.Withf("params._meta needs the object %q", protocol.MetaClientCapabilities)
	case m.LogLevel != "" && !m.LogLevel.Valid():
		fault = protocol.ErrInvalidParams.Withf("%s is not one of [debug info notice warning error critical alert emergency]", protocol.MetaLogLevel)
	default:
		return nil
	}
	return fault.WithStatus(protocol.ErrInvalidRequest.Status)
}
