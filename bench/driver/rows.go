package main

import "github.com/mcpipe/mcpipe/bench/internal/fixture"

// A row is one line of a table.
//
// Without a base, goal is how many times better than the better peer ours must
// be, and 0 says that no peer can do the work. With a base, ours is compared
// with itself, and goal is the most that work may cost, in multiples of base.
type row struct {
	name  string
	work  workload
	base  *workload
	goal  float64
	floor bool // also time the bare transport; with a base, that does the base in place of ours
}

// baseName returns the contestant that does the base.
func (r row) baseName() string {
	if r.floor {
		return floor
	}
	return base
}

// A group is one table. Either all of its rows have a base, or none has.
type group struct {
	name             string
	baseLabel, label string // head the columns, if the rows have a base
	rows             []row
}

func allGroups() []group {
	small, large := smallCall("summarize"), text(linesPerMB)
	// These are in two groups.
	var (
		smallHTTP  = row{name: "call/http", work: small, floor: true, goal: 5}
		smallWS    = row{name: "call/ws", work: small.session(overWebSocket), floor: true, goal: 4}
		smallStdio = row{name: "call/stdio", work: small.session(overStdio), floor: true, goal: 8}
		largeHTTP  = row{name: "text-1MB/http", work: large, goal: 13}
	)
	return []group{
		{name: "standard", rows: []row{
			smallHTTP,
			{name: "call/http-session", work: small.session(overHTTP), floor: true, goal: 3.2},
			smallWS,
			smallStdio,
			{name: "call/stdio-stateless", work: small.stateless(overStdio), floor: true, goal: 11},
			{name: "records-in/http", work: recordsIn(1000), goal: 12},
			{name: "records-out/http", work: recordsOut(1000), goal: 6},
			largeHTTP,
			{name: "list-filtered/http", work: listFiltered(1000), goal: 130},
			{name: "call-filtered/http", work: small.with("-tools", "1000", "-filter"), floor: true, goal: 5.5},
			{name: "read-template/http", work: readTemplate(1000), floor: true, goal: 23},
			{name: "prompt/http", work: prompt, floor: true, goal: 4.5},
			{name: "idle-KiB/http-session", work: idle(overHTTP), goal: 1.25},
			{name: "idle-KiB/ws", work: idle(overWebSocket), goal: 2},
		}},
		{name: "wide", rows: []row{
			{name: "progress/http", work: progress(), goal: 2},
			{name: "progress/http-session", work: progress().session(overHTTP), goal: 2},
			{name: "schema-call/http", work: smallCall("summarize_schema").with("-extras"), goal: 3.5},
			{name: "schema-records/http", work: schemaRecordsIn(1000), goal: 2.5},
			{name: "rejected/http", work: rejected(), goal: 2},
			{name: "coerced/http", work: coerced},
			{name: "blob-5MB/http", work: blob(5_000_000), goal: 5},
			{name: "nested/http", work: nested(200), goal: 5},
			{name: "maps/http", work: mapHeavy(200), goal: 5},
			{name: "initialize/http-session", work: initialize.by(cpuPerRequest), goal: 2},
			{name: "update-5000/http-session", work: update(5000), floor: true, goal: 1},
			{name: "burst-10/http-session", work: burst(10), goal: 2},
			{name: "burst-100/http-session", work: burst(100), goal: 10},
			{name: "reports-2000/http", work: reports(2000), goal: 5},
			{name: "reports-20000/http", work: reports(20000), goal: 10},
			{name: "reports-20000/http-session", work: reports(20000).session(overHTTP), goal: 10},
			{name: "register-10000/http", work: register(10000, fixture.Derived), goal: 5},
			{name: "register-shared-10000/http", work: register(10000, fixture.Shared), goal: 5},
			{name: "register-distinct-10000/http", work: register(10000, fixture.Distinct), goal: 5},
			{name: "start/stdio", work: startup(4), goal: 1.5},
			{name: "start-1000/stdio", work: startup(1000), goal: 1.5},
			{name: "redis-call/http-session", work: small.session(overHTTP).using(startRedis)},
			{name: "redis-initialize/http-session", work: initialize.by(cpuPerRequest).using(startRedis)},
		}},
		{name: "transports", rows: []row{
			smallStdio,
			smallHTTP,
			{name: "call/sse", work: small.session(overSSE), goal: 2},
			smallWS,
			{name: "text-1MB/stdio", work: large.session(overStdio), goal: 5},
			largeHTTP,
			{name: "text-1MB/sse", work: large.session(overSSE), goal: 5},
			{name: "text-1MB/ws", work: large.session(overWebSocket), goal: 5},
		}},
		{name: "two-cores", rows: []row{
			{name: "p99/http", work: small.by(latencyP99), floor: true, goal: 2},
			{name: "throughput/http", work: small.by(throughput), floor: true, goal: 2},
		}},
		{name: "bare-writes", baseLabel: "floor", label: "ours", rows: []row{
			{name: "writes-5000/http-session", base: new(update(5000)), work: update(5000), floor: true, goal: 1.25},
		}},
		{name: "production", baseLabel: "bare", label: "stack", rows: []row{
			{name: "stack/http", base: &small, work: small.using(startIssuer), goal: 1.5},
		}},
		gatewayGroup(),
		clientGroup(),
		clientScalingGroup(),
		layersGroup(),
		{name: "scaling", baseLabel: "1x", label: "10x", rows: []row{
			tenfold("records-in", recordsIn, 1000),
			tenfold("records-out", recordsOut, 1000),
			tenfold("schema-records", schemaRecordsIn, 1000),
			tenfold("text", text, linesPerMB/2),
			tenfold("blob", blob, 500_000),
			tenfold("nested", nested, 200),
			tenfold("maps", mapHeavy, 200),
			tenfold("list-filtered", listFiltered, 1000),
			tenfold("read-template", readTemplate, 1000),
			tenfold("update", update, 500),
			tenfold("burst", burst, 100),
			tenfold("reports", reports, 20000),
			tenfoldRegister("register", fixture.Derived),
			tenfoldRegister("register-distinct", fixture.Distinct),
			tenfold("start", startup, 1000),
			tenfoldList("source"),
			tenfoldList("dynamic"),
			tenfoldList("mount"),
			tenfoldList("search"),
		}},
	}
}

// aboutLinear leaves room above 10 for sorting and for outgrowing the CPU's caches.
const aboutLinear = 13

func tenfold(name string, sized func(int) workload, size int) row {
	return row{name: "10x/" + name, base: new(sized(size)), work: sized(10 * size), goal: aboutLinear}
}
