//go:build unix

package hostconfig

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// restoreOwner gives the file at path the owner of the one that it has replaced.
// Otherwise a host could not read its own config after "sudo mcpipe install".
func restoreOwner(path string, old fs.FileInfo) error {
	owner := old.Sys().(*syscall.Stat_t)
	if int(owner.Uid) == os.Geteuid() {
		return nil
	}
	if err := os.Lchown(path, int(owner.Uid), int(owner.Gid)); err != nil {
		return fmt.Errorf("the server was added, but the file could not be given back to its owner: %w", err)
	}
	return nil
}
