package waiting

import (
	"time"

	"github.com/mcpipe/mcpipe/internal/share"
)

const (
	// A call costs callBytes for its goroutines and buffers, besides its messages.
	// So at most 4,096 wait at once.
	callBytes       = 32 << 10
	maxWaitingBytes = 128 << 20
	// argumentCopies counts a request's bytes, its checked arguments, and the decoded ones.
	argumentCopies = 3

	// An outcome is kept for a client that repeats its last round, having lost the response.
	maxFinishedBytes = 64 << 20
	keepOutcome      = time.Minute

	// cleanUpTime is how long a function keeps its context once nobody can collect its result.
	cleanUpTime    = 10 * time.Second
	closingTimeout = 5 * time.Second
)

// enterPoolLocked gives c a place in pool at that cost, in place of the one that it has.
// To make room it drops the oldest calls of whoever holds the most, which may be c's own caller.
func (c *call) enterPoolLocked(pool *share.Pool[*call], cost int) bool {
	c.leavePoolLocked()
	c.pool, c.place = pool, pool.Add(c.holder, c)
	evicted, ok := pool.Resize(c.place, cost)
	for _, other := range evicted {
		other.dismissLocked(errNoRoom)
	}
	if !ok {
		c.leavePoolLocked()
	}
	return ok
}

func (c *call) leavePoolLocked() {
	if c.pool != nil {
		c.pool.Remove(c.place)
		c.pool, c.place = nil, nil
	}
}
