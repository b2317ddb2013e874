package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// A report prints each row as soon as it is known.
type report struct {
	w        io.Writer
	markdown bool
}

func (p report) preface(r rig) {
	fmt.Fprintf(p.w, "%s; %s %s/%s. Median of %d × %v.\n", hardware(), runtime.Version(), runtime.GOOS, runtime.GOARCH, r.rounds, r.length)
}

func hardware() string {
	cpus, _ := os.ReadFile("/proc/cpuinfo") // what is missing is left out
	memory, _ := os.ReadFile("/proc/meminfo")
	facts := []string{fmt.Sprintf("%d logical CPUs", len(regexp.MustCompile(`(?m)^processor`).FindAll(cpus, -1)))}
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(cpus); model != nil {
		facts = append([]string{string(model[1])}, facts...)
	}
	var kib float64
	if _, err := fmt.Sscanf(string(memory), "MemTotal: %f", &kib); err == nil {
		facts = append(facts, fmt.Sprintf("%.1f GiB", kib/(1<<20)))
	}
	return strings.Join(facts, ", ")
}

func (p report) heading(g group) {
	columns := []string{g.name, "unit", goSDK, mcpGo, floor, ours, "ratio", "goal", ""}
	if g.rows[0].base != nil {
		columns = []string{g.name, "unit", g.baseLabel, g.label, "factor", "goal", ""}
	}
	fmt.Fprintln(p.w)
	p.line(columns)
	if p.markdown {
		fmt.Fprintf(p.w, "|---|---|%s---|\n", strings.Repeat("--:|", len(columns)-3))
	}
}

func (p report) row(r result) {
	contestants, bound := []string{goSDK, mcpGo, floor, ours}, "≥"
	if r.base != nil {
		contestants, bound = []string{r.baseName(), ours}, "≤"
	}
	cells := []string{r.name, r.work.metric.unit}
	for _, name := range contestants {
		cells = append(cells, formatFigure(r.figures[name]))
	}
	if ratio, compared := r.ratio(); compared {
		cells = append(cells, fmt.Sprintf("%.2f", ratio), fmt.Sprintf("%s %g", bound, r.goal))
	} else {
		cells = append(cells, "-", "-")
	}
	p.line(append(cells, remark(r)))
}

func formatFigure(figure float64) string {
	switch {
	case figure == 0:
		return "-"
	case figure < 1000:
		return strconv.FormatFloat(figure, 'f', 1, 64)
	}
	return strconv.FormatFloat(figure, 'f', 0, 64)
}

func remark(r result) string {
	switch {
	case errors.Is(r.err, errNoRedis):
		return "skipped: " + errNoRedis.Error()
	case r.err != nil:
		return fmt.Sprintf("failed: %.400q", r.err)
	case r.missed():
		return "short"
	}
	return ""
}

// line prints a name, a unit, figures and a remark.
func (p report) line(cells []string) {
	if p.markdown {
		for _, cell := range cells {
			fmt.Fprintf(p.w, "| %s ", strings.ReplaceAll(cell, "|", `\|`))
		}
		fmt.Fprintln(p.w, "|")
		return
	}
	last := len(cells) - 1
	text := fmt.Sprintf("%-31s%-9s", cells[0], cells[1])
	for _, cell := range cells[2:last] {
		text += fmt.Sprintf("%10s", cell)
	}
	fmt.Fprintln(p.w, strings.TrimSpace(text+"  "+cells[last]))
}

func (p report) closing(missed []string) {
	if len(missed) > 0 {
		fmt.Fprintf(p.w, "\nFailed or short of the goal: %s\n", strings.Join(missed, ", "))
	}
}
