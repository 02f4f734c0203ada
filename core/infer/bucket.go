package infer

import "time"

// tokenBucket holds a minute's worth of tokens. It is not a rate.Limiter because a request's cost is known only
// afterwards: the cost may exceed the whole bucket, and a charge may have to be corrected.
type tokenBucket struct {
	// perMinute is 0 for no limit, and then nothing is counted.
	perMinute int
	// spent is how far from full the bucket was at that time.
	spent float64
	at    time.Time
}

func (b *tokenBucket) refill(now time.Time) {
	if now.After(b.at) {
		b.spent, b.at = max(b.spent-now.Sub(b.at).Minutes()*float64(b.perMinute), 0), now
	}
}

// spend takes tokens out or, if they are negative, gives them back.
func (b *tokenBucket) spend(now time.Time, tokens int) {
	if b.perMinute > 0 {
		b.refill(now)
		b.spent = max(b.spent+float64(tokens), 0)
	}
}

// left is negative while the budget is overdrawn.
func (b *tokenBucket) left(now time.Time) float64 {
	b.refill(now)
	return float64(b.perMinute) - b.spent
}

// resize keeps what has been spent, unless the limit is lifted.
func (b *tokenBucket) resize(now time.Time, perMinute int) {
	b.refill(now)
	if b.perMinute = perMinute; perMinute == 0 {
		b.spent = 0
	}
}

// timeFor is how long the bucket takes to refill by that many tokens.
func (b *tokenBucket) timeFor(tokens float64) time.Duration {
	const year = 365 * 24 * 60 // A Duration could overflow.
	return time.Duration(min(max(tokens, 0)/float64(b.perMinute), year) * float64(time.Minute))
}
