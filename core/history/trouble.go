package history

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/report"
)

// trouble counts every failure, and logs each kind at most once a minute.
type trouble struct {
	log     hclog.Logger
	metrics *report.Metrics

	mu                        sync.Mutex
	lastFailure, lastOverflow time.Time
	// complained is set while the log's last word is that writing fails.
	complained bool
}

func (t *trouble) failed(err error) {
	t.metrics.HistoryFailed()
	t.mu.Lock()
	defer t.mu.Unlock()
	if due(&t.lastFailure) {
		t.complained = true
		t.log.Error("the history cannot be written; requests are still served", "error", err)
	}
}

func (t *trouble) overflowed() {
	t.metrics.HistoryDropped("request")
	t.mu.Lock()
	defer t.mu.Unlock()
	if due(&t.lastOverflow) {
		t.log.Error("the history is dropping records, since too many are waiting to be written", "waiting", maxPending)
	}
}

func (t *trouble) wrote() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.complained {
		t.complained = false
		t.log.Info("the history is being written again")
	}
}

func due(last *time.Time) bool {
	if time.Since(*last) < time.Minute {
		return false
	}
	*last = time.Now()
	return true
}
