// Package embeddings serves OpenAI's embeddings, and reranking in the shape that Cohere, Jina and llama-server share.
// Start at [Routes]. reply.go has the replies.
package embeddings

import (
	"context"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
)

// Routes adds the dialect's routes.
func Routes(router gin.IRoutes, service *infer.Service) {
	for _, prefix := range []string{"/v1", ""} {
		router.POST(prefix+"/embeddings", handle(service, readEmbeddings))
		router.POST(prefix+"/rerank", handle(service, readRerank))
	}
	router.POST("/v1/reranking", handle(service, readRerank))
}

// answer runs a request that has been read, and returns its reply.
type answer func(context.Context, *infer.Service, infer.Call) (any, error)

func handle(service *infer.Service, read func(wire.Object) answer) gin.HandlerFunc {
	return func(c *gin.Context) {
		call, body := wire.ExchangeOf(c).Call, wire.ReadBody(c)
		wire.ReadPriority(body, &call)
		run := read(body)
		if err := body.Err(); err != nil {
			wire.Reject(service, call, body, err)
			wire.Fail(c, err)
			return
		}
		if reply, err := run(c.Request.Context(), service, call); err != nil {
			wire.Fail(c, err)
		} else {
			wire.Succeed(c, reply)
		}
	}
}

// nonEmpty records an error for a value that is absent or empty.
func nonEmpty(v wire.Value) wire.Value {
	if v.Required().IsBlank() {
		v.Fail("is empty")
	}
	return v
}
