// Package admin serves the routes under /admin, which list, load and unload models, and reload the config.
// Each needs an admin key. Start at [Routes].
package admin

import (
	"cmp"
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/pool"
)

// Routes adds the routes. reloadConfig is nil on a server that has no config file.
func Routes(router gin.IRoutes, service *infer.Service, reloadConfig func(context.Context) error) {
	router.GET("/admin/models", adminOnly, list(service))
	router.POST("/admin/models/load", adminOnly, change(service, (*pool.Model).Load))
	router.POST("/admin/models/unload", adminOnly, change(service, (*pool.Model).Unload))
	router.POST("/admin/reload", adminOnly, reload(reloadConfig))
}

func reload(act func(context.Context) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		if act == nil {
			wire.Fail(c, wire.Refuse(http.StatusConflict, "the server has no config file to read again: it was started without --config"))
		} else if err := act(c.Request.Context()); err != nil {
			wire.Fail(c, err)
		} else {
			c.PureJSON(http.StatusOK, wire.Status{Status: "reloaded"})
		}
	}
}

func adminOnly(c *gin.Context) {
	if !wire.ExchangeOf(c).Caller.Admin {
		wire.Fail(c, wire.Refuse(http.StatusForbidden, "this route needs a key with admin = true"))
	}
}

func list(service *infer.Service) gin.HandlerFunc {
	return func(c *gin.Context) {
		models := service.Models(wire.ExchangeOf(c).Caller)
		pool.InspectFound(models)
		states, memory := service.Snapshot(models...)
		entries := make([]entry, len(models))
		for i, m := range models {
			entries[i] = newEntry(m, states[i])
		}
		reply := modelList{List: wire.NewList(entries)}
		reply.Memory.RAM = memoryUse{memory.RAMUsed, &memory.RAMBudget}
		reply.Memory.VRAM = memoryUse{memory.VRAMUsed, wire.NilIfUnset(memory.VRAMBudget)}
		c.PureJSON(http.StatusOK, reply)
	}
}

func change(service *infer.Service, act func(*pool.Model, context.Context) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		body := wire.ReadBody(c)
		name := body.Get("model").Required().Text()
		model, err := service.Find(wire.ExchangeOf(c).Caller, name)
		if err = cmp.Or(body.Err(), err); err == nil {
			err = act(model, c.Request.Context())
		}
		if err != nil {
			wire.Fail(c, err)
			return
		}
		states, _ := service.Snapshot(model)
		c.PureJSON(http.StatusOK, newEntry(model, states[0]))
	}
}
