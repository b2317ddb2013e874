// Package app tests cookbook/app in Chromium, under the official AppBridge.
package app

import (
	"cmp"
	"os"
	"testing"

	"github.com/mcpipe/mcpipe/integration_test/internal/rig"
)

// With SCREENSHOTS set to a folder, the pictures of the app are kept there.
func TestRendersAndCallsBack(t *testing.T) {
	folder := cmp.Or(os.Getenv("SCREENSHOTS"), t.TempDir())
	script := rig.Node(t, "app/app.test.mjs", rig.Build(t, "cookbook/app"), rig.FreeAddr(t), rig.Tool(t, "chromium"), folder)
	if out, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
