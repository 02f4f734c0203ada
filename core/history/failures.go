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

func (t *failureLog) failed(err error) {
	t.metrics.HistoryFailed()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.due("failure") {
		t.failing = true
		t.log.Error("the history cannot be written; requests are still served", "error", err)
	}
}

func (t *failureLog) dropped(kind string, why error) {
	t.metrics.HistoryDropped(kind)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.due(kind) {
		t.log.Warn("the history dropped a "+kind+"; the metrics count any more", "error", why)
	}
}

func (t *failureLog) wrote() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failing {
		t.failing = false
		t.log.Info("the history is being written again")
	}
}

func (t *failureLog) due(kind string) bool {
	if time.Since(t.logged[kind]) < time.Minute {
		return false
	}
	t.logged[kind] = time.Now()
	return true
}
