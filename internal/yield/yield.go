// Package yield has the requests that are ready at one moment take each step of their
// work together, in place of each taking all its steps in turn. The code of a step then
// stays in the processor's caches, and their writes wake the other side less often.
//
// That helps only while requests are waiting for a processor. At other times a yield
// wakes an idle processor for nothing, so yielding goes on only while it proves useful.
package yield

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// maxMisses is how many yields in a row may be of no use before yielding stops.
	maxMisses = 4
	// trialInterval is how many requests then pass for each one that tries again.
	trialInterval = 64
	// slowYield is just under the runtime's time slice. A yield that takes this long has
	// probably waited for a goroutine that never blocks, which only delays the request.
	slowYield = 8 * time.Millisecond
)

// There is one yielder, since there is one scheduler.
var process = &yielder{processors: uint32(runtime.GOMAXPROCS(0))}

// IfBusy may let other requests catch up before the caller's next step. It reports
// whether enough of them did, in which case a yield before a later step is useful too.
func IfBusy() (useful bool) { return process.yield() }

type yielder struct {
	processors uint32
	steps      atomic.Uint32 // counts the requests that have come, and those that have come back from a yield
	allowance  atomic.Int32  // how many more yields may be of no use
}

func (y *yielder) yield() (useful bool) {
	before := y.steps.Add(1)
	if y.allowance.Load() == 0 && before%trialInterval != 0 {
		return false
	}
	start := time.Now()
	runtime.Gosched()
	after := y.steps.Add(1)
	return y.record(after-before-1, time.Since(start))
}

// record judges a yield by how many steps others took during it, and by how long it lasted.
// An update that is lost to another goroutine's does no harm.
func (y *yielder) record(steps uint32, lasted time.Duration) (useful bool) {
	switch {
	case lasted >= slowYield:
		y.allowance.Store(0)
	case steps < y.processors:
		y.allowance.Store(max(y.allowance.Load()-1, 0))
	default:
		y.allowance.Store(maxMisses)
		return true
	}
	return false
}
