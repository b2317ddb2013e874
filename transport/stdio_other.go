//go:build !unix

package transport

import "os"

func takeStdio() (stdio, error) {
	out := os.Stdout
	os.Stdout = os.Stderr
	return stdio{os.Stdin, out, out.Close}, nil
}
