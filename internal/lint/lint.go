// Package lint knows what hosts refuse in a catalog of tools, often by dropping
// the whole server. The command line, mcptest and a starting server all ask it.
package lint

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/protocol"
)

// maxFindings is the most that is reported for one schema.
const maxFindings = 100

// A Finding is a place where a tool breaks a [Rule].
type Finding struct {
	Tool string `json:"tool"`
	// Path is a JSON Pointer into the tool, such as /inputSchema/properties/tags.
	Path string `json:"path"`
	Rule `json:",embed"`
}

// String returns one line that names the tool, the host and the fix.
func (f Finding) String() string {
	return fmt.Sprintf("tool %q at %q: %s (refused by %s); %s", f.Tool, f.Path, f.Problem, f.Host, f.Fix)
}

var nameCharacters = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

func isPortablePropertyName(name string) bool {
	return len(name) <= 64 && nameCharacters.MatchString(name)
}

func isPortableToolName(name string) bool {
	return isPortablePropertyName(name) && !strings.Contains(name, ".")
}

// Tools returns the findings for the tools of one server, in their order.
func Tools(tools []protocol.Tool) []Finding {
	var findings []Finding
	seen := make(map[string]bool, len(tools))
	inputs, outputs := map[string][]Finding{}, map[string][]Finding{}
	for _, tool := range tools {
		if !isPortableToolName(tool.Name) {
			findings = append(findings, Finding{tool.Name, "/name", toolName})
		}
		if seen[tool.Name] {
			findings = append(findings, Finding{tool.Name, "/name", repeatedName})
		}
		seen[tool.Name] = true
		if strings.TrimSpace(tool.Description) == "" {
			findings = append(findings, Finding{tool.Name, "/description", noDescription})
		}
		for _, f := range slices.Concat(checkOnce(inputs, tool.InputSchema, checkInput), checkOnce(outputs, tool.OutputSchema, checkOutput)) {
			f.Tool = tool.Name
			findings = append(findings, f)
		}
	}
	return findings
}

// checkOnce returns the findings of check for a schema, which many tools may share.
func checkOnce(known map[string][]Finding, schema jsontext.Value, check func(jsontext.Value) []Finding) []Finding {
	findings, ok := known[string(schema)]
	if !ok {
		findings = check(schema)
		known[string(schema)] = findings
	}
	return findings
}
