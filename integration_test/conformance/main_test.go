package main

import (
	"testing"

	"github.com/mcpipe/mcpipe/integration_test/internal/rig"
	"github.com/mcpipe/mcpipe/integration_test/internal/suite"
)

func TestConformance(t *testing.T) {
	_, url := rig.Serve(t, rig.Build(t, "integration_test/conformance"))
	suite.Run(t, url)
}
