package proxy

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

const notifyRootsChanged = "notifications/roots/list_changed"

var (
	plainMethod = regexp.MustCompile(`^[A-Za-z0-9$_][A-Za-z0-9$_./-]{0,255}$`)
	// ofMCP matches the methods of any revision, however they are spelt. As custom
	// methods they could reach an item that a filter hides, or another client's task.
	ofMCP = regexp.MustCompile(`(?i)^(notifications?[^a-z0-9])?[^a-z0-9]*(tools?|resources?|prompts?|tasks?|completion|subscriptions?|logging|sampling|elicitation|roots|` +
		`server|initialized?|ping|cancelled|progress|message|rpc|mcpipe)([^a-z0-9]|$)`)
)

// findMethod returns the entry of a custom method. No list names those, so any name
// is passed on that has the prefix of an upstream, or that can only be meant for one.
func (p *Proxy) findMethod(name string) *pipeline.Entry {
	entry := &pipeline.Entry{Target: pipeline.Target{Item: &pipeline.Item{Kind: pipeline.KindMethod, Name: name}}, Fallback: true}
	if name == notifyRootsChanged {
		entry.Handler = pipeline.HandlerFunc(p.rootsChanged)
		return entry
	}
	u := p.upstreamOfMethod(name)
	if u == nil {
		return nil
	}
	own := strings.TrimPrefix(name, u.prefix)
	if !plainMethod.MatchString(own) || ofMCP.MatchString(own) {
		return nil
	}
	entry.Metadata = map[string]string{"upstream": u.Name, "name": own}
	entry.Handler = &method{u, own}
	return entry
}

func (p *Proxy) upstreamOfMethod(name string) (found *upstream) {
	upstreams := p.all()
	for _, u := range upstreams {
		matches := strings.HasPrefix(name, u.prefix) && (u.prefix != "" || len(upstreams) == 1)
		if matches && (found == nil || len(u.prefix) > len(found.prefix)) {
			found = u
		}
	}
	return found
}

// rootsChanged passes on that a client's roots have changed, to the sessions that it has.
func (p *Proxy) rootsChanged(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	return nil, errors.Join(gather(p.all(), func(u *upstream) error {
		conn, err := u.acquire(ctx, req)
		if err != nil {
			return nil //nolint:nilerr // its next session asks for the roots anyway
		}
		defer conn.release()
		if conn.version.Stateless() {
			return nil
		}
		return conn.client.Notify(ctx, notifyRootsChanged, nil)
	})...)
}

// A method is a custom method or notification of an upstream, under the name that it has there.
type method struct {
	upstream *upstream
	own      string
}

// ServeMCP sends the message upstream once.
func (m *method) ServeMCP(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
	var params withMeta
	if raw := req.Params().Raw; raw != nil && json.Unmarshal(raw, &params) != nil {
		return nil, protocol.ErrInvalidParams.Withf("the params of %s must be an object, as must their _meta", req.Method)
	}
	conn, err := m.upstream.acquire(ctx, req)
	if err != nil {
		if next := m.upstream.successor.Load(); next != nil {
			return (&method{next, m.own}).ServeMCP(ctx, req)
		}
		return nil, m.upstream.unavailable(ctx, err)
	}
	defer conn.release()
	c := &call{ctx: ctx, req: req, conn: conn}
	c.Method, c.Params, c.OnNotification = m.own, params.Rest, c.notified
	c.prepareMeta(params.Meta)

	var result pipeline.Result
	if req.ID.IsZero() {
		err = conn.client.Notify(ctx, m.own, encode(withMeta{c.Params, c.Meta}))
	} else {
		result, err = c.sendCustom()
	}
	if errors.Is(err, protocol.ErrMethodNotFound) { // in the words that a hidden method gets
		return nil, protocol.ErrMethodNotFound.Withf("method not found: %.100q", req.Method)
	}
	if err != nil {
		return nil, conn.failure(ctx, err)
	}
	return result, nil
}

func (c *call) sendCustom() (pipeline.Result, error) {
	response, err := c.conn.client.Send(c.ctx, &c.Request)
	if err != nil {
		return nil, err
	}
	data, err := withoutMeta(response.Raw, protocol.MetaServerInfo)
	return protocol.RawResult(data), err
}

// A withMeta is the params or the result of any method.
type withMeta struct {
	Rest map[string]jsontext.Value `json:",embed"`
	Meta map[string]jsontext.Value `json:"_meta,omitempty"`
}

// withoutMeta returns a result without one member of its _meta.
func withoutMeta(result jsontext.Value, key string) (jsontext.Value, error) {
	var members withMeta
	if err := json.Unmarshal(result, &members); err != nil {
		return nil, err
	}
	delete(members.Meta, key)
	return encode(members), nil
}
