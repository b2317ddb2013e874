package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// A profiler saves profiles from a server's -pprof address. A nil one does nothing.
type profiler struct {
	ctx    context.Context
	addr   string
	path   string // of the files, without their endings
	length time.Duration
	cpu    chan error
}

// begin starts the CPU profile.
func (p *profiler) begin() {
	if p == nil {
		return
	}
	p.cpu = make(chan error, 1)
	go func() { p.cpu <- p.save(fmt.Sprint("profile?seconds=", math.Ceil(p.length.Seconds())), ".cpu.prof") }()
}

// finish waits for the CPU profile, and takes the heap's while clients are still connected.
func (p *profiler) finish() (err error) {
	if p == nil {
		return nil
	}
	if p.cpu != nil {
		err = <-p.cpu
	}
	return errors.Join(err, p.save("heap?gc=1", ".heap.prof"))
}

func (p *profiler) save(profile, ending string) error {
	req, err := http.NewRequestWithContext(p.ctx, http.MethodGet, "http://"+p.addr+"/debug/pprof/"+profile, nil)
	if err != nil {
		return err
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	if err != nil {
		return err
	}
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s: %s", profile, res.Status, data)
	}
	if err := os.MkdirAll(filepath.Dir(p.path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(p.path+ending, data, 0o644)
}
