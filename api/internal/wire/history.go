package wire

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// HistoryCaller returns the request's caller, for a query of the history.
func HistoryCaller(c *gin.Context) history.Caller {
	caller := ExchangeOf(c).Caller
	return history.Caller{Key: caller.Key, Admin: caller.Admin}
}

const historyUnavailable = "history_unavailable"

// HistoryUnavailable returns the failure of a request that needed the database, and got that error from it.
func HistoryUnavailable(err error) *Failure {
	cause := sdk.Errorf(sdk.Unavailable, "the history is not available: %v", err)
	return &Failure{Status: http.StatusServiceUnavailable, Code: historyUnavailable, Cause: cause, forHistory: historyError{cause}}
}

// historyError has its own message in the history, which would otherwise attribute an Unavailable error to the engine.
type historyError struct{ error }

func (e historyError) Unwrap() error         { return e.error }
func (historyError) Failure() report.Failure { return "the history is not available" }
