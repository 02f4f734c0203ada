package host

import (
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	// printedPerMinute is the output, in bytes, past which the log names an engine. All of it is read even then.
	printedPerMinute = 16 << 20
	// loggedPerMinute is how much an engine may add to the log. A line costs lineCost more than its bytes.
	loggedPerMinute = 256 << 10
	lineCost        = 128
	faultsPerMinute = 20
)

// ration is an allowance that is renewed each minute. The log says when it has run out.
type ration struct {
	log       hclog.Logger
	allowance int
	warning   string

	mu    sync.Mutex
	since time.Time
	spent int
}

func newRation(log hclog.Logger, allowance int, warning string) *ration {
	return &ration{log: log, allowance: allowance, warning: warning}
}

// spend reports whether that much was left.
func (r *ration) spend(amount int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) >= time.Minute {
		r.since, r.spent = time.Now(), 0
	}
	if r.spent > r.allowance {
		return false
	}
	if r.spent += amount; r.spent > r.allowance {
		r.log.Warn(r.warning)
	}
	return r.spent <= r.allowance
}

// Write counts a line.
func (r *ration) Write(line []byte) (int, error) {
	r.spend(lineCost + len(line))
	return len(line), nil
}

// rationedLog drops the lines that its ration does not cover. An engine's come only through Log.
type rationedLog struct {
	hclog.Logger
	ration *ration
}

func (l rationedLog) Log(level hclog.Level, message string, fields ...any) {
	if level >= l.GetLevel() && l.ration.spend(lineCost+len(message)+len(fmt.Sprint(fields...))) {
		l.Logger.Log(level, message, fields...)
	}
}
