// Command driver times MCP servers side by side as separate processes. Start it
// with ../run.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"time"
)

// A rig holds the settings of a run.
type rig struct {
	ours, peers string // binaries
	alone       bool
	pin         bool
	length      time.Duration
	rounds      int
	profiles    string // a directory
}

func main() {
	log.SetFlags(0)
	r := rig{pin: true}
	flag.StringVar(&r.ours, "ours", "", "binary built from ../server")
	flag.StringVar(&r.peers, "peers", "", "binary built from ../peers")
	flag.BoolVar(&r.alone, "alone", false, "run only our server")
	flag.DurationVar(&r.length, "time", 700*time.Millisecond, "length of one measurement")
	flag.IntVar(&r.rounds, "rounds", 3, "interleaved rounds; the median is printed")
	flag.StringVar(&r.profiles, "profile", "", "directory for our server's CPU and heap profiles")
	only := flag.String("only", "", "regular expression for the names of rows or groups")
	markdown := flag.Bool("markdown", false, "print Markdown")
	list := flag.Bool("list", false, "print the names of the groups and rows, and stop")
	flag.Parse()

	pattern, err := regexp.Compile(*only)
	if err != nil {
		log.Fatalf("-only: %v", err)
	}
	groups := pick(allGroups(), pattern)
	switch {
	case len(groups) == 0:
		log.Fatalf("-only %q matches no row; see -list", *only)
	case r.rounds < 1:
		log.Fatal("-rounds must be at least 1")
	case *list:
		for _, g := range groups {
			for _, row := range g.rows {
				fmt.Printf("%-12s%s\n", g.name, row.name)
			}
		}
	case !r.run(groups, report{os.Stdout, *markdown}):
		os.Exit(1)
	}
}

func pick(groups []group, pattern *regexp.Regexp) []group {
	for i, g := range groups {
		if !pattern.MatchString(g.name) {
			groups[i].rows = slices.DeleteFunc(g.rows, func(r row) bool { return !pattern.MatchString(r.name) })
		}
	}
	return slices.DeleteFunc(groups, func(g group) bool { return len(g.rows) == 0 })
}

// run prints the tables, and reports whether every row worked and met its goal.
func (r rig) run(groups []group, out report) bool {
	out.preface(r)
	results := map[string]result{} // a row in two groups is measured once
	var missed []string
	for _, g := range groups {
		out.heading(g)
		for _, row := range g.rows {
			res, known := results[row.name]
			if !known {
				res = r.compare(row)
				results[row.name] = res
				if res.missed() {
					missed = append(missed, row.name)
				}
			}
			out.row(res)
		}
	}
	out.closing(missed)
	return len(missed) == 0
}

// The names of the contestants.
const (
	goSDK = "go-sdk"
	mcpGo = "mcp-go"
	floor = "floor"
	ours  = "ours"
	base  = "base" // ours, on the workload that a row is compared with
)

// An entry is one contestant on one workload.
type entry struct {
	name string
	work workload
}

func (r rig) entries(row row) []entry {
	entries := []entry{{ours, row.work}}
	switch {
	case r.alone && row.floor:
		return entries
	case row.base != nil:
		return append(entries, entry{row.baseName(), *row.base})
	case r.alone || row.goal == 0:
		return entries
	case row.floor:
		entries = append(entries, entry{floor, row.work})
	}
	return append(entries, entry{goSDK, row.work}, entry{mcpGo, row.work})
}

// compare takes each contestant's median figure on a row.
func (r rig) compare(row row) result {
	samples := map[string][]float64{}
	for range r.rounds {
		for _, e := range r.entries(row) {
			figure, err := r.sample(row.name, e)
			if err != nil {
				return result{row: row, err: fmt.Errorf("%s: %w", e.name, err)}
			}
			samples[e.name] = append(samples[e.name], figure)
		}
	}
	medians := map[string]float64{}
	for name, figures := range samples {
		slices.Sort(figures)
		medians[name] = figures[len(figures)/2]
	}
	return result{row: row, figures: medians}
}

// sample takes one figure from a fresh process.
func (r rig) sample(rowName string, e entry) (float64, error) {
	s, err := r.start(rowName, e)
	if err != nil {
		return 0, err
	}
	defer s.stop()
	figure, err := e.work.metric.measure(s, e.work, r.length)
	if err == nil {
		err = s.profiler.finish()
	}
	if err != nil && s.ctx.Err() != nil {
		err = fmt.Errorf("ran out of time: %w", err)
	}
	return figure, err
}

// A result is a row's figures by contestant, or why it has none.
type result struct {
	row
	figures map[string]float64
	err     error
}

// ratio is what the goal applies to, if there is anything to compare ours with.
func (r result) ratio() (float64, bool) {
	f := r.figures
	_, peers := f[goSDK]
	switch {
	case r.err == nil && r.base != nil:
		baseFigure, measured := f[r.baseName()]
		return f[ours] / baseFigure, measured
	case peers && r.work.metric.moreIsBetter:
		return f[ours] / max(f[goSDK], f[mcpGo]), true
	case peers:
		return min(f[goSDK], f[mcpGo]) / f[ours], true
	}
	return 0, false
}

func (r result) missed() bool {
	ratio, compared := r.ratio()
	switch {
	case !compared:
		return r.err != nil && !errors.Is(r.err, errNoRedis)
	case r.base != nil:
		return ratio > r.goal
	}
	return ratio < r.goal
}
