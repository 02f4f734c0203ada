package admin

import (
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
)

// cancel ends any request that the caller's list of live ones would show.
func cancel(service *infer.Service) gin.HandlerFunc {
	return wire.Reply(func(c *gin.Context) (any, error) {
		// A reply's id is the request's behind a prefix, such as chatcmpl- or resp_.
		given := c.Param("id")
		id := given[strings.LastIndexAny(given, "-_")+1:]
		if !service.Cancel(wire.ExchangeOf(c).Caller, id, wire.HistoryCaller(c).Sees) {
			return nil, wire.Refuse(http.StatusNotFound, "there is no request %.80q in flight", given)
		}
		return gin.H{"id": id, "cancelled": true}, nil
	})
}
