package openai

import (
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/pool"
)

func listModels(service *infer.Service) gin.HandlerFunc {
	return func(c *gin.Context) {
		data := []gin.H{}
		for _, m := range service.Models(wire.ExchangeOf(c).Caller) {
			data = append(data, describe(m))
		}
		c.PureJSON(http.StatusOK, gin.H{"object": "list", "data": data})
	}
}

func getModel(service *infer.Service) gin.HandlerFunc {
	return func(c *gin.Context) {
		name := strings.TrimPrefix(c.Param("id"), "/")
		if name == "" {
			listModels(service)(c)
		} else if m, err := service.Find(wire.ExchangeOf(c).Caller, name); err != nil {
			wire.Fail(c, err)
		} else {
			c.PureJSON(http.StatusOK, describe(m))
		}
	}
}

func describe(m *pool.Model) gin.H {
	return gin.H{
		"id": m.Name, "object": "model", "created": m.Created.Unix(), "owned_by": "tacho",
		"aliases": append([]string{}, m.Config.Aliases...), "status": m.Status(),
	}
}
