package catalog

import (
	"errors"
	"strings"
)

const toolNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./"

// ErrToolName states the rule of [IsToolName].
var ErrToolName = errors.New("a name has 1 to 128 letters, digits and _ - . /")

// IsToolName reports whether a tool may have that name.
func IsToolName(name string) bool {
	return name != "" && len(name) <= 128 && strings.TrimLeft(name, toolNameCharacters) == ""
}
