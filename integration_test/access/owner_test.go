package access_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/internal/wiretest"
	"github.com/mcpipe/mcpipe/internal/wiretest/wire"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// authInside runs test with servers that have Auth only in a mounted server, whose tools start with in_.
func authInside(t *testing.T, test func(t *testing.T, outer *mcpipe.Server)) {
	everybody := around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		req.SetCaller(&pipeline.Caller{Subject: "service"})
		return next.ServeMCP(ctx, req)
	})
	for name, mount := range map[string]func(outer, inner *mcpipe.Server){
		"mounted": func(outer, inner *mcpipe.Server) { outer.Mount("in_", inner) },
		"two deep": func(outer, inner *mcpipe.Server) {
			middle := newServer(t)
			middle.Mount("", inner)
			outer.Mount("in_", middle)
		},
		"after a server that has one caller for all": func(outer, inner *mcpipe.Server) {
			outer.Mount("all_", newServer(t, everybody))
			outer.Mount("in_", inner)
		},
	} {
		t.Run(name, func(t *testing.T) {
			outer, inner := newServer(t), newServer(t, tokenAuth)
			task := says("task", "the result")
			task.Task = handlers.TaskRequired
			inner.MustAdd(task, fixed("in://a"), handlers.Tool[none, string]{Name: "ask", Func: func(ctx context.Context, _ none) (string, error) {
				err := handlers.Ask(ctx, &handlers.Form[struct{ Name string }]{Message: "Who?"})
				return "the result for " + tenantOf(ctx), err
			}})
			mount(outer, inner)
			test(t, outer)
		})
	}
}

// post sends a message with a token, and with more headers as names and values.
func post(t *testing.T, to wire.Endpoint, token, message string, headers ...string) *wire.Response {
	t.Helper()
	response, err := to.Do(t.Context(), http.MethodPost, message, append(wiretest.Bearer(token), headers...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(response.Close)
	return response
}

func withTasks(method string, params object) string {
	params["_meta"] = object{protocol.MetaClientCapabilities: object{"extensions": object{protocol.ExtensionTasks: object{}}}}
	return wire.Encode(wire.Stateless, "1", method, params)
}

func TestATaskBelongsToTheCallerOfAMountedServer(t *testing.T) {
	authInside(t, func(t *testing.T, outer *mcpipe.Server) {
		to := wire.Endpoint{URL: wiretest.Serve(t, outer).URL}
		id := post(t, to, "acme", withTasks(protocol.MethodCallTool, object{"name": "in_task"})).Message().Get("result", "taskId")
		for _, method := range []string{protocol.MethodGetTask, protocol.MethodUpdateTask, protocol.MethodCancelTask} {
			for _, token := range []string{"globex", "", "wrong"} {
				got := post(t, to, token, withTasks(method, object{"taskId": id})).Rest()
				has(t, got, "error")
				equal(t, got, post(t, to, token, withTasks(method, object{"taskId": "absent"})).Rest())
			}
		}
		listen := withTasks(protocol.MethodListen, object{"notifications": object{"taskIds": []string{id}}})
		has(t, post(t, to, "globex", listen).Message(), "acknowledged", "!"+id)
		has(t, post(t, to, "acme", listen).Message(), "acknowledged", id)
		result, err := signIn(t, outer, "acme").AwaitTask(t.Context(), id)
		has(t, []any{err, result != nil && result.Content[0].Text == "the result"}, "<nil> true")
	})
}

func TestAQuestionBelongsToTheCallerOfAMountedServer(t *testing.T) {
	authInside(t, func(t *testing.T, outer *mcpipe.Server) {
		to := wire.Endpoint{URL: wiretest.Serve(t, outer).URL}
		asked := post(t, to, "acme", wire.Encode(wire.Stateless, "1", protocol.MethodCallTool, object{"name": "in_ask"})).Message()
		key := strings.Split(asked.Get("result", "inputRequests"), `"`)[1]
		answer := wire.Encode(wire.Stateless, "2", protocol.MethodCallTool, object{"name": "in_ask", "requestState": asked.Get("result", "requestState"),
			"inputResponses": object{key: object{"action": "accept", "content": object{"Name": "x"}}}})
		has(t, post(t, to, "globex", answer).Rest(), "requestState", "!the result")
		has(t, post(t, to, "acme", answer).Rest(), "the result for acme")
	})
}

func TestASessionBelongsToTheCallerOfAMountedServer(t *testing.T) {
	request := func(method string, params object) string { return wire.Encode(wire.Handshake, "1", method, params) }
	authInside(t, func(t *testing.T, outer *mcpipe.Server) {
		to := wire.Endpoint{URL: wiretest.Serve(t, outer).URL}
		openers := []string{"acme", ""}
		if strings.Contains(t.Name(), "one_caller_for_all") { // there, no client is anonymous
			openers = openers[:1]
		}
		for _, opener := range openers {
			id := post(t, to, opener, request(protocol.MethodInitialize, wire.Initialize(wire.Handshake))).Header.Get(protocol.HeaderSession)
			in := []string{protocol.HeaderSession, id}
			has(t, post(t, to, "acme", request(protocol.MethodSubscribe, object{"uri": "in://a"}), in...).Rest(), "result")
			for _, method := range []string{protocol.MethodListSubscriptions, protocol.MethodUnsubscribe, protocol.MethodReadResource} {
				equal(t, post(t, to, "globex", request(method, object{"uri": "in://a"}), in...).StatusCode, http.StatusNotFound)
			}
			for _, method := range []string{http.MethodGet, http.MethodDelete} {
				response, err := to.Do(t.Context(), method, "", append(wiretest.Bearer("globex"), in...)...)
				if err != nil {
					t.Fatal(err)
				}
				response.Close()
				equal(t, response.StatusCode, http.StatusNotFound)
			}
			has(t, post(t, to, "acme", request(protocol.MethodListSubscriptions, nil), in...).Rest(), "in://a")
		}
		for _, transport := range transports[:3] {
			c := connect(t, outer, client.Options{Transport: transport, Version: protocol.V20251125, Header: http.Header{"Authorization": {"Bearer acme"}},
				Elicit: func(context.Context, protocol.ElicitParams) (protocol.ElicitResult, error) {
					return protocol.ElicitResult{Action: protocol.ActionAccept, Content: []byte(`{"Name":"x"}`)}, nil
				}})
			has(t, reply(t.Context(), c, protocol.MethodCallTool, object{"name": "in_ask"}), "the result for acme")
		}
	})
}

func TestAnOwnerWhoseTokenFailsIsAskedForAnother(t *testing.T) {
	var limited atomic.Int32
	outer, inner := newServer(t), newServer(t, tokenAuth, around(func(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (pipeline.Result, error) {
		if !req.IsControl() {
			limited.Add(1)
		}
		return next.ServeMCP(ctx, req)
	}))
	outer.Mount("in_", inner)
	to := wire.Endpoint{URL: wiretest.Serve(t, outer).URL}
	id := post(t, to, "acme", wire.Encode(wire.Handshake, "1", protocol.MethodInitialize, wire.Initialize(wire.Handshake))).Header.Get(protocol.HeaderSession)
	ping := wire.Encode(wire.Handshake, "2", protocol.MethodPing, nil)
	equal(t, post(t, to, "acme", ping, protocol.HeaderSession, id).StatusCode, http.StatusOK)
	equal(t, post(t, to, "stale", ping, protocol.HeaderSession, id).StatusCode, http.StatusUnauthorized)
	equal(t, post(t, to, "stale", withTasks(protocol.MethodGetTask, object{"taskId": "any"})).StatusCode, http.StatusUnauthorized)
	equal(t, limited.Load(), 0)
}

func TestAStreamGetsNoTaskAfterAMountedServerRefusesItsToken(t *testing.T) {
	for _, revoke := range []bool{false, true} {
		var revoked atomic.Bool
		verifier := middleware.VerifierFunc(func(context.Context, string) (*pipeline.Caller, error) {
			if revoked.Load() {
				return nil, middleware.ErrInvalidToken
			}
			return acme, nil
		})
		outer, inner, finish := newServer(t), newServer(t, middleware.Auth(middleware.AuthOptions{Verifier: verifier})), make(chan none)
		inner.MustAdd(handlers.Tool[none, string]{Name: "task", Task: handlers.TaskRequired, Func: func(context.Context, none) (string, error) {
			<-finish
			return "the result", nil
		}})
		outer.Mount("in_", inner)
		to := wire.Endpoint{URL: wiretest.Serve(t, outer).URL}
		id := post(t, to, "acme", withTasks(protocol.MethodCallTool, object{"name": "in_task"})).Message().Get("result", "taskId")
		stream := post(t, to, "acme", withTasks(protocol.MethodListen, object{"notifications": object{"taskIds": []string{id}}}))
		has(t, stream.Message(), "acknowledged", id)
		revoked.Store(revoke)
		close(finish)
		last := stream.Message()
		for last.Get("params", "status") == "working" {
			last = stream.Message()
		}
		if revoke {
			has(t, last, "error", "!the result")
		} else {
			has(t, last, "the result")
		}
	}
}

func TestATaskThatNobodyCouldOwnIsRefused(t *testing.T) {
	outer, inner := newServer(t), newServer(t, middleware.ForMethods(tokenAuth, protocol.MethodCallTool))
	task := says("task", "the result")
	task.Task = handlers.TaskRequired
	inner.MustAdd(task)
	outer.Mount("in_", inner)
	has(t, call(t, signIn(t, outer, "acme"), "in_task", nil), "for every method", "!the result")
}

func TestAQuestionBelongsToACallerThatOnlyCallsHave(t *testing.T) {
	outer, inner := newServer(t, middleware.Confirm), newServer(t, middleware.ForMethods(tokenAuth, protocol.MethodCallTool))
	inner.MustAdd(handlers.Tool[none, string]{Name: "ask", Annotations: protocol.ToolAnnotations{Destructive: new(true)},
		Func: func(ctx context.Context, _ none) (string, error) {
			err := handlers.Ask(ctx, &handlers.Form[struct{ Name string }]{Message: "Who?"})
			return "the result for " + tenantOf(ctx), err
		}})
	outer.Mount("in_", inner)
	to := wire.Endpoint{URL: wiretest.Serve(t, outer).URL}
	message := wire.Encode(wire.Stateless, "1", protocol.MethodCallTool, object{"name": "in_ask"})
	for _, content := range []object{{"confirm": true}, {"Name": "x"}} { // Confirm asks first, and then the function
		asked := post(t, to, "acme", message).Message()
		key := strings.Split(asked.Get("result", "inputRequests"), `"`)[1]
		message = wire.Encode(wire.Stateless, "1", protocol.MethodCallTool, object{"name": "in_ask", "requestState": asked.Get("result", "requestState"),
			"inputResponses": object{key: object{"action": "accept", "content": content}}})
		has(t, post(t, to, "globex", message).Rest(), "requestState", "!the result", "!Who?")
	}
	has(t, post(t, to, "acme", message).Rest(), "the result for acme")
}
