package transport

import (
	"sync"
	"time"

	"github.com/mcpipe/mcpipe/internal/workers"
)

// A pulse keeps quiet HTTP responses alive, with one timer for all of them.
type pulse struct {
	mu      sync.Mutex
	members []*beat
	timer   *time.Timer
}

// A beat is one response's place in the pulse.
type beat struct {
	job   workers.Job // sends a keep-alive
	index int         // in members, plus one; 0 once it has left
	due   bool
}

func (m *Manager) joinPulse(b *beat, job workers.Job) {
	p := &m.pulse
	p.mu.Lock()
	defer p.mu.Unlock()
	p.members = append(p.members, b)
	b.job, b.index = job, len(p.members)
	if p.timer == nil {
		p.timer = time.AfterFunc(m.limits.KeepAlive/2, m.tick)
	}
}

func (p *pulse) leave(b *beat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.index == 0 {
		return
	}
	last := len(p.members) - 1
	p.members[b.index-1], p.members[last].index = p.members[last], b.index
	p.members[last], p.members, b.index = nil, p.members[:last], 0
}

// tick serves each member every other time, so that a quick call never becomes a stream.
func (m *Manager) tick() {
	p := &m.pulse
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.members {
		if b.due = !b.due; !b.due {
			m.workers.Go(b.job)
		}
	}
	if len(p.members) == 0 {
		p.timer = nil
	} else {
		p.timer.Reset(m.limits.KeepAlive / 2)
	}
}
