// Package openapi serves the description of the API.
package openapi

import (
	"github.com/gin-gonic/gin"
)

// Routes adds the routes.
func Routes(gin.IRoutes) {}
