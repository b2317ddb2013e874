package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

// This file has the rows in which a contestant is a client of our server, or a gateway before it.

func gatewayGroup() group {
	small := smallCall("summarize").session(overHTTP)
	overURL := upstreamAtURL("-extras")
	const imageBytes = 750_000 // 1 MB in base64
	image := call("image", fixture.SizeIn{Size: imageBytes}, string(encode(fixture.Blob(imageBytes))))
	blocks := call("blocks", fixture.SizeIn{Size: 1000}, fixture.BlockText)
	return group{name: "gateway", rows: []row{
		{name: "gateway/http", work: small.using(overURL), goal: 2.5},
		{name: "gateway/stdio", work: small.using(upstreamProgram), goal: 2.2},
		{name: "gateway/records-out", work: recordsOut(1000).using(overURL), goal: 6},
		{name: "gateway/text-1MB", work: text(linesPerMB).using(overURL), goal: 10},
		{name: "gateway/blocks", work: blocks.using(overURL), goal: 5},
		{name: "gateway/image", work: image.using(overURL), goal: 5},
	}}
}

func clientGroup() group {
	g := group{name: "client"}
	add := func(name, job string, size int, transport string) {
		suffix := strings.Replace(transport, "websocket", "ws", 1)
		g.rows = append(g.rows, row{name: "client/" + name + "/" + suffix, work: clientJob(job, transport)(size), goal: 3})
	}
	for _, transport := range []string{"stdio", "http", "sse", "websocket"} {
		add("call", "call", 0, transport)
		add("records-out", "records-out", 1000, transport)
		add("text-1MB", "text", 1_000_000, transport)
	}
	add("records-in", "records-in", 1000, "http")
	add("escapes", "escapes", 100_000, "http")
	add("non-ASCII", "non-ASCII", 100_000, "http")
	add("blocks", "blocks", 1000, "http")
	add("image", "image", 750_000, "http")
	add("list", "list", 1000, "http")
	return g
}

func clientScalingGroup() group {
	return group{name: "client-scaling", baseLabel: "1x", label: "10x", rows: []row{
		tenfold("client-records", clientJob("records-out", "http"), 1000),
		tenfold("client-text", clientJob("text", "stdio"), 200_000),
		tenfold("client-blocks", clientJob("blocks", "sse"), 1000),
		tenfold("client-list", clientJob("list", "websocket"), 500),
	}}
}

// clientJob returns the workloads in which a contestant's client does a job of package fixture.
func clientJob(job, transport string) func(size int) workload {
	return func(size int) workload {
		upstream := upstreamAtURL("-extras")
		if transport == "stdio" {
			upstream = upstreamProgram
		} else if job == "list" {
			upstream = upstreamAtURL("-tools", strconv.Itoa(size))
		}
		measure := func(s *server, _ workload, length time.Duration) (float64, error) {
			return measureClient(s, fixture.Assignment{Job: job, Size: size, Length: length})
		}
		w := workload{metric: metric{unit: "CPU µs", cores: "1", measure: measure}, transport: overStdio}
		return w.with("-client", transport).using(upstream)
	}
}

// measureClient warms a client up, and then returns its CPU for each request.
func measureClient(s *server, a fixture.Assignment) (float64, error) {
	var requests int
	output := bufio.NewReader(s.stdout)
	assign := func(a fixture.Assignment) error {
		if err := json.NewEncoder(s.stdin).Encode(a); err != nil {
			return err
		}
		if _, err := fmt.Fscanln(output, &requests); err != nil {
			return fmt.Errorf("the client has ended: %w", err)
		}
		return nil
	}
	warmUp := a
	warmUp.Length /= 5
	if err := assign(warmUp); err != nil {
		return 0, err
	}
	cpu, err := s.timed(func() error { return assign(a) })
	return micros(cpu) / float64(requests), err
}

// upstreamAtURL runs our server with those flags on the driver's core.
func upstreamAtURL(flags ...string) service {
	return func(s *server) ([]string, error) {
		addr, err := freeAddr()
		if err != nil {
			return nil, err
		}
		cmd := exec.CommandContext(s.ctx, s.ours, append([]string{"-http", addr}, flags...)...)
		return []string{"-upstream", "http://" + addr + "/mcp"}, s.launch(cmd, addr)
	}
}

// upstreamProgram has the contestant start our server, which then shares its core.
func upstreamProgram(s *server) ([]string, error) { return []string{"-upstream", s.ours}, nil }
