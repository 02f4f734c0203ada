// Package openai serves OpenAI's chat and text completions, and its list of models.
//
// Start at readChat in chat.go. One encoder writes both kinds of completion, and reply.go has their shapes.
package openai

import (
	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
)

// Routes adds the dialect's routes, with /v1 and without.
func Routes(router gin.IRoutes, service *infer.Service) {
	for _, prefix := range []string{"/v1", ""} {
		router.POST(prefix+"/chat/completions", wire.Generate(service, readChat))
		router.POST(prefix+"/completions", wire.Generate(service, readCompletion))
		router.GET(prefix+"/models", ListModels(service))
		router.GET(prefix+"/models/*id", getModel(service))
	}
}
