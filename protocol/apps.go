package protocol

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// ExtensionApps identifies the MCP Apps extension in capabilities.
	ExtensionApps = "io.modelcontextprotocol/ui"
	// MIMETypeApp is the type of an app's HTML.
	MIMETypeApp = "text/html;profile=mcp-app"
	// AppScheme starts the URI of every app.
	AppScheme = "ui://"
	// MetaApp is the member of a tool's or a resource's _meta that concerns apps.
	MetaApp = "ui"
)

// Visibility says whether a host lets the model call a tool, or the server's apps,
// or both. The zero value is both.
type Visibility string

// The choices besides the default.
const (
	AppOnly   Visibility = "app"
	ModelOnly Visibility = "model"
)

// AppSettings returns what a client that shows apps declares under [ExtensionApps].
func AppSettings() jsontext.Value { return jsontext.Value(`{"mimeTypes":["` + MIMETypeApp + `"]}`) }

// ShowsApps reports whether the client has declared that it shows apps of HTML.
func (c ClientCapabilities) ShowsApps() bool {
	settings, declared := c.Extensions[ExtensionApps]
	types := decodeLeniently[struct {
		MIMETypes []string `json:"mimeTypes"`
	}](settings).MIMETypes
	return declared && (len(types) == 0 || slices.Contains(types, MIMETypeApp))
}
