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

	mu     sync.Mutex
	logged map[string]time.Time
	// complained is set while the log's last word is that writing fails.
	complained bool
}

func (t *trouble) failed(err error) {
	t.metrics.HistoryFailed()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.due("failure") {
		t.complained = true
		t.log.Error("the history cannot be written; requests are still served", "error", err)
	}
}

func (t *trouble) dropped(kind string, why error) {
	t.metrics.HistoryDropped(kind)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.due(kind) {
		t.log.Warn("the history dropped a "+kind+"; the metrics count any more", "error", why)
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

func (t *trouble) due(kind string) bool {
	if time.Since(t.logged[kind]) < time.Minute {
		return false
	}
	t.logged[kind] = time.Now()
	return true
}
