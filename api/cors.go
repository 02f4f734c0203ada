package api

import (
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"
	"github.com/rs/cors"

	"github.com/tacho/tacho/api/internal/anthropic"
	"github.com/tacho/tacho/api/internal/wire"
)

// crossOrigin lets pages from those origins read the replies, and answers their preflights, which carry no key.
func crossOrigin(origins []string) gin.HandlerFunc {
	policy := cors.New(cors.Options{
		AllowedOrigins: origins,
		AllowedMethods: []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodDelete},
		// Each SDK sends headers of its own.
		AllowedHeaders: []string{"*"},
		ExposedHeaders: slices.Concat(
			[]string{"X-Request-Id", "Request-Id", "Retry-After", "Retry-After-Ms", "X-Should-Retry"},
			wire.OpenAIRateLimits.Headers(), anthropic.RateLimits.Headers(),
		),
		AllowPrivateNetwork: true,
		MaxAge:              600,
	})
	return func(c *gin.Context) {
		preflight := true
		policy.ServeHTTP(c.Writer, c.Request, func(http.ResponseWriter, *http.Request) { preflight = false })
		if preflight {
			c.AbortWithStatus(http.StatusNoContent)
		}
	}
}
