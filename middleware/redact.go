package middleware

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Redact passes all text that goes out for a request through edit: results, both
// as text and as structured content, errors, progress, logs, questions, lists, and
// what a task stores.
//
//	middleware.Redact(func(_ *pipeline.Request, text string) string {
//		return emailAddress.ReplaceAllString(text, "[address]")
//	})
//
// edit gets each string by itself, unescaped, also from JSON inside a text, and a
// URI without its percent escapes. It does not get numbers, binary data, schemas,
// or the protocol's own words and ids. Where it gives several members of an object
// one name, the later ones get a number after it. If it changes a name or a URI in
// a list, the list's cursor is sealed, so that it does not show the original.
func Redact(edit func(req *pipeline.Request, text string) string) pipeline.Middleware {
	key := new(redactKey)
	return func(next pipeline.Handler) pipeline.Handler {
		return pipeline.HandlerFunc(func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			// A task's text was edited before it was stored, and MethodIdentify has no result.
			if req.Method == protocol.MethodGetTask || req.Method == pipeline.MethodIdentify {
				return next.ServeMCP(ctx, req)
			}
			// A request that has started again keeps the interceptor of the one that it replaces.
			if latest, ok := ctx.Value(key).(*atomic.Pointer[pipeline.Request]); ok && req.Rewritten() {
				latest.Store(req)
				return next.ServeMCP(ctx, req)
			}
			latest := new(atomic.Pointer[pipeline.Request])
			latest.Store(req)
			req.Intercept(func(out *pipeline.Outgoing) error { return redact(latest.Load(), out, edit) })
			return next.ServeMCP(context.WithValue(ctx, key, latest), req)
		})
	}
}

// A redactKey is the context key of one [Redact]. It has a size, so that each has an address of its own.
type redactKey byte

func redact(req *pipeline.Request, out *pipeline.Outgoing, edit func(*pipeline.Request, string) string) (err error) {
	if out.Method == protocol.NotifyTask {
		return nil
	}
	r := redactor(func(text string) string { return edit(req, text) })
	out.Body, err = r.editJSON(out.Body, out.Method == protocol.NotifyMessage || out.IsError, isOwnMessage(req, out))
	return err
}

// isOwnMessage reports whether the application, and not MCP, defines the members of out.
func isOwnMessage(req *pipeline.Request, out *pipeline.Outgoing) bool {
	if out.Method == "" {
		return !out.IsError && !protocol.Defined(req.Method)
	}
	return !slices.Contains(protocolMessages, out.Method)
}

var protocolMessages = []string{
	protocol.NotifyProgress, protocol.NotifyMessage, protocol.NotifyAcknowledged, protocol.NotifyResourceUpdated,
	protocol.NotifyToolsChanged, protocol.NotifyResourcesChanged, protocol.NotifyPromptsChanged,
	protocol.MethodElicit, protocol.MethodSample, protocol.MethodListRoots,
}

// protocolMembers hold no text for people, or must reach the client as they are.
// The questions in inputRequests have been edited when they were asked.
var protocolMembers = []string{
	"type", "mimeType", "role", "audience", "blob", "data", "level", "mode", "progressToken", "nextCursor",
	"resultType", "requestState", "inputRequests", "elicitationId", "cacheScope", "taskId", "taskIds", "status",
	"createdAt", "lastUpdatedAt", "lastModified", "protocolVersion", "supportedVersions", "capabilities",
	"inputSchema", "outputSchema", "required", "format", protocol.MetaSubscriptionID,
}

type redactor func(text string) string

// editJSON returns data with its strings edited, and everything between them as it was.
// With ownData, the member "data" is the application's. With own, all of data is.
func (r redactor) editJSON(data []byte, ownData, own bool) ([]byte, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	edited, copied := make([]byte, 0, len(data)), 0
	names := map[int]memberNames{} // of the open objects, by their depth
	for {
		if decoder.PeekKind() != jsontext.KindString {
			if _, err := decoder.ReadToken(); errors.Is(err, io.EOF) {
				return append(edited, data[copied:]...), nil
			} else if err != nil {
				return nil, err
			}
			continue
		}
		depth := decoder.StackDepth()
		kind, length := decoder.StackIndex(depth)
		isName := kind == jsontext.KindBeginObject && length%2 == 0
		if isName && length == 0 {
			names[depth] = memberNames{}
		}
		quoted, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		text, end := encode.Unquote(quoted), int(decoder.InputOffset())
		start := end - len(quoted)
		if !own && !isText(decoder.StackPointer(), isName, ownData) {
			continue
		}
		changed := r.editText(text)
		if isName {
			changed = names[depth].add(changed)
		}
		if changed != text {
			edited = encode.AppendString(append(edited, data[copied:start]...), changed)
			copied = end
		}
	}
}

// memberNames counts how often each name has been wanted in one object.
type memberNames map[string]int

// add returns name, with a number after it if the object has that name already.
func (m memberNames) add(name string) string {
	unique := name
	for m[unique] > 0 {
		m[name]++
		unique = name + " " + strconv.Itoa(m[name])
	}
	m[unique] = 1
	return unique
}

// isText reports whether the string at a place in an MCP message is for people or models.
func isText(at jsontext.Pointer, isName, ownData bool) bool {
	path := slices.Collect(at.Tokens())
	for i, name := range path {
		inside := i < len(path)-1
		switch {
		case name == "structuredContent", name == "data" && i == 0 && ownData:
			return inside || !isName
		case name == "_meta" && inside:
			return path[i+1] != protocol.MetaSubscriptionID && (i < len(path)-2 || !isName)
		case i > 0 && path[i-1] == "properties": // a field of a form may have any name
		case slices.Contains(protocolMembers, name):
			return false
		}
	}
	return !isName
}

// editText edits a text that is itself JSON string by string, so that it stays
// JSON, and so that its escapes hide nothing. Nor do the escapes of a URI.
func (r redactor) editText(text string) string {
	trimmed := strings.TrimSpace(text)
	if (strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "[")) && jsontext.Value(trimmed).IsValid() {
		if edited, err := r.editJSON([]byte(text), false, true); err == nil {
			return string(edited)
		}
	}
	if plain, ok := unescapeURI(text); ok {
		if edited := r(plain); edited != plain {
			return edited
		}
	}
	return r(text)
}

// unescapeURI reports false unless text looks like a URI and has percent escapes.
func unescapeURI(text string) (string, bool) {
	if !strings.Contains(text, "%") || !strings.Contains(text, ":") || strings.ContainsFunc(text, unicode.IsSpace) {
		return "", false
	}
	plain, err := url.PathUnescape(text)
	return strings.ToValidUTF8(plain, "\uFFFD"), err == nil
}
