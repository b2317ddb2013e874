//go:build unix

package proxy

import (
	"context"
	"os/exec"
	"syscall"
)

// guardScript kills its process group once its input ends. That happens however this process ends.
const guardScript = `trap '' HUP INT TERM; read -r line; kill -KILL 0`

// tieToParent puts the child in a process group of its own, unless cmd says otherwise.
// It returns the function that ends the processes which a launcher such as npx has left there.
func tieToParent(cmd *exec.Cmd) (killGroup func()) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		dieWithParent(cmd.SysProcAttr)
	}
	if !cmd.SysProcAttr.Setpgid || cmd.SysProcAttr.Pgid != 0 {
		return func() {}
	}
	guard, err := startGuard()
	if err == nil { // without a shell, the child leads the group itself
		cmd.SysProcAttr = new(*cmd.SysProcAttr)
		cmd.SysProcAttr.Pgid = guard.Process.Pid
	}
	return func() {
		if cmd.Process != nil { // it may have made itself a leader
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
		if guard != nil {
			_ = syscall.Kill(-guard.Process.Pid, syscall.SIGKILL)
			_ = guard.Wait() // it has been killed
		}
	}
}

// startGuard starts the leader of a new process group. Its input stays open until Wait.
func startGuard() (*exec.Cmd, error) {
	guard := exec.CommandContext(context.Background(), "/bin/sh", "-c", guardScript)
	guard.Env, guard.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	return guard, nil
}
