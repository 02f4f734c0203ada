package api

import (
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/rs/cors"
)

// crossOrigin lets pages from those origins read the replies, and answers their preflights, which carry no key.
func crossOrigin(origins []string) gin.HandlerFunc {
	policy := cors.New(cors.Options{
		AllowedOrigins: origins,
		AllowedMethods: []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodDelete},
		// Each SDK sends headers of its own.
		AllowedHeaders:      []string{"*"},
		ExposedHeaders:      []string{"X-Request-Id", "Request-Id", "Retry-After"},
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
