package statetest

import (
	"strconv"
	"strings"
	"time"

	"github.com/mcpipe/mcpipe/state"
)

func (p *pair) subscribe(b state.Backend, topic string) (inbox chan []byte, cancel func()) {
	inbox = make(chan []byte, 1000)
	cancel = b.Subscribe(p.id+topic, func(message []byte) { inbox <- message }, func() { inbox <- []byte("a call of missed") })
	p.Cleanup(cancel)
	return inbox, cancel
}

func (p *pair) publish(topic string, messages ...string) {
	p.Helper()
	for _, message := range messages {
		if err := p.a.Publish(p.Context(), p.id+topic, []byte(message)); err != nil {
			p.Fatalf("Publish(%q): %v", topic, err)
		}
	}
}

func (p *pair) receives(inbox chan []byte, messages ...string) {
	p.Helper()
	for _, want := range messages {
		select {
		case got := <-inbox:
			if string(got) != want {
				p.Fatalf("received %.100q, want %.100q", got, want)
			}
		case <-time.After(patience):
			p.Fatalf("did not receive %.100q", want)
		}
	}
}

func order(p *pair) {
	p.publish("", "before anyone listens")
	own, _ := p.subscribe(p.a, "")
	other, _ := p.subscribe(p.b, "")
	messages := append([]string{strings.Repeat("x", 1<<20)}, awkward...)
	for i := range 300 {
		messages = append(messages, strconv.Itoa(i))
	}
	p.publish("", messages...)
	p.receives(own, messages...)
	p.receives(other, messages...)
}

func topics(p *pair) {
	inboxes := map[string]chan []byte{}
	for _, topic := range awkward {
		inboxes[topic], _ = p.subscribe(p.b, topic)
	}
	for _, round := range []string{"first", "second"} {
		for _, topic := range awkward {
			p.publish(topic, round+topic)
		}
	}
	for topic, inbox := range inboxes {
		p.receives(inbox, "first"+topic, "second"+topic)
	}
}

func cancellation(p *pair) {
	gone, cancel := p.subscribe(p.b, "")
	stays, _ := p.subscribe(p.b, "")
	p.publish("", "1")
	p.receives(gone, "1")
	cancel()
	p.publish("", "2", "3")
	p.receives(stays, "1", "2", "3")
	if len(gone) > 0 {
		p.Errorf("received %q after cancel", <-gone)
	}
}
