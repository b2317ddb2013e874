// Package workers runs jobs on goroutines that it reuses. A new goroutine must
// grow its stack several times to serve a request, which costs about as much as
// the request itself.
package workers

import (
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

// A Pool starts every job at once: it sets no limit. Its idle goroutines end by
// themselves within a moment. The zero value is ready.
type Pool struct {
	mu      sync.Mutex
	idle    []chan Job // most recently used last
	unused  int        // how many at the front have had no job since the last sweep
	sweeper *time.Timer
	closed  bool
}

// Go runs job on another goroutine.
func (p *Pool) Go(job Job) {
	p.mu.Lock()
	n := len(p.idle) - 1
	if n < 0 {
		p.mu.Unlock()
		go p.work(job)
		return
	}
	inbox := p.idle[n]
	p.idle, p.unused = p.idle[:n], min(p.unused, n)
	p.mu.Unlock()
	inbox <- job
}

// Close ends the idle goroutines now. Go still works, on goroutines that end with their job.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, inbox := range p.idle {
		close(inbox)
	}
	p.idle, p.unused, p.closed = nil, 0, true
}

func (p *Pool) work(job Job) {
	inbox := make(chan Job, 1)
	for job != nil {
		job.Run()
		if !p.park(inbox) {
			return
		}
		job = <-inbox
	}
}

func (p *Pool) park(inbox chan Job) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == maxIdle {
		return false
	}
	p.idle = append(p.idle, inbox)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(linger, p.sweep)
	}
	return true
}

func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, inbox := range p.idle[:p.unused] {
		close(inbox)
	}
	p.idle = append(p.idle[:0], p.idle[p.unused:]...)
	if p.unused = len(p.idle); p.unused > 0 {
		p.sweeper.Reset(linger)
	} else {
		p.sweeper = nil
	}
}
