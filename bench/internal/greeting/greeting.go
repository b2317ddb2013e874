// Package greeting is what the programs in ../../start serve. They do without
// the package fixture, whose table takes longer to fill than they take to start.
package greeting

import (
	"flag"
	"strconv"
)

// Description describes every tool.
const Description = "Greets a person."

// In is the input of every tool.
type In struct {
	Name  string   `json:"name"`
	Times *int     `json:"times,omitempty"`
	Tags  []string `json:"tags,omitempty"`
}

// Out is the output of every tool.
type Out struct {
	Text string `json:"text"`
}

// Greet is the logic of every tool.
func Greet(in In) Out { return Out{"Hello, " + in.Name} }

// ToolNames parses the command line, and returns the names of the tools to serve.
func ToolNames() []string {
	count := flag.Int("tools", 1, "how many tools to serve")
	flag.Parse()
	names := make([]string, *count)
	for i := range names {
		names[i] = "greet" + strconv.Itoa(i)
	}
	return names
}
