package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"time"
)

const pollInterval = 200 * time.Millisecond

// A snapshot has a mark for each file, which differs once the file has been saved.
// Polling sees what notifications miss: links that are swapped, and mounted folders.
type snapshot map[string]string

func snapshotOf(paths []string) snapshot {
	marks := snapshot{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			marks[path] = fmt.Sprint(info.ModTime().UnixNano(), info.Size(), info.Mode())
		}
	}
	return marks
}

// pause waits until the next poll is due. It reports false if ctx ends first.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pollInterval):
		return true
	}
}

// awaitChange waits until the files differ from last and have stopped changing.
// It reports false if ctx ends first.
func awaitChange(ctx context.Context, last snapshot, files func() []string) bool {
	for pause(ctx) {
		if now := snapshotOf(files()); !maps.Equal(now, last) {
			return awaitQuiet(ctx, now, files)
		}
	}
	return false
}

// awaitQuiet waits until the files have stopped changing, since an editor saves in
// several steps. It reports false if ctx ends first.
func awaitQuiet(ctx context.Context, last snapshot, files func() []string) bool {
	for pause(ctx) {
		now := snapshotOf(files())
		if maps.Equal(now, last) {
			return true
		}
		last = now
	}
	return false
}
