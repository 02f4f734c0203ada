package wire

import (
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/core/infer"
)

// QuotaDialect is how an API's headers tell what is left of a key's limits.
type QuotaDialect struct {
	// Header names the one for a unit (requests or tokens) and a figure (limit, remaining or reset).
	Header func(unit, figure string) string
	Reset  func(time.Duration) string
}

// OpenAIQuota is the dialect of every route that has none of its own.
var OpenAIQuota = QuotaDialect{
	Header: func(unit, figure string) string { return "X-Ratelimit-" + figure + "-" + unit },
	Reset: func(d time.Duration) string {
		return (time.Duration(roundUp(d, time.Millisecond)) * time.Millisecond).String()
	},
}

// Headers lists all that the dialect may send.
func (d QuotaDialect) Headers() (names []string) {
	for _, unit := range []string{"requests", "tokens"} {
		names = append(names, d.Header(unit, "limit"), d.Header(unit, "remaining"), d.Header(unit, "reset"))
	}
	return names
}

func (d QuotaDialect) write(header http.Header, unit string, a infer.Allowance) {
	if a.Limit > 0 {
		header.Set(d.Header(unit, "limit"), strconv.Itoa(a.Limit))
		header.Set(d.Header(unit, "remaining"), strconv.Itoa(a.Remaining))
		header.Set(d.Header(unit, "reset"), d.Reset(a.Reset))
	}
}

// tellQuota comes just before the status, so that a whole reply's own tokens are counted.
func tellQuota(c *gin.Context) {
	if e := ExchangeOf(c); e.Quota != nil {
		quota := e.Quota(e.Caller)
		e.Limits.write(c.Writer.Header(), "requests", quota.Requests)
		e.Limits.write(c.Writer.Header(), "tokens", quota.Tokens)
	}
}

// Succeed answers with a JSON body.
func Succeed(c *gin.Context, body any) {
	tellQuota(c)
	c.PureJSON(http.StatusOK, body)
}

func roundUp(d, unit time.Duration) int64 { return int64((d + unit - 1) / unit) }
