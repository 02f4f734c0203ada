// Package admin lists, loads and unloads models.
package admin

import (
	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/core/infer"
)

// Routes adds the routes.
func Routes(gin.IRoutes, *infer.Service) {}
