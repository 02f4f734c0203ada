// Package dashboard serves the operator's page.
package dashboard

import (
	"github.com/gin-gonic/gin"
)

// Routes adds the routes.
func Routes(gin.IRoutes) {}
