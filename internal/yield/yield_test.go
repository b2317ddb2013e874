package yield

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// yields returns how many of that many requests have yielded, when they come one at a time.
func yields(y *yielder, requests uint32) uint32 {
	before := y.steps.Load()
	for range requests {
		y.yield()
	}
	return y.steps.Load() - before - requests
}

func TestRequestsThatComeAloneStopYielding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // The fake clock keeps a busy machine from making a yield slow.
		y := &yielder{processors: 1}
		y.record(1, 0)
		if got := yields(y, 20); got != maxMisses {
			t.Errorf("%d of the first requests yielded, want %d", got, maxMisses)
		}
		if got := yields(y, 10*(trialInterval-1)); got != 10 {
			t.Errorf("%d later requests yielded, want 10", got)
		}
	})
}

func TestYieldingStopsAtOnceBehindLongWork(t *testing.T) {
	y := &yielder{processors: 1}
	y.record(100, 0)
	if y.record(100, 10*time.Millisecond) || yields(y, 20) != 0 {
		t.Error("requests go on yielding")
	}
}

func TestAYieldIsUsefulOnlyIfEveryProcessorHadWork(t *testing.T) {
	y := &yielder{processors: 8}
	if y.record(7, 0) || !y.record(8, 0) {
		t.Error("8 processors should need 8 steps")
	}
}

func TestRequestsThatComeTogetherStartYielding(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		const clients, requests = 16, 100
		y := &yielder{processors: 1}
		var useful atomic.Int32
		var running sync.WaitGroup
		for range clients {
			running.Go(func() {
				for range requests {
					time.Sleep(time.Second) // All wake at once.
					if y.yield() {
						useful.Add(1)
					}
				}
			})
		}
		running.Wait()
		if got := useful.Load(); got < clients*requests*3/4 {
			t.Errorf("%d of %d requests yielded to any use", got, clients*requests)
		}
	})
}
