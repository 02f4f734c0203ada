// Package records serves the records of requests, ended and in flight.
package records

import (
	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/report"
)

// Routes adds the routes.
func Routes(gin.IRoutes, *report.Reporter, *history.Store) {}
