// Package anthropic serves Anthropic's Messages API.
//
// Start at read in request.go. reply.go has the shapes of the replies and events, and encoder.go writes them.
package anthropic

import (
	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
)

// Path begins each of the dialect's routes.
const Path = "/v1/messages"

// Routes adds the dialect's routes.
func Routes(router gin.IRoutes, service *infer.Service) {
	router.POST(Path, wire.Generate(service, read))
	router.POST(Path+"/count_tokens", wire.Query(service, countTokens))
}
