// Package responses serves OpenAI's Responses API.
//
// Start at read in request.go. conversation.go turns input items into messages, and storage.go fetches those of stored
// responses. reply.go has the shapes of the replies and events, which encoder.go, items.go and events.go write.
package responses

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// Routes adds the dialect's routes.
func Routes(router gin.IRoutes, service *infer.Service, store *history.Store) {
	r := routes{service, store}
	for _, path := range []string{"/v1/responses", "/responses"} {
		router.POST(path, r.create)
		router.GET(path+"/:id", wire.Reply(r.get))
		router.DELETE(path+"/:id", wire.Reply(r.delete))
	}
}

type routes struct {
	service *infer.Service
	store   *history.Store
}

func (r routes) create(c *gin.Context) {
	wire.Generate(r.service, func(body wire.Object, meta *wire.Meta) (*infer.Request, wire.Encoder) {
		return read(body, meta, newStorage(c, r.store))
	})(c)
}

func (r routes) get(c *gin.Context) (any, error) {
	if c.Query("stream") == "true" {
		return nil, &sdk.Error{Kind: sdk.Unsupported, Param: "stream", Message: "stream is not supported: a stored response comes whole"}
	}
	if !r.store.StoresResponses() {
		return nil, wire.Refuse(http.StatusNotFound, storeIsOff)
	}
	output, envelope, err := r.store.Response(c.Request.Context(), wire.HistoryCaller(c), c.Param("id"))
	if err != nil {
		return nil, lookupError(c, err)
	}
	// The reply keeps the keys that it was stored with, which may be those of another release.
	stored := map[string]json.RawMessage{"output": output}
	return stored, json.Unmarshal(envelope, &stored)
}

// delete works even when storing is off, for what was stored before.
func (r routes) delete(c *gin.Context) (any, error) {
	if err := r.store.DeleteResponse(wire.HistoryCaller(c), c.Param("id")); err != nil {
		return nil, lookupError(c, err)
	}
	return deletion{ID: c.Param("id"), Object: "response", Deleted: true}, nil
}

func lookupError(c *gin.Context, err error) error {
	if errors.Is(err, history.ErrNotFound) {
		return wire.Refuse(http.StatusNotFound, "there is no stored response %.80q: "+whyMissing, c.Param("id"))
	}
	return wire.HistoryUnavailable(err)
}
