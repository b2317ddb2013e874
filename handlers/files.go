package handlers

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"mime"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/mcpipe/mcpipe/protocol"
)

const (
	maxFileBytes = 10 << 20 // in base64, it still fits a message of the default size
	maxLinks     = 16
)

// FileVars are the variables of the template that [Files] returns.
type FileVars struct {
	Path string `json:"path" doc:"Path of the file"`
}

// Files returns a template that serves the regular files of fsys, up to 10 MiB
// each: UTF-8 as text, others as blobs. uri has one variable, path, as in
// "file:///{path}" or "docs://{+path}". A path is as [fs.ValidPath] has it.
//
// No path or symbolic link leads out of fsys. If others can write to the
// directory, use [os.Root.FS], which also holds while links are being changed.
func Files(uri string, fsys fs.FS) Template[FileVars, protocol.ResourceContents] {
	return Template[FileVars, protocol.ResourceContents]{
		URI: uri, Name: "files", Description: "Files by path",
		Func: func(_ context.Context, vars FileVars) (protocol.ResourceContents, error) {
			data, err := readFile(fsys, vars.Path)
			contents := protocol.ResourceContents{MIMEType: mime.TypeByExtension(path.Ext(vars.Path))}
			contents.MIMEType, _, _ = strings.Cut(contents.MIMEType, ";")
			if utf8.Valid(data) {
				contents.Text = string(data)
			} else {
				contents.Blob = data
			}
			return contents, err
		},
	}
}

func readFile(fsys fs.FS, name string) ([]byte, error) {
	name, ok := resolve(fsys, name)
	if !ok {
		return nil, protocol.ErrResourceNotFound
	}
	file, err := fsys.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, protocol.ErrResourceNotFound
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, Failf("the file is larger than the limit of %d bytes", maxFileBytes)
	}
	return data, err
}

// resolve follows the links in name itself, since os.DirFS would follow them
// anywhere. It reports whether name leads to a regular file inside fsys.
func resolve(fsys fs.FS, name string) (string, bool) {
	done, rest := ".", name // not cleaned: filters have judged this spelling, and a/./b is not valid
	for links := 0; fs.ValidPath(rest) && links <= maxLinks; {
		part, after, _ := strings.Cut(rest, "/")
		next := path.Join(done, part)
		info, err := fs.Lstat(fsys, next)
		switch {
		case err != nil:
			return "", false
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := fs.ReadLink(fsys, next)
			if err != nil || path.IsAbs(target) {
				return "", false
			}
			done, rest, links = ".", path.Join(done, target, after), links+1
		case after == "":
			return next, info.Mode().IsRegular()
		default:
			done, rest = next, after
		}
	}
	return "", false
}
