package main

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// once sends each workload's request the fewest times, on any cores.
var once = rig{alone: true, rounds: 1}

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	once.ours = filepath.Join(dir, "server")
	if out, err := exec.Command("go", "build", "-o", dir, "../server", "../layers", "../start/start-ours").CombinedOutput(); err != nil {
		log.Panicf("%v: %s", err, out)
	}
	m.Run()
}

func TestEveryWorkload(t *testing.T) {
	for _, g := range allGroups() {
		for _, row := range g.rows {
			t.Run(g.name+"/"+row.name, func(t *testing.T) {
				err := once.compare(row).err
				if errors.Is(err, errNoRedis) && os.Getenv("CI") != "true" {
					t.Skip(err)
				}
				if err != nil {
					t.Fatal(err)
				}
			})
		}
	}
}

func TestWrongRepliesFail(t *testing.T) {
	unfiltered, silent, accepted := listFiltered(10), smallCall("summarize"), smallCall("summarize")
	unfiltered.flags, silent.progress, accepted.rejected = []string{"-tools", "10"}, 1, true
	refused := rejected()
	refused.rejected = false
	tokenless := smallCall("summarize").using(func(s *server) ([]string, error) {
		defer func() { s.token = "" }()
		return startIssuer(s)
	})
	for want, work := range map[string]workload{
		`lacks "mean":3.5`:     call("summarize", object{"numbers": []int{1}}, `"mean":3.5`),
		"has tool_0009":        unfiltered,
		"0 of 1 progress":      silent,
		`lacks "isError":true`: accepted,
		`has "isError":true`:   refused,
		"401":                  tokenless,
	} {
		if res := once.compare(row{work: work}); !res.missed() || !strings.Contains(res.err.Error(), want) {
			t.Errorf("got %v, want an error with %s", res.err, want)
		}
	}
}

func TestGoals(t *testing.T) {
	cost, rate := workload{metric: cpuPerRequest}, workload{metric: throughput}
	type figures = map[string]float64
	for name, c := range map[string]struct {
		result
		missed bool
	}{
		"half the cost":           {result{row: row{work: cost, goal: 2}, figures: figures{ours: 5, goSDK: 30, mcpGo: 10}}, false},
		"beats only one peer":     {result{row: row{work: cost, goal: 2}, figures: figures{ours: 6, goSDK: 30, mcpGo: 10}}, true},
		"twice the rate":          {result{row: row{work: rate, goal: 2}, figures: figures{ours: 60, goSDK: 30, mcpGo: 10}}, false},
		"outruns only one peer":   {result{row: row{work: rate, goal: 2}, figures: figures{ours: 50, goSDK: 30, mcpGo: 10}}, true},
		"linear":                  {result{row: row{base: &cost, goal: 13}, figures: figures{ours: 100, base: 10}}, false},
		"quadratic":               {result{row: row{base: &cost, goal: 13}, figures: figures{ours: 1000, base: 10}}, true},
		"nothing to compare with": {result{row: row{work: cost, goal: 2}, figures: figures{ours: 5}}, false},
		"skipped":                 {result{err: errNoRedis}, false},
	} {
		if got := c.result.missed(); got != c.missed {
			t.Errorf("%s: missed is %v", name, got)
		}
	}
}

func TestOnlyPicksGroupsAndRows(t *testing.T) {
	var names []string
	for _, g := range pick(allGroups(), regexp.MustCompile("^(two-cores|prompt/http)$")) {
		for _, row := range g.rows {
			names = append(names, row.name)
		}
	}
	if want := []string{"prompt/http", "p99/http", "throughput/http"}; !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
}
