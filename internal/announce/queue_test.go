package announce

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/pipeline"
)

// The model is a slice, from which a notice removes its equal.
func TestAQueueKeepsTheLastOfEachNotice(t *testing.T) {
	a := subject{uri: "x://a"}
	kinds := []notice{
		{subject: a},
		{subject: a, audience: &pipeline.Audience{}},
		{subject: a, audience: &pipeline.Audience{Tenant: "acme"}},
		{subject: a, audience: &pipeline.Audience{Tenant: "acme"}},
		{subject: a, announced: "x://a?page=1"},
		{subject: subject{task: "x://a"}},
		{lists: catalog.OfferTools},
		{},
		{log: []byte("{}")},
		{changes: []catalog.Change{{}}},
	}
	random := rand.New(rand.NewPCG(1, 2))
	var queue noticeQueue
	var model []*notice
	for range 5000 {
		if random.IntN(4) == 0 {
			most := 1 + random.IntN(4)
			want := model[:min(most, len(model))]
			if got := queue.take(most); !slices.EqualFunc(got, want, func(a, b *notice) bool { return reflect.DeepEqual(a, b) }) {
				t.Fatalf("took %+v, want %+v", got, want)
			}
			model = model[len(want):]
			continue
		}
		n, before := &kinds[random.IntN(len(kinds))], len(model)
		if n.log == nil && n.changes == nil {
			model = slices.DeleteFunc(model, func(earlier *notice) bool { return reflect.DeepEqual(earlier, n) })
		}
		model = append(model, n)
		if grown := queue.push(*n); grown != (len(model) > before) {
			t.Fatalf("grown is %v for %+v", grown, n)
		}
	}
}
