package infer

import (
	"cmp"
	"slices"
	"time"
)

// The estimate of a request's remaining time is kept within these bounds. Client SDKs retry only twice, so a wait that
// is too short loses the request, and OpenAI's Python client gives up if told to wait much longer.
const minRetryAfter, maxRetryAfter = time.Second, time.Minute

// cancelDelay is how long a cancelled request is assumed to take to end.
const cancelDelay = 100 * time.Millisecond

// averages are moving averages over a key's completed requests. Each is 0 until one has completed.
type averages struct {
	// seconds is a request's duration, and tokens is the length of one choice's reply.
	seconds, tokens float64
}

func (a *averages) observe(took time.Duration, r *reservation) {
	blend := func(mean *float64, x float64) { *mean = 0.75*cmp.Or(*mean, x) + 0.25*x }
	if blend(&a.seconds, took.Seconds()); r.used.Completion > 0 {
		blend(&a.tokens, float64(r.used.Completion)/float64(r.sequences))
	}
}

// reply estimates how many tokens a request will generate in all. One that is already past the average is assumed to be
// half done.
func (a *averages) reply(r *reservation) int {
	length := cmp.Or(int(a.tokens*float64(r.sequences)), r.expected)
	if length <= r.used.Completion {
		length = 2 * r.used.Completion
	}
	return min(length, r.maxTokens.Or(length))
}

// remaining estimates how much longer a request will run: from its own speed once it is decoding, and before that from
// the average duration.
func (a *averages) remaining(now time.Time, r *reservation) time.Duration {
	age := now.Sub(r.began).Seconds()
	var seconds float64
	switch {
	case r.ctx.Err() != nil:
		return cancelDelay
	case r.used.Completion > r.used.Admitted:
		seconds = float64(a.reply(r)-r.used.Completion) * now.Sub(r.firstToken).Seconds() / float64(r.used.Completion-1)
	case age < a.seconds:
		seconds = a.seconds - age
	default:
		seconds = age
	}
	return max(time.Duration(min(seconds, maxRetryAfter.Seconds())*float64(time.Second)), minRetryAfter)
}

// untilFreed estimates how long it is until enough requests have ended to free the wanted amount. frees gives the
// amount that each one holds.
func (l *limiter) untilFreed(now time.Time, wanted int, frees func(*reservation) int) (wait time.Duration) {
	type end struct {
		in    time.Duration
		frees int
	}
	ends := make([]end, len(l.inFlight))
	for i, r := range l.inFlight {
		ends[i] = end{l.averages.remaining(now, r), frees(r)}
	}
	slices.SortFunc(ends, func(x, y end) int { return cmp.Compare(x.in, y.in) })
	for i := 0; i < len(ends) && wanted > 0; i++ {
		wait, wanted = ends[i].in, wanted-ends[i].frees
	}
	return wait
}

// untilRunning estimates how long it is until max_running admits a request. After a reload has lowered the limit,
// several may have to end.
func (l *limiter) untilRunning(now time.Time) time.Duration {
	return l.untilFreed(now, len(l.inFlight)+1-l.maxRunning, func(*reservation) int { return 1 })
}

// untilTokens estimates how long it is until the budget admits a request. At the latest, that is when it has refilled
// by all that is reserved. It is sooner if requests end first, and give back tokens that they did not use.
func (l *limiter) untilTokens(now time.Time) time.Duration {
	missing := 1 - l.tokensLeft(now)
	latest := l.budget.timeFor(missing)
	unused := func(r *reservation) int {
		return max(l.reservedFor(r.expected)-l.averages.reply(r), 0)
	}
	likely := l.budget.timeFor(1 - l.budget.left(now) + l.outstanding(l.averages.reply))
	givenBack := l.untilFreed(now, max(int(missing-likely.Minutes()*float64(l.budget.perMinute)), 1), unused)
	return max(min(latest, max(likely, givenBack)), time.Millisecond)
}
