package infer

import (
	"cmp"
	"slices"
	"time"
)

// A guess at the end of a request is kept within these. The SDKs try only twice more, so a short guess that is wrong
// costs them the request, and OpenAI's Python client gives up at a much longer one.
const shortestGuess, longestGuess = time.Second, time.Minute

// untilStopped is how long a cancelled request is taken to keep its place.
const untilStopped = 100 * time.Millisecond

// habits are running means of a key's requests that went to their end. Each is 0 until there has been one.
type habits struct {
	// seconds is for a request, and tokens for one choice's reply.
	seconds, tokens float64
}

func (h *habits) learn(took time.Duration, p *pass) {
	blend := func(mean *float64, x float64) { *mean = 0.75*cmp.Or(*mean, x) + 0.25*x }
	if blend(&h.seconds, took.Seconds()); p.generated > 0 {
		blend(&h.tokens, float64(p.generated)/float64(p.places))
	}
}

// reply guesses all that a request will generate. One that has outgrown the usual is taken to be half done.
func (h *habits) reply(p *pass) int {
	guess := cmp.Or(int(h.tokens*float64(p.places)), p.expected)
	if guess <= p.generated {
		guess = 2 * p.generated
	}
	return min(guess, p.most.Or(guess))
}

// remaining guesses how long a request will go on: by its own speed once it has one, and before that by the usual duration.
func (h *habits) remaining(now time.Time, p *pass) time.Duration {
	age := now.Sub(p.began).Seconds()
	var seconds float64
	switch {
	case p.ctx.Err() != nil:
		return untilStopped
	case p.generated > p.started:
		seconds = float64(h.reply(p)-p.generated) * now.Sub(p.firstToken).Seconds() / float64(p.generated-1)
	case age < h.seconds:
		seconds = h.seconds - age
	default:
		seconds = age
	}
	return max(time.Duration(min(seconds, longestGuess.Seconds())*float64(time.Second)), shortestGuess)
}

// untilFreed guesses when the requests that end first will have freed that much.
func (a *account) untilFreed(now time.Time, wanted int, frees func(*pass) int) (wait time.Duration) {
	type end struct {
		in    time.Duration
		frees int
	}
	ends := make([]end, len(a.passes))
	for i, p := range a.passes {
		ends[i] = end{a.habits.remaining(now, p), frees(p)}
	}
	slices.SortFunc(ends, func(x, y end) int { return cmp.Compare(x.in, y.in) })
	for i := 0; i < len(ends) && wanted > 0; i++ {
		wait, wanted = ends[i].in, wanted-ends[i].frees
	}
	return wait
}

// untilRunning waits for more than one request if a reload has lowered the limit.
func (a *account) untilRunning(now time.Time) time.Duration {
	return a.untilFreed(now, len(a.passes)+1-a.maxRunning, func(*pass) int { return 1 })
}

// untilTokens is when the budget will let a request in: at the latest once it has made up for all that is reserved,
// and sooner if requests end before that and give back what they are unlikely to use.
func (a *account) untilTokens(now time.Time) time.Duration {
	missing := 1 - a.tokensLeft(now)
	latest := a.budget.timeFor(missing)
	unused := func(p *pass) int {
		return max(a.reservation(p.expected)-a.habits.reply(p), 0)
	}
	likely := a.budget.timeFor(1 - a.budget.left(now) + a.outstanding(a.habits.reply))
	givenBack := a.untilFreed(now, max(int(missing-likely.Minutes()*float64(a.budget.perMinute)), 1), unused)
	return max(min(latest, max(likely, givenBack)), time.Millisecond)
}
