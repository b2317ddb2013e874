package main

import (
	"context"
	"net/http"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
)

// This file is all that MCP adds.

type addIn struct {
	Title string `json:"title" minLength:"1" maxLength:"200"`
}

const todosURI = "todos://mine"

func (s *service) mountMCP(mux *http.ServeMux) *mcpipe.Server {
	srv := mcpipe.New("todos", "1.0.0")
	srv.Use(middleware.Auth(middleware.AuthOptions{})) // lets in only callers that are handed over
	srv.MustAdd(
		// The context has what the service's own middleware put there, so its methods work unchanged.
		handlers.Resource[[]todo]{URI: todosURI, Description: "Your todos", Func: s.list},
		handlers.Tool[addIn, todo]{Name: "add_todo", Description: "Adds a todo.", Func: func(ctx context.Context, in addIn) (todo, error) {
			added, err := s.add(ctx, in.Title)
			if err == nil { // the URI means other data to each account, so only this one is told
				_ = srv.AnnounceTo(ctx, pipeline.Audience{Caller: pipeline.FromContext(ctx).Caller().Key()}, todosURI)
			}
			return added, err
		}},
	)
	mux.Handle("/mcp", s.requireAccount(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller := &pipeline.Caller{Subject: account(r.Context())} // binds sessions to the account
		srv.ServeHTTP(w, r.WithContext(pipeline.WithCaller(r.Context(), caller)))
	})))
	return srv
}
