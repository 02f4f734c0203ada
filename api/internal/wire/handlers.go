package wire

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/pool"
)

// Answer makes a reply with a model's tokenizer and chat template.
type Answer func(context.Context, *infer.Vocabulary) (any, error)

// Query returns the handler of a route that needs a model's vocabulary and generates nothing.
// The model is loaded only once read has found the request to be valid.
func Query(service *infer.Service, read func(Object) Answer) gin.HandlerFunc {
	return Reply(func(c *gin.Context) (any, error) {
		body := ReadBody(c)
		call, model, answer := ExchangeOf(c).Call, body.Get("model").Text(), read(body)
		ReadPriority(body, &call)
		if err := body.Err(); err != nil {
			return nil, err
		}
		return service.WithVocabulary(c.Request.Context(), call, model, answer)
	})
}

// Describe returns the handler of a route that describes one model without loading it:
// the one that ?model= names, or the default.
func Describe(service *infer.Service, describe func(*pool.Model, pool.Description) any) gin.HandlerFunc {
	return Reply(func(c *gin.Context) (any, error) {
		model, err := service.Find(ExchangeOf(c).Caller, c.Query("model"))
		if err != nil {
			return nil, err
		}
		return describe(model, model.Describe()), nil
	})
}

// Reply returns a handler that answers with a JSON body, or with an error.
func Reply(answer func(*gin.Context) (any, error)) gin.HandlerFunc {
	return func(c *gin.Context) {
		if body, err := answer(c); err != nil {
			_ = c.Error(err) // The request has no record, so this is its only way into the log.
			Fail(c, err)
		} else {
			Succeed(c, body)
		}
	}
}

// Succeed answers with a JSON body.
func Succeed(c *gin.Context, body any) {
	writeRateLimits(c)
	c.PureJSON(http.StatusOK, body)
}
