package encode_test

import (
	"encoding/base64"
	"math/rand/v2"
	"testing"

	"github.com/mcpipe/mcpipe/internal/encode"
)

func TestBase64IsTheStandardEncodingAtEveryLength(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for length := range 300 {
		data := make([]byte, length)
		_, _ = random.Read(data)
		o := encode.Begin(nil)
		o.Base64("blob", data)
		got, err := o.End()
		if want := `{"blob":"` + base64.StdEncoding.EncodeToString(data) + `"}`; err != nil || string(got) != want {
			t.Fatalf("%d bytes: got %s, %v; want %s", length, got, err, want)
		}
	}
}
