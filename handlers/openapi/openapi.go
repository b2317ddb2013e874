// Package openapi turns the operations of an HTTP API into tools. It reads
// Swagger 2.0 and OpenAPI 3.0 to 3.2, in JSON or YAML, valid or only nearly so.
//
//	api, err := openapi.Load(ctx, "openapi.yaml", openapi.Options{BaseURL: "https://shop.example/v1"})
//	if err != nil {
//		return err
//	}
//	srv.Mount("", api)
//
// With [Options.Handler], the tools call a service in the same process.
package openapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
)

// Options say where an API is, how to call it, and which operations become tools.
type Options struct {
	// BaseURL takes the place of the description's servers. If it has no path, and
	// the description's server is only a path such as /api/v2, that path is kept.
	BaseURL string
	// Client makes the requests. The default gives each two minutes. Whatever the
	// client allows, a redirect to another origin is never followed.
	Client *http.Client
	// Handler gets the requests in place of a client, with no socket. Their context is
	// the call's, so pipeline.FromContext(r.Context()).Caller() is who calls.
	Handler http.Handler
	// Header is sent with every request. No argument can change it.
	Header http.Header

	// Credentials are by the name of a security scheme, or of a parameter that is a
	// credential. One for HTTP Basic is "user:password".
	Credentials map[string]string
	// CredentialFunc returns the credential of such a name for the caller of ctx. If
	// it returns "", Credentials apply. An error fails the call.
	CredentialFunc func(ctx context.Context, name string) (string, error)

	// An operation becomes a tool if it passes all of these that are set: it has one
	// of Tags, it is at or below one of Paths, it has one of Methods, and Select agrees.
	Tags, Paths, Methods []string
	Select               func(Operation) bool
	// Rename returns the name of an operation's tool, or "" to keep it.
	Rename func(Operation) string
	// Fixed gives arguments a value, in every tool that has one of that name. They are
	// then no longer arguments. The values must encode to JSON.
	Fixed map[string]any

	// OutputSchemas publishes the schemas of replies, which makes lists much larger.
	OutputSchemas bool
	// ReplyBytes is the largest reply that a call returns; 4 MiB by default.
	ReplyBytes int
}

// An API is a [pipeline.Source] with a tool for each operation of a description.
// Each tool has the operation's tags, and its "method" and "path" as metadata.
type API struct {
	// Title and Version are what the description says of the API.
	Title, Version string
	// Skipped are the chosen operations that could not become tools.
	Skipped []Skipped

	tools         []*tool
	listed        atomic.Pointer[[]*namedTool]
	mounting      sync.Mutex
	longestPrefix int

	client         *http.Client
	header         http.Header
	schemes        []*scheme
	credentials    map[string]string
	credentialFunc func(context.Context, string) (string, error)
	fixed          map[string]jsontext.Value
	replyBytes     int
}

// A Skipped is an operation that is no tool, with the reason.
type Skipped struct {
	Operation
	Err error
}

// String returns one line with the method, the path and the reason.
func (s Skipped) String() string {
	return fmt.Sprintf("%q: %v", clip(strings.TrimSpace(s.Method+" "+s.Path), maxQuoted), s.Err)
}

// New makes the tools of a description. An operation that cannot become one is put
// in [API.Skipped], and it is an error only if none can.
func New(description []byte, options Options) (*API, error) {
	api, err := newAPI(description, nil, options)
	if err != nil {
		return nil, fmt.Errorf("openapi: %w", err)
	}
	return api, nil
}

func newAPI(description []byte, location *url.URL, options Options) (*API, error) {
	if options.Client != nil && options.Handler != nil {
		return nil, errors.New("the options have both Client and Handler")
	}
	base, err := parseBaseURL(options.BaseURL)
	if err != nil {
		return nil, err
	}
	d, err := newDocument(description)
	if err != nil {
		return nil, err
	}
	api := &API{
		Title: d.root.at("/info/title").string(), Version: d.root.at("/info/version").string(),
		header: http.Header{}, schemes: d.schemes(), fixed: map[string]jsontext.Value{},
		credentials: maps.Clone(options.Credentials), credentialFunc: options.CredentialFunc,
		replyBytes: cmp.Or(max(options.ReplyBytes, 0), defaultReplyBytes),
	}
	api.client = newClient(options, api.replyBytes)
	for name, values := range options.Header {
		api.header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
	for name, value := range options.Fixed {
		if api.fixed[name], err = json.Marshal(value, json.Deterministic(true)); err != nil {
			return nil, fmt.Errorf("the fixed argument %q: %w", name, err)
		}
	}
	b := &builder{
		api: api, options: options, document: d, base: base, location: location,
		requests: newTranslator(d, "readOnly"), replies: newTranslator(d, "writeOnly"),
		usedFixed: map[string]bool{}, usedCredentials: map[string]bool{},
	}
	if err := b.addTools(); err != nil {
		return nil, err
	}
	if err := b.checkNames(); err != nil {
		return nil, err
	}
	return api, nil
}

// maxTotalSteps bounds the work on all operations, and with it the size of all schemas.
const maxTotalSteps = 16 * maxSteps

func (b *builder) addTools() error {
	operations, err := b.document.operations()
	if err != nil {
		return err
	}
	b.statesSecurity = b.document.root.get("security") != nil ||
		slices.ContainsFunc(operations, func(op *operation) bool { return op.node.get("security") != nil })
	api := b.api
	taken := map[string]bool{}
	steps := 0
	for _, op := range operations {
		if !b.options.selects(op) {
			continue
		}
		name := op.Name
		if b.options.Rename != nil {
			name = cmp.Or(b.options.Rename(op.Operation), name)
		}
		if !portableTool.MatchString(name) || taken[name] {
			return fmt.Errorf("the new name %q is used twice, or is not 1 to 64 letters, digits, _ and -", name)
		}
		taken[name] = true
		if t, err := b.tool(op, name); err != nil {
			api.Skipped = append(api.Skipped, Skipped{op.Operation, err})
		} else {
			api.tools = append(api.tools, t)
		}
		steps += stepsPerTool + b.requests.steps + b.replies.steps
		if steps > maxTotalSteps {
			return errors.New("the description expands too far; choose fewer of its operations")
		}
	}
	api.list(handlers.MaxName)
	switch {
	case len(api.tools) > 0:
		return nil
	case len(api.Skipped) > 0:
		first := api.Skipped[0]
		return fmt.Errorf("no operation can become a tool: %q: %w", clip(first.Method+" "+first.Path, maxQuoted), first.Err)
	}
	return fmt.Errorf("none of the description's %d operations is chosen", len(operations))
}

// stepsPerTool stands for the memory of a tool apart from its schemas.
const stepsPerTool = 200

func (o Options) selects(op *operation) bool {
	hasTag := func(tag string) bool { return slices.Contains(op.Tags, tag) }
	isBelow := func(path string) bool { return strings.HasPrefix(op.Path+"/", strings.TrimSuffix(path, "/")+"/") }
	hasMethod := func(method string) bool { return strings.EqualFold(method, op.Method) }
	return (len(o.Tags) == 0 || slices.ContainsFunc(o.Tags, hasTag)) &&
		(len(o.Paths) == 0 || slices.ContainsFunc(o.Paths, isBelow)) &&
		(len(o.Methods) == 0 || slices.ContainsFunc(o.Methods, hasMethod)) &&
		(o.Select == nil || o.Select(op.Operation))
}

// checkNames refuses options that name nothing, since a misspelt one would do nothing.
func (b *builder) checkNames() error {
	for name := range b.options.Fixed {
		if !b.usedFixed[name] {
			return fmt.Errorf("no tool has the argument %q, which is to be fixed", name)
		}
	}
	for _, s := range b.api.schemes {
		b.usedCredentials[s.credential] = true
	}
	for name := range b.options.Credentials {
		if !b.usedCredentials[name] {
			return fmt.Errorf("the description has no credential %q; it has %q", name, slices.Sorted(maps.Keys(b.usedCredentials)))
		}
	}
	return nil
}

func search(tools []*namedTool, name string) (int, bool) {
	return slices.BinarySearchFunc(tools, name, func(t *namedTool, name string) int { return strings.Compare(t.name, name) })
}

// Find implements [pipeline.Source].
func (a *API) Find(ctx context.Context, kind pipeline.Kind, name string) (*pipeline.Entry, error) {
	tools := *a.listed.Load()
	i, found := search(tools, name)
	if !found || kind != pipeline.KindTool {
		return nil, nil
	}
	return tools[i].entry(ctx), nil
}

// List implements [pipeline.Source]. The tools are in the order of their names.
func (a *API) List(ctx context.Context, kind pipeline.Kind, after string) iter.Seq2[*pipeline.Entry, error] {
	return func(yield func(*pipeline.Entry, error) bool) {
		tools := *a.listed.Load()
		start, found := search(tools, after)
		if found {
			start++
		}
		for _, t := range tools[start:] {
			if kind != pipeline.KindTool || !yield(t.entry(ctx), nil) {
				return
			}
		}
	}
}
