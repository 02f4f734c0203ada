package pool

import (
	"strings"

	"github.com/tacho/tacho/core/report"
)

// Failure gives admins the whole cause. It holds no client's text, since an engine that fails to load has had no request.
func (e *UnavailableError) Failure() report.Failure {
	if _, cause, _ := strings.Cut(e.Error(), " is not available: "); !strings.HasSuffix(e.Summary, cause) {
		return report.Fault(e.Summary, cause)
	}
	return report.Failure(e.Summary)
}
