package wire

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/sdk"
)

// Owner is the key whose records and stored Responses the caller may see. For an admin it is empty, which means all.
func Owner(c *gin.Context) string {
	if caller := ExchangeOf(c).Caller; !caller.Admin {
		return caller.Key
	}
	return ""
}

// HistoryUnavailable is the failure of a request that needs the database.
func HistoryUnavailable(err error) *Failure {
	cause := sdk.Errorf(sdk.Unavailable, "the history is not available: %v", err)
	return &Failure{Status: http.StatusServiceUnavailable, Code: "history_unavailable", Cause: cause}
}
