package report

// Failure says why a request failed.
type Failure string

func failureOf(r Record) Failure {
	if r.Err == nil {
		return ""
	}
	return Failure(r.Outcome())
}
