// Package workers runs jobs on goroutines that it reuses. A new goroutine must
// grow its stack several times to serve a request, which costs about as much as
// the request itself.
package workers

import (
	"slices"
	"sync"
	"time"
)

// A Job is work for a goroutine.
type Job interface{ Run() }

// Func lets a function be a [Job].
type Func func()

// Run calls f.
func (f Func) Run() { f() }

const (
	maxIdle = 256
	linger  = 200 * time.Millisecond
)

// A Pool runs jobs in the order given, and none waits for another to end: while
// jobs are queued, a goroutine is always on its way to take the next. So jobs
// that block get one each, and thousands of quick ones share a few. Idle
// goroutines end by themselves within a moment. The zero value is ready.
type Pool struct {
	mu      sync.Mutex
	queue   []Job
	next    int         // in queue
	coming  bool        // a goroutine has been woken, and has not yet looked at the queue
	idle    []chan bool // most recently used last
	unused  int         // how many at the front have had no job since the last sweep
	sweeper *time.Timer
	closed  bool
}

// Go runs job on another goroutine.
func (p *Pool) Go(job Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, job)
	p.summon()
}

// Close ends the idle goroutines now. Go still works, on goroutines that end with their jobs.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, bell := range p.idle {
		close(bell)
	}
	p.idle, p.unused, p.closed = nil, 0, true
}

func (p *Pool) summon() {
	if p.coming {
		return
	}
	p.coming = true
	n := len(p.idle) - 1
	if n < 0 {
		go p.work()
		return
	}
	p.idle[n] <- true
	p.idle, p.unused = p.idle[:n], min(p.unused, n)
}

func (p *Pool) work() {
	bell := make(chan bool, 1)
	for summoned := true; ; {
		job, parked := p.take(summoned, bell)
		if summoned = job == nil; job != nil {
			job.Run()
		} else if !parked || !<-bell {
			return
		}
	}
}

// take returns the next job. If there is none, it reports whether bell will ring.
func (p *Pool) take(summoned bool, bell chan bool) (job Job, parked bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if summoned {
		p.coming = false
	}
	if p.next == len(p.queue) {
		return nil, p.park(bell)
	}
	job = p.queue[p.next]
	if p.next++; p.next < len(p.queue) {
		p.summon()
	}
	if p.queue[p.next-1] = nil; p.next > len(p.queue)/2 {
		p.queue, p.next = slices.Delete(p.queue, 0, p.next), 0
	}
	return job, false
}

func (p *Pool) park(bell chan bool) bool {
	if p.closed || len(p.idle) == maxIdle {
		return false
	}
	p.idle = append(p.idle, bell)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(linger, p.sweep)
	}
	return true
}

func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, bell := range p.idle[:p.unused] {
		close(bell)
	}
	p.idle = append(p.idle[:0], p.idle[p.unused:]...)
	if p.unused = len(p.idle); p.unused > 0 {
		p.sweeper.Reset(linger)
	} else {
		p.sweeper = nil
	}
}
