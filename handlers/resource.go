package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpipe/mcpipe/internal/schema"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// A Resource is data at a fixed URI. Clients can subscribe to it.
//
// A string Out is read as text, and a []byte as a blob. A
// [protocol.ResourceContents] or a slice of them is sent as it is. Any other is
// read as JSON. For a missing one, return [protocol.ErrResourceNotFound].
type Resource[Out any] struct {
	URI         string
	Name        string // the URI by default
	Title       string
	Description string
	MIMEType    string // follows from Out by default
	Size        int64
	Annotations *protocol.Annotations
	Icons       []protocol.Icon
	Meta        protocol.Meta      // sent as _meta, in lists and with the contents
	Cache       protocol.CacheHint // never public behind a filter

	Tags     []string
	Metadata map[string]string
	Use      []pipeline.Middleware // also wraps resources/subscribe

	Func func(ctx context.Context) (Out, error)
}

// url.Parse would take what follows :// for a host, and refuse docs://read%20me.
var absoluteURI = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:[^[:cntrl:]]*$`)

func (r Resource[Out]) ownName() string { return r.URI }

func (r Resource[Out]) build(s scope) ([]*entry, error) {
	return s.buildOne(pipeline.KindResource, r.URI, r.entry)
}

func (r Resource[Out]) entry(s scope) (*entry, error) {
	if strings.ContainsAny(r.URI, "{}") {
		return nil, errors.New("a URI with variables needs a handlers.Template")
	}
	if _, err := url.PathUnescape(r.URI); err != nil || !absoluteURI.MatchString(r.URI) {
		return nil, errors.New("the URI must be valid and have a scheme, as docs://readme does")
	}
	if r.Func == nil {
		return nil, errNoFunc
	}
	read, err := newReader[Out](s, r.MIMEType, r.Meta, r.Cache)
	if err != nil {
		return nil, err
	}
	get := r.Func
	e := s.newEntry(pipeline.KindResource, r.URI, common{r.Tags, r.Metadata, r.Use},
		func(ctx context.Context, req *pipeline.Request) (pipeline.Result, error) {
			value, err := get(ctx)
			return read.result(req, value, err)
		})
	e.URI = r.URI // so that a filter on URIs treats listing it as it does reading it
	return e, list(e, protocol.Resource{
		URI: r.URI, Name: s.prefix + cmp.Or(r.Name, r.URI), Title: r.Title, Description: r.Description,
		MIMEType: read.mimeType, Size: r.Size, Annotations: r.Annotations, Icons: r.Icons, Meta: r.Meta,
	})
}

// A reader turns what a resource's function returns into a result.
type reader struct {
	output
	mimeType string
	meta     protocol.Meta
	cache    protocol.CacheHint
}

func newReader[Out any](s scope, mimeType string, meta protocol.Meta, cache protocol.CacheHint) (*reader, error) {
	r := &reader{output{compact: s.options.CompactJSON, marshal: marshalerOf[Out]()}, mimeType, maps.Clone(meta), cache}
	switch zero := any(*new(Out)); zero.(type) {
	case nil, protocol.ResourceContents, []protocol.ResourceContents:
	default:
		if _, err := schema.Output(reflect.TypeFor[Out]()); err != nil {
			return nil, err
		}
		r.mimeType = cmp.Or(mimeType, mimeTypeOf(reflect.ValueOf(zero)))
	}
	return r, nil
}

const (
	mimeText   = "text/plain"
	mimeBinary = "application/octet-stream"
	mimeJSON   = "application/json"
)

func mimeTypeOf(v reflect.Value) string {
	switch {
	case v.Kind() == reflect.String:
		return mimeText
	case v.Type() == reflect.TypeFor[[]byte]():
		return mimeBinary
	}
	return mimeJSON
}

func (r *reader) result(req *pipeline.Request, value any, err error) (pipeline.Result, error) {
	var contents []protocol.ResourceContents
	if err == nil {
		contents, err = r.contents(value)
	}
	// A bare "not found" must read exactly as it does for a URI that matches nothing.
	if e, _ := errors.AsType[*protocol.Error](err); e == protocol.ErrResourceNotFound || err == nil && len(contents) == 0 {
		err = protocol.ResourceNotFound(req.Name())
	}
	if err != nil {
		return nil, err
	}
	for i := range contents {
		c := &contents[i]
		c.Meta = r.metaFor(c)
		*c = c.Clone() // middleware may change what the function gives to every caller
		c.URI, c.MIMEType = cmp.Or(c.URI, req.Name()), r.mimeTypeFor(c)
	}
	return &protocol.ReadResourceResult{Contents: contents, Cache: r.cache}, nil
}

// metaFor returns the definition's _meta, with the members that c has in place of its own.
func (r *reader) metaFor(c *protocol.ResourceContents) protocol.Meta {
	if len(r.meta) == 0 {
		return c.Meta
	}
	meta := maps.Clone(r.meta)
	maps.Copy(meta, c.Meta)
	return meta
}

func (r *reader) mimeTypeFor(c *protocol.ResourceContents) string {
	if c.Blob != nil {
		return cmp.Or(c.MIMEType, r.mimeType, mimeBinary)
	}
	return cmp.Or(c.MIMEType, r.mimeType, mimeText)
}

func (r *reader) contents(value any) ([]protocol.ResourceContents, error) {
	var c protocol.ResourceContents
	switch v := value.(type) {
	case []protocol.ResourceContents:
		return slices.Clone(v), nil
	case protocol.ResourceContents:
		c = v
	case []byte:
		if c.Blob = v; v == nil {
			c.Blob = []byte{}
		}
	default:
		if text := reflect.ValueOf(v); text.Kind() == reflect.String {
			c.Text = text.String()
			break
		}
		data, err := r.marshal(v)
		if err != nil {
			return nil, fmt.Errorf("encoding the resource: %w", err)
		}
		if c.MIMEType, c.Text = cmp.Or(r.mimeType, mimeJSON), string(data); data[0] != '"' {
			c.Text = r.text(data)
		}
	}
	return []protocol.ResourceContents{c}, nil
}
