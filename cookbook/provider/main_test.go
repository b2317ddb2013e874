package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

// A whole login through this provider is a step of the tutorial, which integration_test/docs follows.
func TestOnlyThisMachineIsServed(t *testing.T) {
	for addr, want := range map[string]string{
		"127.0.0.1:9000": "http://127.0.0.1:9000", "localhost:9000": "http://localhost:9000", "[::1]:9000": "http://[::1]:9000",
		":9000": "", "0.0.0.0:9000": "", "id.example:9000": "", "9000": "",
	} {
		if got, err := issuerAt(addr); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v", addr, got, err)
		}
	}
	handler, err := newProvider("http://127.0.0.1:9000")
	if err != nil {
		t.Fatal(err)
	}
	for back, want := range map[string]int{
		"http://127.0.0.1:8080/oauth/callback": http.StatusSeeOther,
		"https://mcp.example/oauth/callback":   http.StatusBadRequest,
		"":                                     http.StatusBadRequest,
	} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/authorize?redirect_uri="+back, nil))
		if response.Code != want {
			t.Errorf("going back to %q: status %d", back, response.Code)
		}
	}
}
