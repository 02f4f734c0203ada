// Package ollama serves Ollama's own API, under /api.
//
// Start at generate in generate.go. reply.go has the shapes of the replies, and encoder.go writes a generation's.
// A request's options are lifted to the top of its body, where package wire reads them as in any other dialect.
// No request changes how a model is loaded, so options such as num_ctx are ignored.
package ollama

import (
	"context"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Path begins each of the dialect's routes.
const Path = "/api/"

// apiVersion is the release of Ollama that the tests compare replies with. Clients refuse a server whose number is too low,
// and some cannot read one with a suffix.
const apiVersion = "0.24.0"

// Puller downloads a model, and returns once it is served.
type Puller = func(ctx context.Context, name string, report func(infer.PullProgress)) error

// Routes adds the dialect's routes.
func Routes(router gin.IRoutes, service *infer.Service, download Puller) {
	router.POST("/api/chat", generate(service, chatRoute))
	router.POST("/api/generate", generate(service, generateRoute))
	router.POST("/api/embed", embed(service, readEmbed))
	router.POST("/api/embeddings", embed(service, readEmbeddings))
	router.POST("/api/show", show(service))
	router.POST("/api/pull", pull(service, download))
	router.GET("/api/ps", running(service))
	readers := []string{http.MethodGet, http.MethodHead}
	router.Match(readers, "/api/tags", tags(service))
	router.Match(readers, "/api/version", func(c *gin.Context) { wire.Succeed(c, version{apiVersion, "tacho"}) })
}

// Heartbeat answers the HEAD / with which the ollama command begins.
func Heartbeat(c *gin.Context) { c.Status(http.StatusOK) }

const (
	noCreating = "does not create models: name the file in the config or put it in models_dir, and use a preset in place of a Modelfile"
	noAccount  = "has no account at ollama.com, and none of its services"
)

// refusals says, by the first word of the route, why Tacho lacks the rest of Ollama's API.
var refusals = map[string]report.Own{
	"create": noCreating, "blobs": noCreating,
	"push":   "does not upload models",
	"copy":   "does not copy models: give the model an alias in the config",
	"delete": "does not delete models over HTTP: run tacho rm on the server",
	"me":     noAccount, "signout": noAccount, "user": noAccount, "balance": noAccount, "usage": noAccount, "experimental": noAccount,
}

// RefuseOthers answers Ollama's other routes, and leaves any other path to the next handler. It does not answer
// with a 404, which clients would take for a missing model.
func RefuseOthers(c *gin.Context) {
	rest, ours := strings.CutPrefix(c.Request.URL.Path, Path)
	if first, _, _ := strings.Cut(rest, "/"); ours && refusals[first] != "" {
		wire.Fail(c, wire.Refuse(http.StatusBadRequest, "this server is Tacho, which %s", refusals[first]))
	}
}

// Error is the dialect's [wire.ErrorDialect].
func Error(f *wire.Failure) (int, any) {
	message := f.Cause.Message
	switch {
	case f.Code == "model_not_found":
		message = "model not found: " + message // Clients look for these words.
	case f.Cause.Kind == sdk.ContextLength:
		message += " The server's config sets the context, and num_ctx does not change it."
	}
	return f.Status, errorReply{message}
}
