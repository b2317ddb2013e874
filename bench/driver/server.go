package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A server is one contestant's process, with whatever it needs beside it.
type server struct {
	name     string
	ours     string          // our server's binary, for services
	ctx      context.Context // its end kills the process, and so ends any wait for a reply
	argv     []string        // without taskset
	pid      int
	addr     string
	token    string // for the production stack
	stdin    io.Writer
	stdout   io.Reader
	profiler *profiler
	cleanups []func()
}

func (r rig) start(rowName string, e entry) (_ *server, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute+3*r.length)
	s := &server{name: e.name, ours: r.ours, ctx: ctx, cleanups: []func(){cancel}}
	defer func() {
		if err != nil {
			s.stop()
		}
	}()
	argv := r.command(e)
	if e.work.service != nil {
		flags, err := e.work.service(s)
		if err != nil {
			return nil, err
		}
		argv = append(argv, flags...)
	}
	var addrs []string
	if e.work.transport != overStdio {
		if s.addr, err = freeAddr(); err != nil {
			return nil, err
		}
		argv, addrs = append(argv, "-http", s.addr), append(addrs, s.addr)
	}
	if r.profiles != "" && e.name == ours {
		addr, err := freeAddr()
		if err != nil {
			return nil, err
		}
		s.profiler = &profiler{ctx: ctx, addr: addr, length: r.length, path: filepath.Join(r.profiles, strings.ReplaceAll(rowName, "/", "_"))}
		argv, addrs = append(argv, "-pprof", addr), append(addrs, addr)
	}
	s.argv = argv
	if r.pin {
		argv = append([]string{"taskset", "-c", e.work.metric.cores}, argv...)
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	if s.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if s.stdout, err = cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := s.launch(cmd, addrs...); err != nil {
		return nil, err
	}
	s.pid = cmd.Process.Pid
	return s, nil
}

func (r rig) command(e entry) []string {
	w, argv := e.work, []string{r.ours}
	if e.name != ours && e.name != base {
		argv = []string{r.peers, "-impl", e.name,
			fmt.Sprint("-sse=", w.transport == overSSE), fmt.Sprint("-stateless=", !w.handshake), fmt.Sprint("-streaming=", w.progress > 0)}
	}
	if w.program != nil {
		argv = []string{filepath.Join(filepath.Dir(r.ours), w.program(e.name))}
	}
	return append(argv, w.flags...)
}

func freeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// launch starts a process that lasts until s stops, and waits until it listens on addrs.
func (s *server) launch(cmd *exec.Cmd, addrs ...string) error {
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	s.cleanups = append(s.cleanups, func() { <-exited })
	for len(addrs) > 0 {
		if conn, err := net.Dial("tcp", addrs[0]); err == nil {
			conn.Close()
			addrs = addrs[1:]
			continue
		}
		select {
		case <-exited:
			return fmt.Errorf("%s ended before it listened: %v", cmd, cmd.ProcessState)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// closeAtStop is not safe for concurrent use.
func (s *server) closeAtStop(c io.Closer) {
	s.cleanups = append(s.cleanups, func() { c.Close() })
}

// stop kills the processes first, so that they do not log their clients' leaving.
func (s *server) stop() {
	for _, cleanup := range s.cleanups {
		cleanup()
	}
}

// timed returns the CPU time, user and system, that the process spends during work.
func (s *server) timed(work func() error) (time.Duration, error) {
	s.profiler.begin()
	// This is clock_getcpuclockid(3). /proc counts only in steps of 10 ms.
	clock := int32(^s.pid<<3 | 2)
	var before, after unix.Timespec
	if err := unix.ClockGettime(clock, &before); err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	err := unix.ClockGettime(clock, &after)
	return time.Duration(after.Nano() - before.Nano()), err
}

// resident returns the process's resident bytes.
func (s *server) resident() (int, error) {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", s.pid))
	if err != nil {
		return 0, err
	}
	var size, pages int
	_, err = fmt.Sscan(string(statm), &size, &pages)
	return pages * os.Getpagesize(), err
}
