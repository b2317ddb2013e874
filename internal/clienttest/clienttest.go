// Package clienttest has what the tests of several packages ask of a client.
package clienttest

import (
	"strings"
	"testing"

	"github.com/mcpipe/mcpipe/client"
)

// ToolNames returns the names of the tools that c lists, in that order and with spaces between them.
func ToolNames(t testing.TB, c *client.Client) string {
	t.Helper()
	var names []string
	for tool, err := range c.Tools(t.Context()) {
		if err != nil {
			t.Fatal(err)
		}
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}
