package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"sync/atomic"
)

const (
	statelessVersion = "2026-07-28"
	handshakeVersion = "2025-11-25"
)

var clientInfo = object{"name": "bench", "version": "1"}

type object = map[string]any

// An exchange is a workload's request and the test of its reply, ready for use.
type exchange struct {
	tail       []byte // the request's JSON after its id
	want, deny [][]byte
	progress   int
}

func (s *server) expect(w workload) exchange {
	params, meta := object{}, object{}
	maps.Copy(params, w.params)
	if !w.handshake {
		meta["io.modelcontextprotocol/protocolVersion"] = statelessVersion
		meta["io.modelcontextprotocol/clientInfo"] = clientInfo
		meta["io.modelcontextprotocol/clientCapabilities"] = object{}
	}
	if w.progress > 0 {
		meta["progressToken"] = "work"
	}
	if len(meta) > 0 {
		params["_meta"] = meta
	}
	x := exchange{tail: fmt.Appendf(nil, `,"method":%q,"params":%s}`, w.method, encode(params)), progress: w.progress}
	if s.name == floor {
		w.want = []string{floor}
	}
	x.want, x.deny = [][]byte{[]byte(`"result":`)}, [][]byte{[]byte(`"isError":true`)}
	if w.rejected {
		x.want, x.deny = x.deny, nil
	}
	for _, text := range w.want {
		x.want = append(x.want, []byte(text))
	}
	if w.hidden != "" {
		x.deny = append(x.deny, []byte(w.hidden))
	}
	return x
}

func encode(value any) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // the workloads are plain data
	}
	return data
}

var lastID atomic.Int64

// request writes the request, with a new id, over buffer.
func (x exchange) request(buffer []byte) []byte {
	buffer = strconv.AppendInt(append(buffer[:0], `{"jsonrpc":"2.0","id":`...), lastID.Add(1), 10)
	return append(buffer, x.tail...)
}

// await receives a reply and checks it.
func (x exchange) await(c client) error {
	reply, err := c.receive()
	if err != nil {
		return err
	}
	return x.check(reply)
}

func (x exchange) check(reply []byte) error {
	for _, text := range x.want {
		if !bytes.Contains(reply, text) {
			return fmt.Errorf("a reply lacks %.60s: %.300s", text, reply)
		}
	}
	for _, text := range x.deny {
		if bytes.Contains(reply, text) {
			return fmt.Errorf("a reply has %s: %.300s", text, reply)
		}
	}
	if x.progress > 0 {
		if got := bytes.Count(reply, []byte(`"notifications/progress"`)); got != x.progress {
			return fmt.Errorf("a reply came with %d of %d progress reports", got, x.progress)
		}
	}
	return nil
}

func roundTrip(c client, x exchange) error {
	if err := c.send(x.request(nil)); err != nil {
		return err
	}
	return x.await(c)
}
