package mcptest

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/internal/seal"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
	"github.com/mcpipe/mcpipe/state"
)

// A Request is what [Through] gives to a middleware. The zero value is an
// anonymous call, over HTTP, of a tool named "tool" that takes any arguments.
type Request struct {
	Caller  *pipeline.Caller
	Header  http.Header
	Version protocol.Version // the newest by default

	// Tool, Tags, Metadata and Annotations describe the one tool that exists.
	Tool        string
	Tags        []string
	Metadata    map[string]string
	Annotations protocol.ToolAnnotations
	Arguments   any

	// Method and Params, if set, are sent in place of a call of the tool.
	Method string
	Params any

	// Next stands in for the handler. By default the tool answers "ok", tools/list
	// lists it, and any other method gets the empty result.
	Next pipeline.HandlerFunc
}

// An Outcome is what came of [Through].
type Outcome struct {
	// Result and Err are what the middleware returned.
	Result pipeline.Result
	Err    error
	// Calls counts how often the handler was reached.
	Calls int
	// Context is what the handler last got, or nil.
	Context context.Context
	// Request holds what the middleware set, such as the caller and metadata.
	Request *pipeline.Request
}

// Through passes one request through one middleware, with no server around it. It
// panics if the Request cannot be built, as [httptest.NewRequest] does. The
// middleware sees the values of ctx, and a [state.Backend] of its own unless ctx
// has one.
func Through(ctx context.Context, middleware pipeline.Middleware, r Request) Outcome {
	var mu sync.Mutex // a middleware may leave the handler running
	var outcome Outcome
	reach := func(next pipeline.Handler) pipeline.Handler {
		if r.Next != nil {
			next = r.Next
		}
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			mu.Lock()
			outcome.Calls++
			outcome.Context = ctx
			mu.Unlock()
			return next.ServeMCP(ctx, req)
		})
	}
	mux := handlers.NewMux(handlers.MuxOptions{})
	r.Tool = cmp.Or(r.Tool, "tool")
	must(mux.Add(handlers.Tool[map[string]any, string]{
		Name: r.Tool, Tags: r.Tags, Metadata: r.Metadata, Annotations: r.Annotations, Use: []pipeline.Middleware{reach},
		Func: func(context.Context, map[string]any) (string, error) { return "ok", nil },
	}))
	server := &catalog.Server{
		Public:  pipeline.Server{Info: protocol.Implementation{Name: "mcptest"}, Logger: wiring.DefaultLogger()},
		Catalog: catalog.Of(mux),
		Values:  state.WithBackend(context.Background(), state.NewMemory()),
	}
	sealer, err := seal.New(nil, state.NewMemory(), time.Hour)
	must(err)
	wiring.Of(&server.Public).Sealer = sealer
	end := catalog.EndOfMiddleware(pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		switch req.Method {
		case protocol.MethodCallTool:
			return mux.ServeMCP(ctx, req)
		case protocol.MethodListTools:
			return reach(mux).ServeMCP(ctx, req)
		}
		return reach(pipeline.HandlerFunc(nothing)).ServeMCP(ctx, req)
	}))
	server.Handler = middleware(pipeline.Chain()(end))
	ctx, req := r.build(ctx, server)
	result, err := server.Handler.ServeMCP(ctx, req)
	mu.Lock()
	defer mu.Unlock()
	return Outcome{result, err, outcome.Calls, outcome.Context, req}
}

func nothing(context.Context, *pipeline.Request) (pipeline.Result, error) {
	return new(protocol.EmptyResult), nil
}

func (r Request) build(ctx context.Context, server *catalog.Server) (context.Context, *pipeline.Request) {
	if r.Method = cmp.Or(r.Method, protocol.MethodCallTool); r.Method == protocol.MethodCallTool && r.Params == nil {
		r.Params = map[string]any{"name": r.Tool, "arguments": r.Arguments}
	}
	id := protocol.IntID(1)
	if strings.HasPrefix(r.Method, "notifications/") || strings.HasPrefix(r.Method, "mcpipe/") {
		id = protocol.ID{}
	}
	data, err := jsonrpc.AppendRequest(nil, id, r.Method, r.Params)
	must(err)
	var msg jsonrpc.Message
	if fault := msg.Parse(data, len(data)); fault != nil {
		must(fault)
	}
	if r.Caller != nil {
		ctx = pipeline.WithCaller(ctx, r.Caller)
	}
	ctx, req := server.NewRequest(ctx, &msg)
	req.Version, req.Transport = cmp.Or(r.Version, protocol.Versions()[0]), pipeline.TransportHTTP
	req.HTTP = httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/", nil)
	for name, values := range r.Header {
		req.HTTP.Header[http.CanonicalHeaderKey(name)] = values
	}
	return ctx, req
}

func must(err error) {
	if err != nil {
		panic("mcptest: " + err.Error())
	}
}
