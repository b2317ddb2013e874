// Package recipes holds short, tested answers to common needs. Copy what you like.
package recipes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/mcpipe/mcpipe/middleware"
	"github.com/mcpipe/mcpipe/pipeline"
)

// Roles shows items tagged "write" to editors and admins, and those tagged
// "admin" to admins only.
func Roles() pipeline.Middleware {
	return middleware.Filter(
		middleware.TagNeedsRole("write", "editor", "admin"),
		middleware.TagNeedsRole("admin", "admin"),
	)
}

// APIVersions shows an item whose metadata lists "versions" only to clients that
// name one of those in the X-API-Version header. Others speak version 1.
func APIVersions() pipeline.Middleware {
	return middleware.Filter(func(_ context.Context, req *pipeline.Request) (pipeline.View, error) {
		version := cmp.Or(req.Header().Get("X-API-Version"), "1")
		return func(t pipeline.Target) bool {
			versions, limited := t.Metadata["versions"]
			return !limited || slices.Contains(strings.Fields(versions), version)
		}, nil
	})
}

// FeatureFlags shows an item whose metadata names a "flag" only to tenants who
// have that flag. The flags are looked up once per request, not once per item.
func FeatureFlags(flagsOf func(ctx context.Context, tenant string) ([]string, error)) pipeline.Middleware {
	return middleware.Filter(func(ctx context.Context, req *pipeline.Request) (pipeline.View, error) {
		flags, err := flagsOf(ctx, middleware.ByTenant(req))
		return func(t pipeline.Target) bool {
			flag := t.Metadata["flag"]
			return flag == "" || slices.Contains(flags, flag)
		}, err
	})
}

// Tenants confines each {tenant} in a URI to the caller's own, and shows an item
// whose metadata names a "tenant" only to that one.
func Tenants() pipeline.Middleware {
	return middleware.Filter(
		middleware.Confine("tenant", middleware.ByTenant),
		func(_ context.Context, req *pipeline.Request) (pipeline.View, error) {
			own := middleware.ByTenant(req)
			return func(t pipeline.Target) bool { return cmp.Or(t.Metadata["tenant"], own) == own }, nil
		},
	)
}

// Production hides every tool that may be destructive, as MCP assumes of one that
// does not say, unless the environment is "development". So a missing annotation
// or setting errs on the safe side.
func Production(environment string) pipeline.Middleware {
	return middleware.Filter(func(context.Context, *pipeline.Request) (pipeline.View, error) {
		return func(t pipeline.Target) bool {
			a := t.Annotations
			harmless := a != nil && (a.ReadOnly || a.Destructive != nil && !*a.Destructive)
			return environment == "development" || t.Kind != pipeline.KindTool || harmless
		}, nil
	})
}
