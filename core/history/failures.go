package history

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/report"
)

// failureLog counts every failure, and logs each kind at most once a minute.
type failureLog struct {
	log     hclog.Logger
	metrics *report.Metrics

	mu     sync.Mutex
	logged map[string]time.Time
	// failing is set from when a failure is logged until the recovery is.
	failing bool
}

func (l *failureLog) failed(err error) {
	l.metrics.HistoryFailed()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.due("failure") {
		l.failing = true
		l.log.Error("the history cannot be written; requests are still served", "error", err)
	}
}

func (l *failureLog) dropped(kind string, why error) {
	l.metrics.HistoryDropped(kind)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.due(kind) {
		l.log.Warn("the history dropped a "+kind+"; the metrics count any more", "error", why)
	}
}

func (l *failureLog) wrote() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failing {
		l.failing = false
		l.log.Info("the history is being written again")
	}
}

func (l *failureLog) due(kind string) bool {
	if time.Since(l.logged[kind]) < time.Minute {
		return false
	}
	l.logged[kind] = time.Now()
	return true
}
