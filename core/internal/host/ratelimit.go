package host

import (
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	// printedPerMinute is the output, in bytes, beyond which the log warns about an engine. All of the output is still
	// read.
	printedPerMinute = 16 << 20
	// loggedPerMinute is how much an engine may add to the log. A line costs lineCost more than its bytes.
	loggedPerMinute = 256 << 10
	lineCost        = 128
	faultsPerMinute = 20
)

// rateLimit allows a fixed amount in each minute, and logs a warning when that is exceeded.
type rateLimit struct {
	log       hclog.Logger
	perMinute int
	warning   string

	mu    sync.Mutex
	since time.Time
	spent int
}

func newRateLimit(log hclog.Logger, perMinute int, warning string) *rateLimit {
	return &rateLimit{log: log, perMinute: perMinute, warning: warning}
}

// allow counts an amount, and reports whether it is within the limit.
func (r *rateLimit) allow(amount int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) >= time.Minute {
		r.since, r.spent = time.Now(), 0
	}
	if r.spent > r.perMinute {
		return false
	}
	if r.spent += amount; r.spent > r.perMinute {
		r.log.Warn(r.warning)
	}
	return r.spent <= r.perMinute
}

// Write counts a line.
func (r *rateLimit) Write(line []byte) (int, error) {
	r.allow(lineCost + len(line))
	return len(line), nil
}

// limitedLog drops the lines beyond its rate limit. An engine's lines arrive only through Log.
type limitedLog struct {
	hclog.Logger
	rateLimit *rateLimit
}

func (l limitedLog) Log(level hclog.Level, message string, fields ...any) {
	if level >= l.GetLevel() && l.rateLimit.allow(lineCost+len(message)+len(fmt.Sprint(fields...))) {
		l.Logger.Log(level, message, fields...)
	}
}
