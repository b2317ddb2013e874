package main

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpipe/mcpipe/bench/internal/fixture"
)

type transport int

const (
	overHTTP transport = iota
	overSSE
	overWebSocket
	overStdio
)

// A workload is a request, what must come back, and how it is measured.
type workload struct {
	metric    metric
	transport transport
	handshake bool // open a 2025-11-25 session; otherwise speak 2026-07-28
	flags     []string
	program   func(contestant string) string // names a binary to run in place of server and peers
	service   service
	count     int // of sessions or tools, for the metrics that need one
	limit     int // on the requests of one measurement

	method string
	params object

	want     []string // in every reply
	hidden   string   // in no reply
	rejected bool     // every reply is a tool error; otherwise none is
	progress int      // reports before every reply
	updated  []string // the URIs that every subscriber hears of, in order
}

// session returns w in a 2025-11-25 session.
func (w workload) session(t transport) workload {
	w.transport, w.handshake = t, true
	return w
}

// stateless returns w in 2026-07-28.
func (w workload) stateless(t transport) workload {
	w.transport, w.handshake = t, false
	return w
}

func (w workload) with(flags ...string) workload {
	w.flags = slices.Concat(w.flags, flags)
	return w
}

func (w workload) using(s service) workload {
	w.service = s
	return w
}

func (w workload) by(m metric) workload {
	w.metric = m
	return w
}

func request(method string, params object, want ...string) workload {
	return workload{metric: cpuPerRequest, method: method, params: params, want: want}
}

func call(tool string, arguments any, want ...string) workload {
	return request("tools/call", object{"name": tool, "arguments": encode(arguments)}, want...)
}

var (
	initialize = workload{
		handshake: true, limit: 50_000, // each leaves a session behind
		method: "initialize",
		params: object{"protocolVersion": handshakeVersion, "capabilities": object{}, "clientInfo": clientInfo},
		want:   []string{`"protocolVersion":"` + handshakeVersion + `"`},
	}
	prompt  = request("prompts/get", object{"name": "reviewer", "arguments": object{"file_name": "main.go"}}, "review main.go")
	coerced = call("summarize", object{"numbers": "[1,2,3,4.5,7]", "precision": "1"}, `"mean":3.5`)
)

func smallCall(tool string) workload {
	return call(tool, object{"numbers": []float64{1, 2, 3, 4.5, 7}, "precision": 1}, `"mean":3.5`)
}

func rejected() workload {
	w := call("summarize", object{"numbers": []any{1, 2, "three", 4.5, 7}, "precision": 1}, "numbers")
	w.rejected = true
	return w
}

func progress() workload {
	w := call("work", object{}, `"done"`).with("-extras")
	w.progress = fixture.Steps
	return w
}

func record(i int) object {
	name := fmt.Sprintf("user%d", i)
	return object{"id": i, "name": name, "email": name + "@example.com", "score": 2.5, "tags": []string{"a", "b"}}
}

func ingest(tool string, n int) workload {
	records := make([]object, n)
	for i := range records {
		records[i] = record(i)
	}
	return call(tool, object{"records": records}, `"mean":2.5`, fmt.Sprintf(`"count":%d`, n))
}

func recordsIn(n int) workload { return ingest("ingest", n) }

func schemaRecordsIn(n int) workload { return ingest("ingest_schema", n).with("-extras") }

func recordsOut(n int) workload {
	return call("query", object{"limit": n}, fmt.Sprintf(`"user%d@example.com"`, n-1))
}

const linesPerMB = 17000

func text(lines int) workload {
	prose := strings.Repeat("A line of \"ordinary\" prose, naïve and long enough to wrap.\n", lines) + "THE-END"
	return call("echo", object{"text": prose}, string(encode(prose)))
}

func blob(size int) workload {
	encoded := base64.StdEncoding.EncodeToString(fixture.Blob(size))
	return request("resources/read", object{"uri": fixture.BlobURI}, encoded).with("-blob", strconv.Itoa(size))
}

func nested(n int) workload {
	orders := make([]fixture.Order, n)
	for i := range orders {
		address := fixture.Address{City: "Lisbon", Position: fixture.Position{Lat: 38.72, Lon: -9.14}}
		orders[i] = fixture.Order{ID: i, Customer: fixture.Customer{Name: fmt.Sprintf("user%d", i), Address: address}}
		for j := range 3 {
			product := fixture.Product{SKU: fmt.Sprintf("sku-%d-%d", i, j), Price: 9.95}
			orders[i].Lines = append(orders[i].Lines, fixture.Line{Quantity: j + 1, Product: product})
		}
	}
	return call("nested", fixture.Orders{Orders: orders}, fmt.Sprintf(`"sku":"sku-%d-2"`, n-1)).with("-extras")
}

func mapHeavy(n int) workload {
	hosts := fixture.Hosts{Labels: map[string]map[string]string{}, Gauges: map[string]map[string]float64{}}
	for i := range n {
		labels, gauges := map[string]string{}, map[string]float64{}
		for j := range 5 {
			labels[fmt.Sprint("label", j)], gauges[fmt.Sprint("gauge", j)] = fmt.Sprintf("value-%d-%d", i, j), float64(i)+0.5
		}
		host := fmt.Sprint("host", i)
		hosts.Labels[host], hosts.Gauges[host] = labels, gauges
	}
	return call("maps", hosts, fmt.Sprintf(`"label4":"value-%d-4"`, n-1), fmt.Sprintf(`"gauge4":%d.5`, n-1)).with("-extras")
}

// listFiltered needs an even n.
func listFiltered(n int) workload {
	w := request("tools/list", nil, fixture.FillerName(n-2)).with("-tools", strconv.Itoa(n), "-filter")
	w.hidden = fixture.FillerName(n - 1)
	return w
}

func readTemplate(n int) workload {
	return request("resources/read", object{"uri": fmt.Sprintf("res%d://db/host", n/2)}, `"value"`).with("-templates", strconv.Itoa(n))
}

func idle(t transport) workload {
	return workload{metric: memoryPerSession, count: 2000}.session(t)
}

func register(tools int, schemas fixture.Schemas) workload {
	w := call("register", fixture.RegisterIn{Count: tools, Schemas: schemas}, `"done"`).with("-extras").by(cpuToRegister)
	w.count = tools
	return w
}

func tenfoldRegister(name string, schemas fixture.Schemas) row {
	return tenfold(name, func(tools int) workload { return register(tools, schemas) }, 1000)
}

func callFiller(i int) workload { return call(fixture.FillerName(i), record(i), `"mean":2.5`) }
