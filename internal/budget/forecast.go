package budget

import (
	"sync/atomic"
	"time"
)

// forecastLife is how long a forecast lasts after the latest large result.
const forecastLife = time.Minute

// A Forecast guesses the size of a result from the earlier ones with the same key.
// It has room for a fixed number of guesses, so a large result may displace the guess
// for another key. The zero Forecast is ready, and safe for concurrent use.
type Forecast struct {
	expiry  atomic.Pointer[time.Time] // nil while there is no guess
	guesses [1024]atomic.Pointer[guess]
}

// A guess has its key, so that one caller's large results never make another's small calls wait.
type guess struct {
	key  uint64
	size int
}

// Active reports whether any result has lately been large. If not, every guess is 0.
func (f *Forecast) Active() bool {
	expiry := f.expiry.Load()
	if expiry == nil || time.Now().Before(*expiry) {
		return expiry != nil
	}
	if f.expiry.CompareAndSwap(expiry, nil) {
		for i := range f.guesses {
			f.guesses[i].Store(nil)
		}
	}
	return false
}

// Size returns the guess for key, which is 0 unless it is more than [Small].
func (f *Forecast) Size(key uint64) int {
	g := f.slot(key).Load()
	if g == nil || g.key != key {
		return 0
	}
	return g.size
}

// Record notes a result. The guess rises at once, and falls by a quarter at a time.
func (f *Forecast) Record(key uint64, size int) {
	if size > Small {
		f.expiry.Store(new(time.Now().Add(forecastLife)))
	}
	earlier := f.Size(key)
	size = max(size, earlier/4*3)
	switch {
	case size > Small:
		f.slot(key).Store(&guess{key, size})
	case earlier > 0:
		f.slot(key).Store(nil)
	}
}

func (f *Forecast) slot(key uint64) *atomic.Pointer[guess] {
	return &f.guesses[key%uint64(len(f.guesses))]
}
