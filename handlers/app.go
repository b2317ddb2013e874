package handlers

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/catalog"
	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// An App is a page in which a host shows a tool's results, under the extension
// MCP Apps. Several tools may have the same one.
//
// It is served as a ui:// resource that comes and goes with its tool, and that a
// request sees exactly when it sees the tool.
type App struct {
	// HTML is a whole document. It is the same for every call, and gets each result from the host.
	HTML string
	// CSP names the origins that the page needs. The host blocks all others.
	CSP CSP
	// Permissions are those that the page asks the host for: "camera", "microphone",
	// "geolocation" or "clipboardWrite".
	Permissions []string
	// Domain asks for an origin of the page's own, in the form that the host documents.
	Domain string
	// PrefersBorder says whether the host should draw a border and a background. With nil the host decides.
	PrefersBorder *bool
}

// A CSP lists origins for the Content Security Policy of an [App], such as
// "https://api.example.com" or "https://*.example.com".
type CSP struct {
	ConnectDomains  []string `json:"connectDomains,omitempty"`  // for fetch and WebSocket
	ResourceDomains []string `json:"resourceDomains,omitempty"` // for scripts, styles, images, fonts and media
	FrameDomains    []string `json:"frameDomains,omitempty"`    // for iframes
	BaseURIDomains  []string `json:"baseUriDomains,omitempty"`  // for the base element
}

// Visibility says who may call a tool. By default the model and the server's apps both may.
type Visibility = protocol.Visibility

// The host enforces these, since only it knows who makes a call. They are no access control.
const (
	// AppOnly keeps a tool from the model. To a client that shows no apps, the tool does not exist.
	AppOnly = protocol.AppOnly
	// ModelOnly keeps a tool from apps.
	ModelOnly = protocol.ModelOnly
)

var (
	// cspSource leaves out what would end a source or a directive when a host joins them into a policy.
	cspSource      = regexp.MustCompile(`^(https?|wss?)://((\*\.)?[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*|\[[0-9A-Fa-f:]+\])(:(\d{1,5}|\*))?(/[\w.~%@+/-]*)?$`)
	appPermissions = []string{"camera", "microphone", "geolocation", "clipboardWrite"}
)

func (a *App) check() error {
	if !strings.Contains(a.HTML, "<") || !utf8.ValidString(a.HTML) {
		return errors.New("HTML must be the text of a page in UTF-8, not its file name or its URL")
	}
	for _, source := range slices.Concat(a.CSP.ConnectDomains, a.CSP.ResourceDomains, a.CSP.FrameDomains, a.CSP.BaseURIDomains) {
		if !cspSource.MatchString(source) {
			return fmt.Errorf("CSP: %q is not an origin such as https://api.example.com or https://*.example.com", source)
		}
	}
	for _, permission := range a.Permissions {
		if !slices.Contains(appPermissions, permission) {
			return fmt.Errorf("the permission %q is not one of %s", permission, strings.Join(appPermissions, ", "))
		}
	}
	return nil
}

// meta returns the member "ui" of the _meta of the app's resource.
func (a *App) meta() (jsontext.Value, error) {
	permissions := map[string]struct{}{}
	for _, permission := range a.Permissions {
		permissions[permission] = struct{}{}
	}
	return json.Marshal(struct {
		CSP           CSP                 `json:"csp"`
		Permissions   map[string]struct{} `json:"permissions,omitempty"`
		Domain        string              `json:"domain,omitzero"`
		PrefersBorder *bool               `json:"prefersBorder,omitzero"`
	}{a.CSP, permissions, a.Domain, a.PrefersBorder}, json.Deterministic(true))
}

// attach builds the app's resource, and makes it that of tool. own has the
// tool's tags and metadata, without those of its groups.
func (a *App) attach(s scope, tool *entry, own common) error {
	if err := a.check(); err != nil {
		return err
	}
	meta, err := a.meta()
	if err != nil {
		return err
	}
	html, digest := a.HTML, sha256.New()
	_, _ = digest.Write(meta) // a hash has no errors
	_, _ = io.WriteString(digest, html)
	s.prefix = "" // the tool's name has it
	app, err := Resource[string]{
		URI: catalog.AppURI(tool.Name, digest.Sum(nil)[:12]), Name: tool.Name, MIMEType: protocol.MIMETypeApp,
		Meta: protocol.Meta{protocol.MetaApp: meta}, Tags: own.tags, Metadata: own.metadata,
		Func: func(context.Context) (string, error) { return html, nil },
	}.entry(s)
	if err != nil {
		return err
	}
	app.item.Tools = []*pipeline.Item{tool.Item}
	tool.item.App, tool.app = app.Name, app
	tool.Handler = withText(tool.Handler)
	wiring.Of(&tool.Entry).App = &app.Entry
	return nil
}

// withText gives text to a result that has none, for the model and for hosts that show no apps.
func withText(tool pipeline.Handler) freshFunc {
	isText := func(c protocol.Content) bool { return c.Type == protocol.ContentText && c.Text != "" }
	return func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
		result, err := tool.ServeMCP(ctx, req)
		r, ok := result.(*protocol.CallToolResult)
		if err != nil || !ok || slices.ContainsFunc(r.Content, isText) {
			return result, err
		}
		text := "The tool has run, and has nothing to say in text."
		if len(r.StructuredContent) > 0 {
			text = string(r.StructuredContent)
		}
		r.Content = append(r.Content, protocol.Text(text))
		return r, nil
	}
}

// toolAppMeta is the member "ui" of a tool's _meta.
type toolAppMeta struct {
	ResourceURI string       `json:"resourceUri,omitzero"`
	Visibility  []Visibility `json:"visibility,omitzero"`
}

// withAppMeta returns the _meta of a tool with what the extension says of its app and its visibility.
func withAppMeta(meta protocol.Meta, tool *pipeline.Item) (protocol.Meta, error) {
	ui := toolAppMeta{ResourceURI: tool.App}
	switch tool.Visibility {
	case AppOnly, ModelOnly:
		ui.Visibility = []Visibility{tool.Visibility}
	case "":
		if tool.App == "" {
			return meta, nil
		}
	default:
		return nil, fmt.Errorf("Visibility is %q, not handlers.AppOnly or handlers.ModelOnly", tool.Visibility)
	}
	if _, taken := meta[protocol.MetaApp]; taken {
		return nil, fmt.Errorf("its Meta has the member %q, which App and Visibility set", protocol.MetaApp)
	}
	encoded, err := encode.Marshal(ui)
	all := protocol.Meta{protocol.MetaApp: jsontext.Value(encoded)}
	maps.Copy(all, meta)
	return all, err
}

// parseAppMeta returns the app and the visibility that another server's listing gives a tool.
func parseAppMeta(meta protocol.Meta) (uri string, visibility Visibility) {
	if len(meta) == 0 {
		return "", ""
	}
	var ui toolAppMeta
	ui.ResourceURI, _ = meta["ui/resourceUri"].(string)  // the extension's earlier form
	encoded, _ := encode.Marshal(meta[protocol.MetaApp]) // it was decoded from JSON
	_ = json.Unmarshal(encoded, &ui)                     // what is malformed says nothing
	if strings.HasPrefix(ui.ResourceURI, protocol.AppScheme) {
		uri = ui.ResourceURI
	}
	switch {
	case ui.Visibility == nil:
	case !slices.Contains(ui.Visibility, ModelOnly):
		visibility = AppOnly
	case !slices.Contains(ui.Visibility, AppOnly):
		visibility = ModelOnly
	}
	return uri, visibility
}
