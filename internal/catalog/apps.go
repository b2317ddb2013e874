package catalog

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/mcpipe/mcpipe/internal/wiring"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// This file has what the catalog knows of MCP Apps. An app is a resource whose Item
// names its tools, and a request sees it if it sees one of those: see [Route.admits].
//
// The URI of an app that package handlers has built holds its tool's name and a digest
// of its contents. The name lets any source be asked for the app. The digest keeps
// apart the apps of two sources whose tools differ only in their prefixes.

const appURIPrefix = protocol.AppScheme + "app/"

// AppURI returns the URI of the app of a tool.
func AppURI(tool string, digest []byte) string {
	return fmt.Sprintf("%s%s/%x", appURIPrefix, url.PathEscape(tool), digest)
}

// toolOfApp returns the name that [AppURI] was given, or "" for any other URI.
func toolOfApp(uri string) string {
	rest, ok := strings.CutPrefix(uri, appURIPrefix)
	if !ok {
		return ""
	}
	tool, _, _ := strings.Cut(rest, "/")
	return unescaped(tool)
}

// isBuiltApp reports whether item is an app with an [AppURI]. Several sources may
// have it, and it is then the same in each.
func isBuiltApp(item *pipeline.Item) bool { return item.Tools != nil && toolOfApp(item.Name) != "" }

// findInSource is the Find of a source, except that it also finds the apps of the source's tools.
func findInSource(ctx context.Context, source pipeline.Source, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	if kind != pipeline.KindResource || toolOfApp(name) == "" {
		return source.Find(ctx, kind, name)
	}
	tool, err := source.Find(ctx, pipeline.KindTool, toolOfApp(name))
	if err != nil {
		return nil, err
	}
	if tool == nil || tool.Item == nil || forwardOf(tool) != nil || wiring.Of(tool).App == nil || tool.App != name {
		return source.Find(ctx, kind, name)
	}
	app := copyEntry(wiring.Of(tool).App)
	app.Tools = []*pipeline.Item{tool.Item} // the source may have changed it, as by adding a tag
	return app, nil
}

// withToolPrefix returns entry, or for an app a copy whose tools have prefix before their names.
func withToolPrefix(entry *pipeline.Entry, prefix string) *pipeline.Entry {
	if entry.Tools == nil || prefix == "" {
		return entry
	}
	entry = copyEntry(entry)
	entry.Tools = renameTools(entry.Tools, func(name string) string { return prefix + name })
	return entry
}

// renameTools returns copies of the tools of an app, or nil if there are none.
func renameTools(tools []*pipeline.Item, rename func(string) string) (renamed []*pipeline.Item) {
	for _, tool := range tools {
		tool = new(*tool)
		tool.Name = rename(tool.Name)
		renamed = append(renamed, tool)
	}
	return renamed
}

// serveApp serves a request for an app that several sources may have, as when one
// program is mounted twice. The first whose tool the request sees answers.
func (r *Route) serveApp(ctx context.Context, l *lookup) (pipeline.Result, error) {
	settled := r.settled.Load()
	for {
		result, err := r.serveWithMounts(ctx, l)
		if settled || !errors.Is(err, protocol.ErrResourceNotFound) {
			return result, err
		}
		next, errNext := findMounted(ctx, r.mountsAfter(l), r.kind, l.name)
		if errNext != nil {
			return nil, failure(ctx, theSource, errNext)
		}
		if !exists(next.entry) || !isBuiltApp(next.entry.Item) {
			return nil, err
		}
		r.settled.Store(false) // The last app may have got as far as an outer server's filters.
		l = r.replace(r.found.Load(), &lookup{
			name: l.name, base: next.entry, entry: next.entry, finding: &finding{rest: next.rest}, edits: l.edits, caller: l.caller, mounted: true,
		})
	}
}

// The values of Route.apps.
const (
	appsUnread uint32 = iota
	appsShown
	appsNotShown
)

// showsApps reports whether the client may be given the tools that only apps call.
// Any other client would hand them to its model.
func (r *Route) showsApps() bool {
	r.markPrivate()
	r = r.outermost()
	if r.apps.Load() == appsUnread {
		verdict := appsNotShown
		if mayShowApps(&r.req) {
			verdict = appsShown
		}
		r.apps.Store(verdict)
	}
	return r.apps.Load() == appsShown
}

func mayShowApps(req *pipeline.Request) bool {
	if req.Version < protocol.V20250618 { // its tools have no _meta
		return false
	}
	// Without a session, nothing is known of what a client declared in its handshake.
	unknown := !req.Version.Stateless() && req.Session() == nil
	return unknown || req.ClientCapabilities().ShowsApps()
}
