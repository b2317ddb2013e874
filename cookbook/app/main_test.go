package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/client"
	"github.com/mcpipe/mcpipe/mcptest"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

func TestForecast(t *testing.T) {
	mcptest.Eras(t, func(t *testing.T, v protocol.Version) {
		arguments := map[string]any{"monthly": 100, "rate": 12, "years": 10}
		// The future value of an annuity is 100 × (1.01¹²⁰ − 1) / 0.01, which is 23,004.
		want := balance{Year: 10, PaidIn: 12_000, Interest: 11_004}
		for tool, apps := range map[string]bool{"forecast_savings": false, "adjust_forecast": true} {
			got, err := mcptest.Call[forecast](t.Context(), newServer(), tool, arguments, mcptest.Options{Version: v, Apps: apps})
			if err != nil || len(got.Balances) != 10 || got.Balances[9] != want {
				t.Errorf("%s: got %+v, %v", tool, got, err)
			}
		}
		_, err := mcptest.Call[forecast](t.Context(), newServer(), "adjust_forecast", arguments, mcptest.Options{Version: v})
		if !errors.Is(err, protocol.ErrInvalidParams) || !strings.Contains(err.Error(), "unknown tool") {
			t.Errorf("a client that shows no apps got %v", err)
		}
	})
}

func TestPageIsSelfContained(t *testing.T) {
	srv := newServer()
	uri := srv.Item(pipeline.KindTool, "forecast_savings").App
	html, err := client.Read[string](t.Context(), mcptest.Connect(t, srv).Client, uri)
	if err != nil || !strings.Contains(html, script) || strings.Contains(html, "src=") || strings.Contains(html, "href=") {
		t.Errorf("got %v\n%s", err, html)
	}
}

func TestLint(t *testing.T) { mcptest.Lint(t, newServer(), mcptest.Options{Apps: true}) }
