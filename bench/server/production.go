package main

import (
	"io"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
	"github.com/mcpipe/mcpipe/bench/internal/tools"
	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/middleware/jwt"
	"github.com/mcpipe/mcpipe/middleware/otel"
	"github.com/mcpipe/mcpipe/pipeline"
)

// production returns the middleware that a deployed server typically has.
func production(keysURL string) ([]pipeline.Middleware, error) {
	verifier, err := jwt.New(jwt.Options{
		Issuer: fixture.Issuer, Audience: fixture.Audience, KeysURL: keysURL, Algorithms: []string{"RS256"},
	})
	if err != nil {
		return nil, err
	}
	logger := zerolog.New(io.Discard).With().Timestamp().Logger()
	return []pipeline.Middleware{
		otel.Metrics(metric.NewMeterProvider(metric.WithReader(metric.NewManualReader()))), // with no reader, the SDK would record nothing
		middleware.Log(middleware.LogOptions{Logger: &logger}),
		middleware.Auth(middleware.AuthOptions{Verifier: verifier}),
		middleware.RateLimit("bench", middleware.Rate{Limit: 10_000_000, Per: time.Second}),
		middleware.Filter(middleware.TagNeedsRole(tools.AdminTag, "admin")),
	}, nil
}
