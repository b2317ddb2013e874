//go:build unix

package hostconfig

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestInstallKeepsTheOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can edit the private file of another user")
	}
	const user, group = 4321, 8765
	path := filepath.Join(t.TempDir(), "mcp.json")
	if err := os.WriteFile(path, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chown(path, user, group); err != nil {
		t.Fatal(err)
	}
	if _, err := Install(path, "mcpServers", "notes", Entry{Command: "notes"}); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if owner := info.Sys().(*syscall.Stat_t); owner.Uid != user || owner.Gid != group {
		t.Errorf("the file belongs to %d:%d", owner.Uid, owner.Gid)
	}
}
