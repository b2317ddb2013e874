package main

import (
	"bufio"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"
)

var timeToStart = metric{unit: "µs", cores: "1", measure: measureStart}

// startup runs a program for each contestant, since one that linked two
// frameworks would initialise both.
func startup(tools int) workload {
	w := initialize.session(overStdio).with("-tools", strconv.Itoa(tools)).by(timeToStart)
	w.program = func(contestant string) string {
		if contestant == base {
			contestant = ours
		}
		return "start-" + contestant
	}
	return w
}

// measureStart starts the program of s again and again, and returns the median
// time to its first reply. Those runs stay on the core of the driver, which only
// waits for them, so that taskset's own start is not counted.
func measureStart(s *server, w workload, length time.Duration) (float64, error) {
	greeting := s.expect(w)
	if err := roundTrip(&stdioClient{s.stdin, bufio.NewReader(s.stdout)}, greeting); err != nil {
		return 0, err
	}
	var times []time.Duration
	for end := time.Now().Add(length); times == nil || time.Now().Before(end); {
		elapsed, err := startOnce(exec.CommandContext(s.ctx, s.argv[0], s.argv[1:]...), greeting)
		if err != nil {
			return 0, err
		}
		times = append(times, elapsed)
	}
	slices.Sort(times)
	return micros(times[len(times)/2]), nil
}

func startOnce(cmd *exec.Cmd, greeting exchange) (time.Duration, error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	cmd.Stderr = os.Stderr
	c := &stdioClient{stdin, bufio.NewReader(stdout)}
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it reports the kill
	}()
	err = roundTrip(c, greeting)
	return time.Since(began), err
}
