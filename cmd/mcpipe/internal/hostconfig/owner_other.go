//go:build !unix

package hostconfig

import "io/fs"

// restoreOwner does nothing here, where a file gets its access rules from its directory.
func restoreOwner(string, fs.FileInfo) error { return nil }
