//go:build unix

package transport

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func takeStdio() (stdio, error) {
	inFD, errIn := unix.FcntlInt(uintptr(unix.Stdin), unix.F_DUPFD_CLOEXEC, 3)
	outFD, errOut := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 3)
	info, errStat := os.Stdin.Stat()
	if err := errors.Join(errIn, errOut, errStat); err != nil {
		return stdio{}, err
	}
	// Moving the descriptor also catches C code, and copies of os.Stdout.
	if err := unix.Dup2(unix.Stderr, unix.Stdout); err != nil {
		return stdio{}, err
	}
	// A blocking read would hold one of the scheduler's few processors. A
	// terminal is shared with the shell, so its mode is left alone.
	polled := info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0 && unix.SetNonblock(inFD, true) == nil
	in, out := os.NewFile(uintptr(inFD), "stdin"), os.NewFile(uintptr(outFD), "stdout")
	return stdio{in, out, func() error {
		err := errors.Join(in.Close(), out.Close())
		if polled {
			err = errors.Join(err, unix.SetNonblock(unix.Stdin, false))
		}
		return err
	}}, nil
}
