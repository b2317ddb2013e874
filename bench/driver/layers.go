package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

// layerGoal is the most that a request through a layer may cost, in multiples of the plain one.
const layerGoal = 1.3

func layersGroup() group {
	g := group{name: "layers", baseLabel: "plain", label: "layered"}
	add := func(name string, plain, layered workload) {
		g.rows = append(g.rows, row{name: name, base: &plain, work: layered, goal: layerGoal})
	}
	for _, via := range []string{"source", "dynamic", "mount", "search"} {
		for _, tools := range []int{10, 1000} {
			add(fmt.Sprintf("%s-call-%d/http", via, tools), callVia("plain", tools), callVia(via, tools))
			add(fmt.Sprintf("%s-list-%d/http", via, tools), listVia("plain", tools), listVia(via, tools))
		}
	}
	plain := callVia("plain", 10)
	add("login-call/http", plain, plain.using(startProvider).by(signedIn(cpuPerRequest)))
	add("bolt-call/http-session", plain.session(overHTTP), plain.session(overHTTP).using(makeBoltFile))
	return g
}

// layered returns w on the program in ../layers.
func (w workload) layered(via string, tools int) workload {
	w.program = func(string) string { return "layers" }
	return w.with("-via", via, "-tools", strconv.Itoa(tools))
}

// nameVia returns the name under which a client knows a filler tool.
func nameVia(via string, i int) string {
	if via == "plain" || via == "search" {
		return fixture.FillerName(i)
	}
	return fixture.Prefix + fixture.FillerName(i)
}

func callVia(via string, tools int) workload {
	tool, arguments := nameVia(via, tools/2), record(1)
	if via == "search" {
		tool, arguments = "call_tool", object{"name": tool, "arguments": arguments}
	}
	return call(tool, arguments, `"mean":2.5`).layered(via, tools)
}

// listVia finds the last tool: in a list, or by a search where that takes the list's place.
func listVia(via string, tools int) workload {
	want := fmt.Sprintf(`"name":%q`, nameVia(via, tools-1))
	if via == "search" {
		return call("search_tools", object{"query": fmt.Sprint("the filler with number ", tools-1)}, want).layered(via, tools)
	}
	return request("tools/list", nil, want).layered(via, tools)
}

func tenfoldList(via string) row {
	return tenfold(via+"-list", func(tools int) workload { return listVia(via, tools) }, 1000)
}

// makeBoltFile is the service that gives the server a file for its sessions.
func makeBoltFile(s *server) ([]string, error) {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, func() { os.RemoveAll(dir) })
	return []string{"-bolt", filepath.Join(dir, "state.db")}, nil
}
