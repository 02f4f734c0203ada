package wire

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// HistoryCaller is the caller, as the history knows it.
func HistoryCaller(c *gin.Context) history.Caller {
	caller := ExchangeOf(c).Caller
	return history.Caller{Key: caller.Key, Admin: caller.Admin}
}

const historyUnavailable = "history_unavailable"

// HistoryUnavailable is the failure of a request that needs the database.
func HistoryUnavailable(err error) *Failure {
	cause := sdk.Errorf(sdk.Unavailable, "the history is not available: %v", err)
	return &Failure{Status: http.StatusServiceUnavailable, Code: historyUnavailable, Cause: cause, worded: historyError{cause}}
}

// historyError keeps a row from blaming the model's engine.
type historyError struct{ error }

func (e historyError) Unwrap() error         { return e.error }
func (historyError) Failure() report.Failure { return "the history is not available" }
