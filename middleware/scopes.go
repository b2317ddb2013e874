package middleware

import (
	"context"
	"slices"
	"strings"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// RequireScopes refuses a caller that lacks any of scopes with 403
// insufficient_scope, upon which an OAuth client asks its user for them. Put it
// in an item's Use, or in [ForTags]. The item stays listed; [TagNeedsScope] hides it.
func RequireScopes(scopes ...string) pipeline.Middleware {
	return gate(func(_ context.Context, req *pipeline.Request) error {
		caller := req.Caller()
		if !slices.ContainsFunc(scopes, func(scope string) bool { return !caller.HasScope(scope) }) {
			return nil
		}
		needed := strings.Join(scopes, " ")
		if caller == nil {
			return withChallenge(protocol.ErrUnauthorized.Withf("a token with the scope %q is required", needed), withParam("Bearer", "scope", needed))
		}
		// Some clients ask for exactly what the challenge names, and would lose the rest.
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(caller.Scopes, scopes))))
		return withChallenge(protocol.ErrForbidden.Withf("the token lacks the scope %q", needed),
			withParam(`Bearer error="insufficient_scope"`, "scope", strings.Join(all, " ")))
	})
}
