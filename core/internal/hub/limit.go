package hub

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// maxLimitWait bounds the waits of one request. The hub counts requests in windows of five minutes, and this allows two.
const maxLimitWait = 11 * time.Minute

// usedUp finds the seconds left of a window that has no requests left, in a header like `RateLimit: "api";r=0;t=55`.
var usedUp = regexp.MustCompile(`;\s*r=0\s*;\s*t=(\d+)`)

// askedWait is how long a 429 says to wait, or 0.
func askedWait(header http.Header) (wait time.Duration) {
	seconds := func(text string) time.Duration {
		n, _ := strconv.ParseUint(text, 10, 32) // the largest, if it overflows
		return time.Duration(n) * time.Second
	}
	wait = seconds(header.Get("Retry-After"))
	if until, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		now, err := http.ParseTime(header.Get("Date")) // Our clock may differ from the hub's.
		if err != nil {
			now = time.Now()
		}
		wait = until.Sub(now)
	}
	for _, value := range header.Values("RateLimit") {
		for _, m := range usedUp.FindAllStringSubmatch(value, -1) {
			wait = max(wait, seconds(m[1]))
		}
	}
	return max(wait, 0)
}

// waitForRateLimit sleeps after a 429, and returns how long the request has waited in all. It fails at once if the wait is too long.
func (a *api) waitForRateLimit(ctx context.Context, header http.Header, waited time.Duration) (time.Duration, error) {
	wait := askedWait(header)
	if wait == 0 {
		wait = waited // which doubles
	}
	wait = max(wait, time.Second)
	err := fmt.Errorf("%w: it limits the rate of requests (429). Try again in %v; an HF_TOKEN raises the limit", errUnreachable, wait.Round(time.Second))
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < wait {
		return 0, fmt.Errorf("%w (%w)", err, context.DeadlineExceeded)
	}
	if wait > a.maxWait-waited {
		return 0, err
	}
	a.log.Warn("waiting, as the hub limits the rate of requests; an HF_TOKEN raises the limit", "wait", wait.Round(time.Second).String())
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-time.After(wait):
		return waited + wait, nil
	}
}
