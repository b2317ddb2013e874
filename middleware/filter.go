package middleware

import (
	"context"
	"regexp"
	"slices"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// Filter hides items from requests. Each filter can only narrow what the earlier
// ones left, and the one view that results governs lists, calls, reads, prompts,
// completion, subscriptions, notifications and hints: a hidden item is
// indistinguishable from one that does not exist.
//
// Give it to the server, after the middleware that establishes what the filters
// look at. It does not apply to a request that [pipeline.WithHandler] sends elsewhere.
func Filter(filters ...pipeline.Filter) pipeline.Middleware {
	return When(func(req *pipeline.Request) bool { return req.Override() == nil }, FilterAll(filters...))
}

// FilterAll is [Filter] for every request, also one that [pipeline.WithHandler]
// sends to other items.
func FilterAll(filters ...pipeline.Filter) pipeline.Middleware {
	return gate(func(ctx context.Context, req *pipeline.Request) error {
		if !req.IsControl() && req.Method != protocol.MethodPing {
			for _, filter := range filters {
				req.Narrow(ctx, filter)
			}
		}
		return nil
	})
}

// HideTags hides the items that have one of tags.
func HideTags(tags ...string) pipeline.Filter {
	return fixed(func(t pipeline.Target) bool { return !t.HasTag(tags...) })
}

// OnlyTags hides the items that have none of tags.
func OnlyTags(tags ...string) pipeline.Filter {
	return fixed(func(t pipeline.Target) bool { return t.HasTag(tags...) })
}

func fixed(view pipeline.View) pipeline.Filter {
	return func(context.Context, *pipeline.Request) (pipeline.View, error) { return view, nil }
}

// TagNeedsRole hides the items with tag from callers who have none of roles.
func TagNeedsRole(tag string, roles ...string) pipeline.Filter {
	return tagNeeds(tag, (*pipeline.Caller).HasRole, roles)
}

// TagNeedsScope hides the items with tag from callers who have none of scopes.
func TagNeedsScope(tag string, scopes ...string) pipeline.Filter {
	return tagNeeds(tag, (*pipeline.Caller).HasScope, scopes)
}

func tagNeeds(tag string, has func(*pipeline.Caller, string) bool, anyOf []string) pipeline.Filter {
	hide := HideTags(tag)
	return func(ctx context.Context, req *pipeline.Request) (pipeline.View, error) {
		if slices.ContainsFunc(anyOf, func(name string) bool { return has(req.Caller(), name) }) {
			return nil, nil
		}
		return hide(ctx, req)
	}
}

// Confine hides the resources of every template that has the variable, unless a
// URI gives it the request's own value, which is not "":
//
//	middleware.Filter(middleware.Confine("tenant", middleware.ByTenant)) // notes://{tenant}/all
//
// It says nothing of fixed resources, or of templates whose variables have other names.
func Confine(variable string, own Key) pipeline.Filter {
	declares := regexp.MustCompile(`\{([^}]*,|[+#./?&])?` + regexp.QuoteMeta(variable) + `\*?[,}]`)
	return func(_ context.Context, req *pipeline.Request) (pipeline.View, error) {
		want := own(req)
		return func(t pipeline.Target) bool {
			if values := t.Vars[variable]; len(values) > 0 {
				return want != "" && len(values) == 1 && values[0] == want
			}
			// A URI must not get past by leaving an optional variable out.
			return t.Kind != pipeline.KindTemplate || t.URI == "" || !declares.MatchString(t.Name)
		}, nil
	}
}

// LogDecisions logs each verdict of filter at debug level, under name.
func LogDecisions(name string, filter pipeline.Filter) pipeline.Filter {
	return func(ctx context.Context, req *pipeline.Request) (pipeline.View, error) {
		view, err := filter(ctx, req)
		return func(t pipeline.Target) bool {
			visible := view == nil || view(t)
			req.LogFields(req.Server.Logger.Debug()).Str("filter", name).
				Str("kind", string(t.Kind)).Str("item", t.Name).Bool("visible", visible).Msg("filter decided")
			return visible
		}, err
	}
}

// NeedsTenant hides everything from callers without a tenant, who would otherwise
// share the tenant "".
func NeedsTenant(_ context.Context, req *pipeline.Request) (pipeline.View, error) {
	if ByTenant(req) != "" {
		return nil, nil
	}
	return nothing, nil
}

func nothing(pipeline.Target) bool { return false }
