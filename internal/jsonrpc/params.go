package jsonrpc

import (
	"errors"
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/protocol"
)

// InputParams are what a repeated request, or tasks/update, adds to its parameters.
type InputParams struct {
	Answers map[string]jsontext.Value `json:"inputResponses,omitzero"`
	State   string                    `json:"requestState,omitzero"`
}

// CancelledParams are the parameters of notifications/cancelled.
type CancelledParams struct {
	RequestID protocol.ID `json:"requestId"`
	Reason    string      `json:"reason,omitzero"`
}

// ListenParams are the parameters of subscriptions/listen and of its acknowledgement.
type ListenParams struct {
	Notifications *protocol.Interests `json:"notifications"`
	Meta          Subscription        `json:"_meta,omitzero"`
}

// A Subscription is the _meta that ties a notification to a subscriptions/listen request.
type Subscription struct {
	ID protocol.ID `json:"io.modelcontextprotocol/subscriptionId"`
}

// ChangeParams are the parameters of the notifications that announce a changed
// resource, list or task.
type ChangeParams struct {
	URI string `json:"uri,omitzero"`
	*protocol.Task
	Meta Subscription `json:"_meta,omitzero"`
}

// AppendJSON encodes p, which one announcement may do for thousands of clients.
func (p *ChangeParams) AppendJSON(dst []byte, v protocol.Version) ([]byte, error) {
	o := encode.Begin(dst)
	if p.Task != nil {
		o.Keep(p.Task.AppendJSON(dst, v))
		if o.Err != nil {
			return dst, o.Err
		}
		o.Buf = o.Buf[:len(o.Buf)-1]
	}
	o.Optional("uri", p.URI)
	if !p.Meta.ID.IsZero() {
		o.Raw("_meta", "{")
		o.Key(protocol.MetaSubscriptionID)
		o.Buf = p.Meta.ID.AppendJSON(o.Buf)
		o.Keep(o.End())
	}
	return o.End()
}

// appendProgress encodes p, which a call may do for each turn of a tight loop.
func appendProgress(dst []byte, p *protocol.ProgressParams) ([]byte, error) {
	if p == nil || !isFinite(p.Progress) || !isFinite(p.Total) {
		return dst, errors.New("a progress report needs finite numbers")
	}
	o := encode.Begin(dst)
	o.Key("progressToken")
	o.Buf = p.Token.AppendJSON(o.Buf)
	o.Key("progress")
	o.Buf = jsontext.AppendFloat(o.Buf, p.Progress, 64)
	if p.Total != 0 {
		o.Key("total")
		o.Buf = jsontext.AppendFloat(o.Buf, p.Total, 64)
	}
	o.Optional("message", p.Message)
	return o.End()
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// UnsupportedVersion returns an [protocol.ErrUnsupportedVersion] that lists the supported ones.
func UnsupportedVersion(requested protocol.Version) *protocol.Error {
	return protocol.ErrUnsupportedVersion.Withf("unsupported protocol version %.40q; supported: %s", requested, protocol.Versions()).
		WithData(map[string]any{"requested": requested, "supported": protocol.Versions()})
}
