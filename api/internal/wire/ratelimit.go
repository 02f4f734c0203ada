package wire

import (
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/core/infer"
)

// RateLimitDialect is an API's format for the headers that say what is left of a key's limits.
type RateLimitDialect struct {
	// Header returns the header's name for a unit (requests or tokens) and a figure (limit, remaining or reset).
	Header func(unit, figure string) string
	// Reset formats the time until a limit resets.
	Reset func(time.Duration) string
}

// OpenAIRateLimits is the dialect of every route that has none of its own.
var OpenAIRateLimits = RateLimitDialect{
	Header: func(unit, figure string) string { return "X-Ratelimit-" + figure + "-" + unit },
	Reset: func(d time.Duration) string {
		return (time.Duration(roundUp(d, time.Millisecond)) * time.Millisecond).String()
	},
}

// Headers lists all the headers that the dialect may send.
func (d RateLimitDialect) Headers() (names []string) {
	for _, unit := range []string{"requests", "tokens"} {
		names = append(names, d.Header(unit, "limit"), d.Header(unit, "remaining"), d.Header(unit, "reset"))
	}
	return names
}

func (d RateLimitDialect) write(header http.Header, unit string, a infer.Allowance) {
	if a.Limit > 0 {
		header.Set(d.Header(unit, "limit"), strconv.Itoa(a.Limit))
		header.Set(d.Header(unit, "remaining"), strconv.Itoa(a.Remaining))
		header.Set(d.Header(unit, "reset"), d.Reset(a.Reset))
	}
}

// writeRateLimits sets the headers. Call it just before the status is sent, so that they count a whole reply's own tokens.
func writeRateLimits(c *gin.Context) {
	if e := ExchangeOf(c); e.Quota != nil {
		quota := e.Quota(e.Caller)
		e.Limits.write(c.Writer.Header(), "requests", quota.Requests)
		e.Limits.write(c.Writer.Header(), "tokens", quota.Tokens)
	}
}

func roundUp(d, unit time.Duration) int64 { return int64((d + unit - 1) / unit) }
