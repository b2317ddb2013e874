//go:build !unix

package proxy

import "os/exec"

// tieToParent does nothing here. Without process groups, only the child itself is ended.
func tieToParent(*exec.Cmd) (killGroup func()) { return func() {} }
