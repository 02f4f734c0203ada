package infer

import (
	"cmp"
	"slices"
	"time"
)

// A guess at the end of a request is kept within these. The SDKs try only twice more, so a short guess that is wrong
// costs them the request, and OpenAI's Python client gives up at a much longer one.
const minRetryAfter, maxRetryAfter = time.Second, time.Minute

// cancelDelay is how long a cancelled request is taken to keep its place.
const cancelDelay = 100 * time.Millisecond

// averages are running means of a key's requests that went to their end. Each is 0 until there has been one.
type averages struct {
	// seconds is for a request, and tokens for one choice's reply.
	seconds, tokens float64
}

func (h *averages) observe(took time.Duration, r *reservation) {
	blend := func(mean *float64, x float64) { *mean = 0.75*cmp.Or(*mean, x) + 0.25*x }
	if blend(&h.seconds, took.Seconds()); r.used.Completion > 0 {
		blend(&h.tokens, float64(r.used.Completion)/float64(r.sequences))
	}
}

// reply guesses all that a request will generate. One that has outgrown the usual is taken to be half done.
func (h *averages) reply(r *reservation) int {
	length := cmp.Or(int(h.tokens*float64(r.sequences)), r.expected)
	if length <= r.used.Completion {
		length = 2 * r.used.Completion
	}
	return min(length, r.maxTokens.Or(length))
}

// remaining guesses how long a request will go on: by its own speed once it has one, and before that by the usual duration.
func (h *averages) remaining(now time.Time, r *reservation) time.Duration {
	age := now.Sub(r.began).Seconds()
	var seconds float64
	switch {
	case r.ctx.Err() != nil:
		return cancelDelay
	case r.used.Completion > r.used.Admitted:
		seconds = float64(h.reply(r)-r.used.Completion) * now.Sub(r.firstToken).Seconds() / float64(r.used.Completion-1)
	case age < h.seconds:
		seconds = h.seconds - age
	default:
		seconds = age
	}
	return max(time.Duration(min(seconds, maxRetryAfter.Seconds())*float64(time.Second)), minRetryAfter)
}

// untilFreed guesses when the requests that end first will have freed that much.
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

// untilRunning waits for more than one request if a reload has lowered the limit.
func (l *limiter) untilRunning(now time.Time) time.Duration {
	return l.untilFreed(now, len(l.inFlight)+1-l.maxRunning, func(*reservation) int { return 1 })
}

// untilTokens is when the budget will let a request in: at the latest once it has made up for all that is reserved,
// and sooner if requests end before that and give back what they are unlikely to use.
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
