package recipes

import (
	"net/http"

	"github.com/mcpipe/mcpipe"
	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
)

// PerRequest serves each product's own items at /{product}/mcp, all behind the
// one server's auth. Its middleware.Filter does not apply to them: filters that
// should go in middleware.FilterAll.
func PerRequest(srv *mcpipe.Server, products map[string]*handlers.Mux) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/{product}/mcp", func(w http.ResponseWriter, r *http.Request) {
		items := products[r.PathValue("product")]
		if items == nil {
			http.NotFound(w, r)
			return
		}
		srv.ServeHTTP(w, r.WithContext(pipeline.WithHandler(r.Context(), items)))
	})
	return mux
}
