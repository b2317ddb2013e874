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
	maxIdle       = 256
	sweepInterval = 200 * time.Millisecond
)

// A Pool runs jobs in the order given, and none waits for another to end: while
// jobs are queued, a goroutine is always on its way to take the next. So jobs
// that block get one each, and thousands of quick ones share a few. Idle
// goroutines end by themselves within a moment. The zero value is ready.
type Pool struct {
	mu      sync.Mutex
	queue   []Job
	next    int         // the index in queue of the next job
	waking  bool        // a goroutine has been woken, and has not yet looked at the queue
	idle    []chan bool // each idle goroutine waits on one; the most recently used is last
	unused  int         // how many at the front of idle have had no job since the last sweep
	sweeper *time.Timer
	closed  bool
}

// Go runs job on another goroutine.
func (p *Pool) Go(job Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, job)
	p.wakeLocked()
}

// Do runs f on another goroutine, and waits for it. A goroutine that will be idle
// for long, such as the reader of a socket, uses it to keep its own stack small.
func (p *Pool) Do(f func()) {
	job := &awaitedJob{f: f}
	job.done.Add(1)
	p.Go(job)
	job.done.Wait()
}

type awaitedJob struct {
	f    func()
	done sync.WaitGroup
}

func (j *awaitedJob) Run() {
	j.f()
	j.done.Done()
}

// Close ends the idle goroutines now. Go still works, on goroutines that end with their jobs.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, wake := range p.idle {
		close(wake)
	}
	p.idle, p.unused, p.closed = nil, 0, true
}

// wakeLocked sees to it that a goroutine is on its way to the queue.
func (p *Pool) wakeLocked() {
	if p.waking {
		return
	}
	p.waking = true
	last := len(p.idle) - 1
	if last < 0 {
		go p.work()
		return
	}
	p.idle[last] <- true
	p.idle = p.idle[:last]
	p.unused = min(p.unused, last)
}

func (p *Pool) work() {
	wake := make(chan bool, 1) // It gets true for more work, and is closed to end the goroutine.
	for woken := true; woken; woken = <-wake {
		for job := p.take(true, wake); job != nil; job = p.take(false, wake) {
			job.Run()
		}
	}
}

// take returns the next job. If there is none, it returns nil, and the goroutine must wait on wake.
func (p *Pool) take(justWoken bool, wake chan bool) Job {
	p.mu.Lock()
	defer p.mu.Unlock()
	if justWoken {
		p.waking = false
	}
	if p.next == len(p.queue) {
		p.parkLocked(wake)
		return nil
	}
	job := p.queue[p.next]
	p.queue[p.next] = nil
	p.next++
	if p.next < len(p.queue) {
		p.wakeLocked()
	}
	if p.next > len(p.queue)/2 {
		p.queue = slices.Delete(p.queue, 0, p.next)
		p.next = 0
	}
	return job
}

// parkLocked adds a goroutine to the idle ones, or ends it if it is not wanted.
func (p *Pool) parkLocked(wake chan bool) {
	if p.closed || len(p.idle) == maxIdle {
		close(wake)
		return
	}
	p.idle = append(p.idle, wake)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(sweepInterval, p.sweep)
	}
}

// sweep ends the goroutines that have been idle since the last sweep.
func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, wake := range p.idle[:p.unused] {
		close(wake)
	}
	p.idle = slices.Delete(p.idle, 0, p.unused)
	p.unused = len(p.idle)
	if p.unused > 0 {
		p.sweeper.Reset(sweepInterval)
	} else {
		p.sweeper = nil
	}
}
