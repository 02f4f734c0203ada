package wire

import (
	"encoding/hex"
	"time"
	"uuid"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/core/infer"
)

// Exchange is what the server knows of a request before a dialect reads it.
type Exchange struct {
	infer.Call
	// Errors and Limits are the route's formats for errors and for rate-limit headers.
	Errors ErrorDialect
	Limits RateLimitDialect
	// Quota returns what is left of a key's limits. It is nil until the caller has been authenticated.
	Quota func(infer.Caller) infer.Quota
}

type exchangeKey struct{}

// Begin starts a request's clock and gives it an id, which the reply's header and the log share.
func Begin(c *gin.Context, errors ErrorDialect, limits RateLimitDialect) {
	// Ids that rise with time keep the history's index cheap to write.
	id := uuid.NewV7()
	e := &Exchange{Errors: errors, Limits: limits, Call: infer.Call{ID: hex.EncodeToString(id[:]), API: c.FullPath(), Arrived: time.Now()}}
	c.Set(exchangeKey{}, e)
	setDeadlines(c)
	// OpenAI's clients read the first, and Anthropic's the second.
	c.Header("X-Request-Id", e.ID)
	c.Header("Request-Id", e.ID)
}

// ExchangeOf returns what Begin made.
func ExchangeOf(c *gin.Context) *Exchange { return c.MustGet(exchangeKey{}).(*Exchange) }
