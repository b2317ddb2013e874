package client

import (
	"cmp"
	"net/http"
	"sync"
)

// DefaultTransport returns the transport of a client without [Options.HTTPClient], to
// build one on. It is a shared copy of [http.DefaultTransport] that keeps up to 256 idle
// connections to a host. With the 2 of net/http, most concurrent calls would open a connection.
func DefaultTransport() http.RoundTripper {
	if standard, ok := http.DefaultTransport.(*http.Transport); ok {
		return pooledCopyOf(standard)
	}
	return http.DefaultTransport
}

func defaultHTTPClient() *http.Client {
	c := *http.DefaultClient
	c.Transport = cmp.Or(c.Transport, DefaultTransport())
	return &c
}

var pooled struct {
	sync.Mutex
	original, copy *http.Transport
}

// pooledCopyOf makes a new copy only if the program has replaced the original.
func pooledCopyOf(original *http.Transport) *http.Transport {
	pooled.Lock()
	defer pooled.Unlock()
	if pooled.original != original {
		t := original.Clone()
		t.MaxIdleConns, t.MaxIdleConnsPerHost = 1024, 256
		t.ReadBufferSize, t.WriteBufferSize = 16<<10, 16<<10
		pooled.original, pooled.copy = original, t
	}
	return pooled.copy
}
