package budget

import "testing"

func TestGuessIsForItsOwnKeyAlone(t *testing.T) {
	const largeKey, keys = 0, 10_000
	var f Forecast
	f.Record(largeKey, 10*mib)
	for key := uint64(1); key < keys; key++ {
		if size := f.Size(key); size != 0 {
			t.Fatalf("key %d has had no result, and its guess is %d", key, size)
		}
		f.Record(key, 100)
	}
	if size := f.Size(largeKey); size != 10*mib {
		t.Errorf("the small results of other keys have changed the guess to %d", size)
	}
}

func TestGuessFallsWithSmallResults(t *testing.T) {
	var f Forecast
	f.Record(1, 2*Small)
	for _, want := range []int{2 * Small * 3 / 4, 2 * Small * 9 / 16, 0} {
		f.Record(1, 100)
		if size := f.Size(1); size != want {
			t.Errorf("the guess is %d, want %d", size, want)
		}
	}
}
