// Package openapi serves openapi.yaml, the description of the API, as JSON. integration/openapi_test.go checks it against
// the router and against real replies.
package openapi

import (
	_ "embed"
	"net/http"
	"sync"

	"github.com/gin-gonic/gin"
	"github.com/goccy/go-yaml"

	"github.com/tacho/tacho/api/internal/wire"
)

//go:embed openapi.yaml
var source []byte

var description = sync.OnceValues(func() ([]byte, error) { return yaml.YAMLToJSON(source) })

// Routes adds the route.
func Routes(router gin.IRoutes) {
	router.GET("/openapi.json", func(c *gin.Context) {
		if text, err := description(); err != nil {
			wire.Fail(c, err)
		} else {
			c.Data(http.StatusOK, "application/json", text)
		}
	})
}
