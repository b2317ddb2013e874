package schema

import (
	"errors"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// An engine validates against a hand-written schema in full. The verdict is
// gojsonschema's wherever it is right and its cost is bounded. Otherwise it is
// that of santhosh-tekuri/jsonschema, which also lists the faults in both cases.
type engine struct {
	graph   *graph
	classic func() *classic  // returns nil when the schema needs more than gojsonschema reads
	nodes   map[string]*node // by the location of their subschema, to word faults
	// metered is false if no document that has passed the checker can be costly.
	metered bool
}

func newEngine(raw jsontext.Value, g *graph, p *planner) *engine {
	e := &engine{graph: g, classic: newClassic(raw, g), nodes: map[string]*node{}}
	for s, v := range g.vertices {
		e.nodes[s.Location] = p.node(s)
		_, slow := v.Pattern.(*backtracking)
		e.metered = e.metered || slow || v.fallible || v.isModern()
	}
	for s := range g.vertices {
		stopEarly(s)
	}
	return e
}

func (e *engine) validate(data []byte, m mode) *Violations {
	doc, faults := decodeTree(data)
	if faults != nil {
		return faults
	}
	if err := catchSlowMatch(func() { faults = e.validateTree(doc, m) }); err != nil {
		return violation(err.Error())
	}
	return faults
}

func (e *engine) validateTree(doc tree, m mode) *Violations {
	fallible, affordable := 0, true
	if e.metered {
		fallible, affordable = measure(e.graph, doc.root, m.budget)
	}
	if !affordable {
		return violation("too costly to check against this schema's alternatives; nest it less deeply")
	}
	judged := e.classic().canJudge(doc, fallible)
	if judged && e.classic().accepts(doc) {
		return nil
	}
	if failure, failed := errors.AsType[*jsonschema.ValidationError](e.graph.root.Validate(doc.root)); failed {
		return explain(failure, doc, e.nodes, m.quiet)
	}
	if judged {
		return violation("does not fit the schema")
	}
	return nil
}
